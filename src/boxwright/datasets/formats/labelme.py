"""LabelMe: a JSON file for each picture, with shapes in pixels."""

import math
import re
from typing import Any

import msgspec

from boxwright.datasets.draft import Draft
from boxwright.datasets.formats.documents import declared_size, read_json
from boxwright.datasets.text import is_true

_NOT_OBJECTS = ("__ignore__", "_background_")  # LabelMe's own names for regions that are no class


class _Shape(msgspec.Struct):
    label: str | int
    points: list[tuple[float, float]]
    shape_type: str | None = None
    group_id: int | str | None = None
    difficult: Any = False


class _File(msgspec.Struct, rename="camel"):
    shapes: list[Any]
    image_path: str | None = None
    image_data: Any = None
    image_width: Any = 0
    image_height: Any = 0


def recognises(head: str) -> bool:
    return (
        bool(re.search(r'"shapes"\s*:\s*\[\s*[\]{]', head) and re.search(r'"(points|imagePath)"', head))
        or '"imageData"' in head
    )


def read(file: str, draft: Draft) -> None:
    document = read_json(file, _File)
    size = declared_size(document.image_width), declared_size(document.image_height)
    entry = draft.add_entry(file, document.image_path or "", *size)
    if document.image_data:
        draft.embedded.add(entry)
    objects: dict[object, _Shape] = {}
    for index, item in enumerate(document.shapes):
        try:
            shape = msgspec.convert(item, _Shape, strict=False)
            if (
                not str(shape.label).strip()
                or not shape.points
                or not math.isfinite(sum(map(sum, shape.points)))
            ):
                raise ValueError("it needs a label and points")
            if shape.shape_type == "circle":
                (x, y), rim = shape.points
                radius = math.dist((x, y), rim)
                shape.points = [(x - radius, y - radius), (x + radius, y + radius)]
        except ValueError as error:
            draft.bad_row(file, f"shapes[{index}] is broken ({error})", entry=entry)
            continue
        if shape.shape_type in ("point", "points", "line", "linestrip") or shape.label in _NOT_OBJECTS:
            draft.note(
                file,
                "skipped-shape",
                f"the {shape.shape_type or 'polygon'} {shape.label!r} is no object's box; left out",
            )
            continue
        # Outlines that share a group and a label are the visible parts of one object.
        key = (
            index
            if shape.group_id is None or shape.shape_type == "rectangle"
            else (shape.group_id, shape.label)
        )
        if (first := objects.setdefault(key, shape)) is not shape:
            first.points += shape.points
    for shape in objects.values():
        xs, ys = zip(*shape.points, strict=True)
        if shape.shape_type == "rectangle":
            corners = min(xs), min(ys), max(xs), max(ys)
        else:
            corners = draft.enclose(xs, ys, shape.shape_type or "polygon", file)
        draft.add_box(entry, str(shape.label).strip(), corners, difficult=is_true(shape.difficult))
