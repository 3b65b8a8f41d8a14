"""CSV, a row for each box: TensorFlow's columns, Open Images', and tables like them."""

import csv
import io
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from boxwright.datasets.dataset import Split
from boxwright.datasets.draft import Draft
from boxwright.datasets.formats.documents import declared_size
from boxwright.datasets.inventory import Inventory
from boxwright.datasets.project import Project
from boxwright.datasets.split_names import split_of_name
from boxwright.datasets.text import LabelError, format_number, is_number, is_true, parse_number, read_text
from boxwright.media.headers import PICTURE_SUFFIXES

# The headings of each column, best first, in lower case and without punctuation.
_HEADINGS = {
    "picture": "filename imagename image imagepath imagefile imgname imgpath filepath file path img "
    "imageid imgid",
    "class": "class classname label labelname category categoryname celltype classlabel labels classes tag "
    "species object objectname name type classid categoryid labelid cls",
    "x1": "xmin x1 minx left bboxx x",
    "y1": "ymin y1 miny top bboxy y",
    "cx": "xcenter centerx xcentre centrex cx xc",
    "cy": "ycenter centery ycentre centrey cy yc",
    "x2": "xmax x2 maxx right",
    "y2": "ymax y2 maxy bottom",
    "w": "bboxwidth boxwidth bboxw w",
    "h": "bboxheight boxheight bboxh h",
    "width": "imagewidth imgwidth width",
    "height": "imageheight imgheight height",
    "crowd": "isgroupof iscrowd crowd",
    "difficult": "difficult",
    "split": "split subset set",
    "score": "score conf confidence probability",
}
_WITHOUT_HEADING = {
    6: ("picture", "x1", "y1", "x2", "y2", "class"),  # Keras RetinaNet's
    8: ("picture", "width", "height", "class", "x1", "y1", "x2", "y2"),  # TensorFlow's
}
_FORMULA = re.compile(r"'*[=+\-@\t\r]")  # what a spreadsheet would run rather than show
_LARGEST_FRACTION = 1.5
_NUMBER_COLUMNS = ("x1", "y1", "cx", "cy", "x2", "y2", "w", "h", "width", "height")


@dataclass(frozen=True)
class _Layout:
    delimiter: str
    columns: dict[str, int]
    heading_line: int  # 0 if there is none


def recognises(head: str) -> bool:
    layout = _find_layout(head)
    return layout is not None and "score" not in layout.columns  # with scores it is a detector's output


def _find_layout(text: str) -> _Layout | None:
    """The delimiter and columns, from a heading among the first rows; a title may stand above it."""
    rows = list(islice(io.StringIO(text[: 1 << 16].replace("\0", ""), newline=None), 30))
    for line, row in enumerate(rows, 1):
        for delimiter in ",;\t| ":
            cells = _cells(row, delimiter)
            headings = [re.sub(r"\(.*\)|[\W_]", "", cell.lower()) for cell in cells]
            columns = {}
            for column, known in _HEADINGS.items():
                if heading := next((heading for heading in known.split() if heading in headings), None):
                    columns[column] = headings.index(heading)
            if {"x1", "cx"} & columns.keys():
                below = [_cells(row, delimiter) for row in rows[line:]]
                named = [index for row in below for index, cell in enumerate(row) if _is_picture(cell)]
                if named and columns.get("picture") not in named:  # whatever its heading, such as `frame`
                    columns = {column: index for column, index in columns.items() if index != named[0]}
                    columns["picture"] = named[0]
            if not {"x2", "w"} & columns.keys() and {"width", "height"} <= columns.keys():
                columns |= {"w": columns.pop("width"), "h": columns.pop("height")}
            if "labelname" in headings:  # Open Images has a Confidence that is always 1
                columns.pop("score", None)
            if "picture" in columns and _sides(columns):
                return _Layout(delimiter, columns, line)
            if line <= 3 and len(cells) in _WITHOUT_HEADING and _is_picture(cells[0]):
                order = _WITHOUT_HEADING[len(cells)]
                if list(map(is_number, cells)) == [column in _NUMBER_COLUMNS for column in order]:
                    return _Layout(delimiter, {column: index for index, column in enumerate(order)}, 0)
    return None


