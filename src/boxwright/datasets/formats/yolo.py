"""YOLO: a text file for each picture, with rows of `class cx cy width height` in fractions of its size."""

import io
import os
from collections.abc import Mapping, Sequence
from itertools import groupby, islice

import numpy as np

from boxwright.core.boxes import convert_boxes
from boxwright.datasets.class_names import ClassNames
from boxwright.datasets.class_names import read_class_list as read_class_list
from boxwright.datasets.dataset import Sample
from boxwright.datasets.draft import FRACTIONS, LINE, Draft
from boxwright.datasets.inventory import Inventory, is_inside
from boxwright.datasets.project import Project
from boxwright.datasets.text import (
    LabelError,
    decode,
    format_number,
    is_number,
    parse_number,
    read_bytes,
    split_rows,
)

_LARGEST_FRACTION = 2  # a box may stray over the edge, but larger numbers are pixels
_MAX_CLASS = 100_000
_BATCH = 256  # files parsed by one NumPy call


def recognises(head: str) -> bool:
    for _, fields in islice(split_rows(head), 5):
        if len(fields) >= 5 and all(map(is_number, fields[1:])):
            return is_number(fields[0]) or max(map(parse_number, fields[1:5])) <= 1
    return False


def read(files: list[str], draft: Draft, inventory: Inventory, project: Project | None) -> None:
    has_keypoints = bool(project and project.has_keypoints)
    class_names = ClassNames(inventory, project)
    for folder, group in groupby(files, lambda file: file[: file.rfind(os.sep)]):
        source, names = class_names.for_folder(folder)
        if source not in draft.class_ids:
            _declare(source, names, draft)
            if source and not is_inside(source, inventory.root):
                draft.note(inventory.root, "outside-folder", f"the class names are taken from {source}")
        while batch := list(islice(group, _BATCH)):
            contents = {}
            for file in batch:
                try:
                    contents[file] = read_bytes(file)
                except LabelError as error:
                    draft.bad_file(file, error.cause)
            if not _read_clean(contents, names, draft):
                for file, data in contents.items():
                    _read_rows(file, data, names, has_keypoints, draft)
    if "" in draft.class_ids:
        draft.note(
            inventory.root, "no-class-names", "no data.yaml or classes.txt names the classes; using numbers"
        )
        numbers = sorted(int(name) for name in draft.classes if name.isdecimal())
        draft.class_ids[""] = {str(number): number for number in numbers}


def _declare(source: str, names: dict[int, str], draft: Draft) -> None:
    ids = draft.class_ids[source] = {}
    for number, name in names.items():
        if ids.setdefault(name, number) != number:
            draft.note(
                source, "same-class-name", f"classes {ids[name]} and {number} are both {name!r}; joined"
            )


def _read_clean(contents: dict[str, bytes], names: dict[int, str], draft: Draft) -> bool:
    """Read files in one go if every line of theirs is a plain, valid box. If not, nothing is added."""
    texts = [data.rstrip() for data in contents.values()]
    counts = np.array([text.count(b"\n") + 1 if text else 0 for text in texts], dtype=np.int64)
    if not counts.any():
        return False
    try:
        rows = np.loadtxt(
            io.BytesIO(b"\n".join(filter(None, texts))), comments=None, ndmin=2, encoding="ascii"
        )
    except ValueError:
        return False
    if rows.shape != (counts.sum(), 5) or not (np.abs(rows[:, 1:]) <= _LARGEST_FRACTION).all():
        return False
    numbers, positions = np.unique(rows[:, 0], return_inverse=True)
    try:
        class_names = [_class_name(number, names) for number in numbers.tolist()]
    except ValueError:
        return False
    entries = np.repeat([draft.add_entry(file) for file in contents], counts)
    labels = np.array([draft.label(name) for name in class_names])[positions]
    block = draft.add_boxes(entries, labels, convert_boxes(rows[:, 1:], "cxcywh"))
    block[:, FRACTIONS] = 1
    block[:, LINE] = np.arange(len(rows)) - np.repeat(np.cumsum(counts) - counts, counts) + 1
    return True


def _read_rows(file: str, data: bytes, names: dict[int, str], has_keypoints: bool, draft: Draft) -> None:
    boxes: list[tuple[str, tuple[float, ...], int]] = []
    bad_rows = 0
    for line, fields in split_rows(decode(data, file, errors="replace")):
        if not boxes and not any(map(is_number, fields[-4:])):
            draft.note(file, "skipped-heading", "a row without numbers was taken for a heading", line)
            bad_rows += 1
            continue
        try:
            name = _class_name(parse_number(fields[0]), names) if is_number(fields[0]) else fields[0]
            if names and not is_number(fields[0]) and name not in names.values():
                raise ValueError(f"{name[:40]!r} is neither a class number nor a class name")
            values = [parse_number(field) for field in fields[1:]]
            boxes.append((name, _corners(values, has_keypoints, file, line, draft), line))
        except ValueError as error:
            draft.bad_row(file, error, line)
            bad_rows += 1
    if bad_rows and not boxes:  # the picture shows something, so it must not pass for background
        draft.bad_file(file, "no row is a box, so its picture is left out")
        return
    entry = draft.add_entry(file)
    for name, corners, line in boxes:
        draft.add_box(entry, name, corners, line, fractions=True)


def _class_name(number: float, names: dict[int, str]) -> str:
    if not 0 <= number < _MAX_CLASS or number % 1:
        raise ValueError(f"{number:g} is not a class number")
    if names and number not in names:
        raise ValueError(f"class {number:g} has no name (the names cover {min(names)} to {max(names)})")
    return names.get(int(number), str(int(number)))


def _corners(
    values: list[float], has_keypoints: bool, file: str, line: int, draft: Draft
) -> tuple[float, ...]:
    """The box of one row, which may also be a polygon, or a box followed by a score or by keypoints."""
    extra = values[4:]
    has_visibility = (
        len(extra) % 3 == 0 and set(extra[2::3]) <= {0, 1, 2} and (len(values) % 2 or 2 in extra[2::3])
    )
    is_polygon = len(extra) >= 2 and not has_keypoints and not has_visibility
    if len(values) < 4 or (is_polygon and len(values) % 2):
        raise ValueError(
            f"expected a class and 4 numbers, or a polygon, but the row has {len(values) + 1} fields"
        )
    if (largest := max(map(abs, values if is_polygon else values[:4]))) > _LARGEST_FRACTION:
        raise ValueError(f"{largest:g} looks like pixels, but YOLO rows are fractions of the picture's size")
    if is_polygon:
        return draft.enclose(values[0::2], values[1::2], "polygon", file, line)
    if extra:
        draft.note(file, "extra-fields", "the score or keypoints after the box are not used", line)
    x, y, width, height = values[:4]
    return x - width / 2, y - height / 2, x + width / 2, y + height / 2


def encode(sample: Sample) -> bytes:
    """The label file of one picture."""
    boxes = convert_boxes(sample.boxes, "xyxy", "cxcywh normalised", (sample.width, sample.height)).tolist()
    rows = zip(sample.labels.tolist(), boxes, strict=True)
    return "".join(
        f"{label} {' '.join(format_number(value, 8) for value in box)}\n" for label, box in rows
    ).encode()


def encode_description(names: Sequence[str], folders: Mapping[str, str]) -> bytes:
    """`data.yaml`, given each split's picture folder."""
    import yaml

    description = {**folders, "nc": len(names), "names": list(names)}
    return yaml.safe_dump(description, allow_unicode=True, sort_keys=False).encode()
