"""Plain text: a file for each picture, with rows of a class name and four numbers in pixels."""

from collections.abc import Callable
from itertools import islice

from boxwright.datasets.draft import Draft
from boxwright.datasets.inventory import Inventory
from boxwright.datasets.project import Project
from boxwright.datasets.text import LabelError, is_number, parse_number, read_text, split_rows

_Row = tuple[int, str, list[float], int, bool]  # entry, class, numbers, line, difficult


def recognises(head: str) -> bool:
    for _, fields in islice(split_rows(head), 5):
        fields = fields[:-1] if fields[-1] == "difficult" else fields
        if len(fields) >= 5 and all(map(is_number, fields[-4:])):
            # A number after the class would be a score, which makes the file a detector's output.
            return (len(fields) == 5 or not is_number(fields[-5])) and not {".", "/", "\\"} & set(fields[0])
    return False


def reader(layout: str | None) -> Callable[[list[str], Draft, Inventory, Project | None], None]:
    """A reader of `xywh` or `xyxy` rows. With None, rows are corners if all of them can be."""

    def read(files: list[str], draft: Draft, inventory: Inventory, project: Project | None) -> None:
        rows = [row for file in files for row in _read_file(file, draft)]
        as_corners = (
            all(c > a and d > b for _, _, (a, b, c, d), _, _ in rows) if layout is None else layout == "xyxy"
        )
        if layout is None:
            taken, other = ("x1 y1 x2 y2", "xywh") if as_corners else ("x y width height", "xyxy")
            message = f"rows were read as `class {taken}`; if that is wrong, use --format text-{other}"
            draft.note(inventory.root, "assumed-layout", message)
        for entry, name, (a, b, c, d), line, difficult in rows:
            draft.add_box(
                entry, name, (a, b, c, d) if as_corners else (a, b, a + c, b + d), line, difficult=difficult
            )

    return read


def _read_file(file: str, draft: Draft) -> list[_Row]:
    try:
        text = read_text(file)
    except LabelError as error:
        draft.bad_file(file, error.cause, error.line)
        return []
    entry = draft.add_entry(file)
    rows: list[_Row] = []
    for line, fields in split_rows(text):
        difficult = fields[-1] == "difficult"
        fields = fields[:-1] if difficult else fields
        try:
            if not rows and not any(map(is_number, fields[-4:])):
                draft.note(file, "skipped-heading", "a row without numbers was taken for a heading", line)
            elif len(fields) < 5:
                raise ValueError(f"expected a class and 4 numbers, but the row has {len(fields)} fields")
            else:
                rows.append(
                    (entry, " ".join(fields[:-4]), list(map(parse_number, fields[-4:])), line, difficult)
                )
        except ValueError as error:
            draft.bad_row(file, error, line, entry)
    return rows