def _sides(columns: dict[str, int]) -> tuple[str, ...]:
    """The four columns that give a box, or none."""
    spellings = (("x1", "y1", "x2", "y2"), ("x1", "y1", "w", "h"), ("cx", "cy", "w", "h"))
    return next((sides for sides in spellings if columns.keys() >= set(sides)), ())


def _cells(row: str, delimiter: str) -> list[str]:
    return next(csv.reader([row], delimiter=delimiter, skipinitialspace=True), [])


def _is_picture(cell: str) -> bool:
    return os.path.splitext(cell.strip())[1].lower() in PICTURE_SUFFIXES


def read(files: list[str], draft: Draft, inventory: Inventory, project: Project | None) -> None:
    display_names: dict[str, str] = {}  # Open Images' classes are codes such as /m/01g317
    for file in inventory.files(".csv"):
        if re.search(r"class[-_]descriptions|^classes\.csv$", os.path.basename(file), re.IGNORECASE):
            try:
                display_names |= {
                    row[0]: row[1]
                    for _, row in _rows(read_text(file), ",", file)
                    if len(row) > 1 and row[0][:1] == "/"
                }
            except LabelError as error:
                draft.bad_file(file, error.cause, error.line)
    for file in files:
        try:
            _read_file(file, draft, display_names)
        except LabelError as error:
            draft.bad_file(file, error.cause, error.line)


