"""Label Studio's JSON and JSON-MIN exports: a list of tasks, with shapes in percent of the picture."""

import re
from typing import Any

from boxwright.datasets.draft import Draft, rotated_corners
from boxwright.datasets.formats.documents import declared_size, read_json
from boxwright.datasets.text import parse_number

_LABEL_KEYS = ("rectanglelabels", "polygonlabels", "ellipselabels", "labels")
_PICTURE_NAME = re.compile(r"\.(jpe?g|png|bmp|tiff?|webp|gif)($|\?)", re.IGNORECASE)


def recognises(head: str) -> bool:
    has_shapes = '"original_width"' in head or re.search(r'"(rectangle|polygon|ellipse)labels"\s*:', head)
    return bool(has_shapes or re.search(r'"was_cancelled"|"file_upload"', head))


def read(file: str, draft: Draft) -> None:
    document = read_json(file, list[Any] | dict[str, Any])
    for index, task in enumerate(document if isinstance(document, list) else [document]):
        try:
            picture, shapes = _picture_and_shapes(task)
        except (AttributeError, KeyError, TypeError, ValueError):
            draft.bad_row(file, f"task {index + 1} is not a picture with annotations")
            continue
        if shapes is None:
            draft.note(file, "unlabelled-pictures", f"{picture} was skipped or is not labelled yet; left out")
            continue
        sizes = [
            (declared_size(shape.get("original_width")), declared_size(shape.get("original_height")))
            for shape in shapes
        ]
        size = max(sizes, default=(0, 0))
        entry = draft.add_entry(file, picture, *size)
        for shape in shapes:
            try:
                _read_shape(shape, size, file, entry, draft)
            except KeyError as missing:
                draft.bad_row(file, f"a shape on {picture} has no {missing}", entry=entry)
            except (TypeError, ValueError) as error:
                draft.bad_row(file, f"a shape on {picture} is broken ({error})", entry=entry)


def _picture_and_shapes(task: dict[str, Any]) -> tuple[str, list[dict[str, Any]] | None]:
    """The shapes of the task's accepted or else latest annotation, or None if it has none."""
    data = task.get("data", task)
    texts = [value for value in data.values() if isinstance(value, str)]
    picture = next(filter(_PICTURE_NAME.search, texts), None) or str(data["image"])
    if data is task:  # JSON-MIN
        lists = [value for value in task.values() if isinstance(value, list)]
        if not lists and "annotation_id" not in task:
            return picture, None
        return picture, [shape for shapes in lists for shape in shapes if isinstance(shape, dict)]
    done = [
        one
        for one in task.get("annotations") or task.get("completions") or []
        if not one.get("was_cancelled")
    ]
    if not done:
        return picture, None
    shapes: dict[object, dict[str, Any]] = {}
    for index, result in enumerate(
        max(reversed(done), key=lambda one: bool(one.get("ground_truth")))["result"]
    ):
        # A shape and its label may be two results with one id.
        shapes.setdefault(result.get("id") or index, {}).update(result | result.get("value", {}))
    return picture, list(shapes.values())


def _read_shape(
    shape: dict[str, Any], size: tuple[float, float], file: str, entry: int, draft: Draft
) -> None:
    def numbers(*keys: str) -> list[float]:
        return [parse_number(str(shape[key])) / 100 for key in keys]

    if "points" in shape:
        xs, ys = (
            [parse_number(str(value)) / 100 for value in axis] for axis in zip(*shape["points"], strict=True)
        )
        corners = draft.enclose(xs, ys, "polygon", file)
    elif "radiusX" in shape:
        x, y, across, down = numbers("x", "y", "radiusX", "radiusY")
        corners = draft.enclose([x - across, x + across], [y - down, y + down], "round shape", file)
    elif "height" in shape:
        x, y, width, height = numbers("x", "y", "width", "height")
        corners = (x, y, x + width, y + height)
    else:
        draft.note(
            file,
            "skipped-shape",
            f"a {shape.get('type', 'result')} on {draft.references[entry]} is no box; left out",
        )
        return
    if "points" not in shape and (degrees := parse_number(str(shape.get("rotation") or 0)) % 360):
        # A rectangle turns about its first corner and an ellipse about its centre, in pixels and not percent.
        aspect = size[0] / size[1] if all(size) else 1
        stretched = (corners[0] * aspect, corners[1], corners[2] * aspect, corners[3])
        xs, ys = rotated_corners(stretched, degrees, (x * aspect, y))
        corners = draft.enclose([value / aspect for value in xs], ys, "rotated box", file)
    for name in next((shape[key] for key in _LABEL_KEYS if shape.get(key)), ["object"]):
        draft.add_box(entry, str(name).strip(), corners, fractions=True)