def _rows(text: str, delimiter: str, file: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    line = 1
    try:
        for row in reader:
            if any(map(str.strip, row)):
                yield line, row
            line = reader.line_num + 1
    except csv.Error as error:
        raise LabelError(file, f"broken CSV ({error})", line) from error


def _read_file(file: str, draft: Draft, display_names: dict[str, str]) -> None:
    text = read_text(file)
    if (layout := _find_layout(text)) is None:
        raise LabelError(file, "no heading such as filename, class, xmin, ymin, xmax, ymax was found")
    sides = _sides(layout.columns)
    entries: dict[tuple[str, str | None], int] = {}
    heading: list[str] = []
    boxes = []
    rows = list(_rows(text, layout.delimiter, file))
    _drop_thousands_marks(
        [(line, row) for line, row in rows if line > layout.heading_line], layout.columns, file
    )
    for line, row in rows:
        heading = row if line == layout.heading_line else heading
        if line <= layout.heading_line or row == heading or (row[0].startswith("#") and not any(row[1:])):
            continue
        cells = {column: row[index].strip() for column, index in layout.columns.items() if index < len(row)}
        try:
            if any(map(str.strip, row[len(heading) or len(layout.columns) :])):
                raise ValueError(
                    "the row has more cells than the heading (a comma in a name or number needs quotes)"
                )
            if not (picture := _unguarded(cells.get("picture", ""))):
                raise ValueError("the row names no picture")
            name = _unguarded(cells.get("class", "")) if "class" in layout.columns else "object"
            numbers = (
                [parse_number(cells.get(side, "")) for side in sides] if any(map(cells.get, sides)) else None
            )
            if numbers and not name:
                raise ValueError("the box has no class")
        except ValueError as error:
            draft.bad_row(file, error, line)
            continue
        split = split_of_name(cells["split"]) if "split" in cells else None
        if (entry := entries.get((picture, split))) is None:
            size = (declared_size(cells.get(side, 0)) for side in ("width", "height"))
            entry = entries[picture, split] = draft.add_entry(file, picture, *size)
            if split:
                draft.stated_splits[entry] = split
        if numbers:  # a row without a box lists a background picture
            a, b, c, d = numbers
            if "cx" in sides:
                a, b = a - c / 2, b - d / 2
            corners = (a, b, c, d) if "x2" in sides else (a, b, a + c, b + d)
            flags = is_true(cells.get("crowd")), is_true(cells.get("difficult"))
            boxes.append((entry, display_names.get(name, name), corners, line, flags))

    if "class" not in layout.columns:
        message = "no column is headed `class` or `label`, so every box is an `object`"
        draft.note(file, "no-class-names", message, layout.heading_line)
    within_one = [corners for _, _, corners, _, _ in boxes if max(corners) <= _LARGEST_FRACTION]
    fractions = 2 * len(within_one) > len(boxes) and (
        "width" not in layout.columns or any(value % 1 for corners in within_one for value in corners)
    )
    if fractions and "w" in sides and "x" in map(str.lower, map(str.strip, heading)):
        message = "x and y were read as the top left corner; if they are the centre, head them cx and cy"
        draft.note(file, "assumed-layout", message, layout.heading_line)
    for entry, name, corners, line, (crowd, difficult) in boxes:
        draft.add_box(entry, name, corners, line, crowd=crowd, difficult=difficult, fractions=fractions)


def _drop_thousands_marks(rows: list[tuple[int, list[str]]], columns: dict[str, int], file: str) -> None:
    """Turn a spreadsheet's `1,300` or `1.300` into 1300, in place, if the table shows that this is meant."""
    numeric = {column: index for column, index in columns.items() if column in _NUMBER_COLUMNS}
    for mark, other in (",.", ".,"):
        grouped = re.compile(rf"[1-9]\d?\{mark}\d{{3}}(\{other}\d+)?")
        marked, has_other_mark = [], False
        cells = (
            (line, row, column, row[index].strip())
            for line, row in rows
            for column, index in numeric.items()
            if index < len(row)
        )
        for line, row, column, cell in cells:
            has_other_mark = has_other_mark or other in cell
            if grouped.fullmatch(cell):
                marked.append((line, row, column))
            elif mark in cell or (len(cell) > 3 and cell.isdecimal()):
                break  # the mark is a decimal one, or thousands go unmarked
        else:
            # A picture's size is whole, and a box does not end before it starts.
            if any(
                has_other_mark or column in ("width", "height") or _is_backwards(row, numeric)
                for _, row, column in marked
            ):
                for _, row, column in marked:
                    row[numeric[column]] = row[numeric[column]].replace(mark, "")
                return
            if marked and mark == ",":
                line, row, column = marked[0]
                cause = (
                    f"the comma in {row[numeric[column]]} may mark decimals or thousands: save plain numbers"
                )
                raise LabelError(file, cause, line)


def _is_backwards(row: list[str], columns: dict[str, int]) -> bool:
    try:
        x1, y1, x2, y2 = (parse_number(row[columns[side]]) for side in ("x1", "y1", "x2", "y2"))
    except (LookupError, ValueError):
        return False
    return x2 < x1 or y2 < y1


def _guarded(text: str) -> str:
    """Text that a spreadsheet shows instead of running it as a formula."""
    return "'" + text if _FORMULA.match(text) else text


def _unguarded(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def encode(split: Split, pictures: Sequence[str]) -> bytes:
    """The table of a split whose picture files are called `pictures`, with TensorFlow's columns."""
    truth = split.annotations
    flags = {
        name: flag for name, flag in (("difficult", truth.difficult), ("iscrowd", truth.crowd)) if flag.any()
    }
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["filename", "width", "height", "class", "xmin", "ymin", "xmax", "ymax", *flags])
    for index, (picture, size) in enumerate(zip(pictures, split.sizes.tolist(), strict=True)):
        rows = range(len(truth.boxes))[truth.rows(index)]
        for row in rows:
            box = map(format_number, truth.boxes[row].tolist())
            name = _guarded(split.names[truth.labels[row]])
            writer.writerow(
                [_guarded(picture), *size, name, *box, *(int(flag[row]) for flag in flags.values())]
            )
        if not rows:
            writer.writerow([_guarded(picture), *size, *[""] * (5 + len(flags))])
    # Excel reads accents and other scripts rightly only after a byte-order mark.
    return text.getvalue().encode("utf-8" if text.getvalue().isascii() else "utf-8-sig")
