"""COCO JSON: one file for many pictures, with boxes as `x, y, width, height` in pixels."""

import math
import re
import struct
from collections import Counter
from collections.abc import Sequence
from itertools import repeat
from typing import Any

import msgspec
import numpy as np

from boxwright.core.boxes import convert_boxes
from boxwright.datasets.dataset import Split
from boxwright.datasets.draft import AREA, CORNERS, CROWD, LARGEST, Draft
from boxwright.datasets.formats.documents import declared_size, read_json
from boxwright.datasets.text import LabelError, is_true

Id = int | str
_LISTS = re.compile(r'"(images|annotations)"\s*:\s*\[')
_COCO_KEYS = re.compile(r'"(file_name|image_id|category_id|segmentation|bbox|coco_url|categories)"')
_LONG_CLASS_LIST = re.compile(r'"categories"\s*:\s*\[.{50000}', re.DOTALL)  # fills the start of the file


class _Image(msgspec.Struct, gc=False):
    id: Id
    file_name: str | None = None
    width: Any = 0
    height: Any = 0
    coco_url: str | None = None  # LVIS has no file names
    filename: str | None = None  # a common slip


class _Category(msgspec.Struct, gc=False):
    id: Id
    name: str | int | None = None
    supercategory: Any = None


class _Extent(msgspec.Struct, array_like=True, forbid_unknown_fields=True, gc=False):
    """A `bbox`. Unlike a tuple, it gives the garbage collector nothing to do."""

    x: float
    y: float
    width: float
    height: float


class _Attributes(msgspec.Struct, gc=False):
    """CVAT exports a turned box as it was before turning, with the degrees."""

    rotation: Any = 0


class _Box(msgspec.Struct, gc=False):
    """An annotation as nearly every file has it. Outlines are skipped unparsed."""

    image_id: Id
    category_id: Id
    bbox: _Extent
    area: float = math.nan
    iscrowd: bool = False
    attributes: _Attributes | list[Any] | str | float | bool | None = None


class _Regular(msgspec.Struct):
    images: list[_Image]
    annotations: list[_Box]
    categories: list[_Category] = []


class _Irregular(msgspec.Struct):
    images: list[_Image]
    annotations: list[Any] | None = None
    categories: list[_Category] | None = None


def recognises(head: str) -> bool:
    has_lists = (_LISTS.search(head) and _COCO_KEYS.search(head)) or _LONG_CLASS_LIST.search(head)
    return not head.lstrip().startswith("[") and bool(has_lists)


@np.errstate(over="ignore", invalid="ignore")  # such boxes are left out below
def read(file: str, draft: Draft) -> None:
    try:
        document = read_json(file, _Regular)
        positions: Sequence[int] = range(len(document.annotations))
    except LabelError as error:
        if not isinstance(error.__cause__, msgspec.ValidationError):
            raise
        loose = read_json(file, _Irregular)
        items = loose.annotations or []
        if not any(isinstance(item, dict) and {"bbox", "segmentation"} & item.keys() for item in items):
            # COCO's captions and its lists of unlabelled pictures lie beside its boxes.
            draft.note(file, "other-labels", "has no annotation with a bbox, so it is not used")
            return
        salvaged = _salvage(items, file, draft)
        document = _Regular(loose.images, list(salvaged.values()), loose.categories or [])
        positions = list(salvaged)

    boxes = document.annotations
    entries = _look_up([box.image_id for box in boxes], _read_images(document.images, file, draft))
    category_ids = [box.category_id for box in boxes]
    labels = _look_up(category_ids, _read_classes(document.categories, set(category_ids), file, draft))
    extents = [box.bbox for box in boxes]
    x, y = _column([one.x for one in extents]), _column([one.y for one in extents])
    width, height = _column([one.width for one in extents]), _column([one.height for one in extents])
    areas = _column([box.area for box in boxes])
    block = draft.add_boxes(entries, labels, np.array([x, y, x + width, y + height]).T)
    block[:, AREA] = np.where(np.isnan(areas), np.abs(width * height), areas)
    block[:, CROWD] = np.frombuffer(bytes([box.iscrowd for box in boxes]), np.uint8)
    for index in [] if draft.as_written else [index for index, box in enumerate(boxes) if box.attributes]:
        if degrees := declared_size(getattr(boxes[index].attributes, "rotation", 0)) % 360:
            block[index, CORNERS] = draft.enclose_turned(block[index, CORNERS].tolist(), degrees, file)

    good = (entries >= 0) & (labels >= 0) & (abs(x) + abs(y) + abs(width) + abs(height) < LARGEST)
    for index in np.flatnonzero(~good).tolist():
        if entries[index] < 0:
            cause = f"the image_id {boxes[index].image_id!r}, which no image has"
        elif labels[index] < 0:
            cause = f"the category_id {boxes[index].category_id!r}, which no category has"
        else:
            cause = "a bbox that is not finite"
        draft.bad_row(file, f"annotations[{positions[index]}] has {cause}")
    if not good.all():
        draft.keep_last_boxes(good)


def _read_images(images: list[_Image], file: str, draft: Draft) -> dict[Id, int]:
    """Add an entry for each image, and return the entry of each image id."""
    names: dict[Id, str] = {}
    unique = []
    for image in images:
        name = image.file_name or image.filename or image.coco_url or str(image.id)
        if image.id not in names:
            names[image.id] = name
            unique.append(image)
        elif names[image.id] != name:  # there is no telling whose boxes are whose
            raise LabelError(file, f"the image id {image.id!r} is given to both {names[image.id]} and {name}")
    first = len(draft)
    draft.files += [file] * len(names)
    draft.references += names.values()
    draft.ids += names
    draft.widths += _sides([one.width for one in unique])
    draft.heights += _sides([one.height for one in unique])
    return dict(zip(names, range(first, len(draft)), strict=True))


def _sides(values: list[Any]) -> list[float]:
    return [side if type(side) is int and 0 <= side < 2**31 else declared_size(side) for side in values]


def _column(values: list[float]) -> np.ndarray:
    return np.frombuffer(struct.pack(f"{len(values)}d", *values))  # twice as quick as np.array


def _look_up(ids: list[Id], positions: dict[Id, int]) -> np.ndarray:
    """The position of each id, or -1. A file may write one id as both 7 and "7"."""
    found = np.fromiter(map(positions.get, ids, repeat(-1)), np.int64, len(ids))
    if len(missing := np.flatnonzero(found < 0)):
        as_text = {str(key): position for key, position in positions.items()}
        found[missing] = [as_text.get(str(ids[index]), -1) for index in missing.tolist()]
    return found


def _read_classes(categories: list[_Category], used: set[Id], file: str, draft: Draft) -> dict[Id, int]:
    """The label of each category id. Files may number classes differently, so names join them."""
    if not categories:
        categories = [_Category(id) for id in sorted(used, key=lambda id: (len(str(id)), str(id)))]
    used_as_text = set(map(str, used))
    parents = {
        str(category.supercategory) for category in categories if category.supercategory != category.name
    }
    given = Counter(category.name for category in categories)
    labels, ids = {}, draft.class_ids.setdefault(file, {})
    for category in categories:
        name = str(category.id if category.name in (None, "") else category.name).strip()
        is_parent = name in parents and given[category.name] == 1
        is_namesake_parent = given[category.name] > 1 and category.supercategory == "none"  # Roboflow's
        if (is_parent or is_namesake_parent or name in ("_background_", "__background__")) and str(
            category.id
        ) not in used_as_text:
            continue
        if name in ids and ids[name] != category.id:
            draft.note(
                file, "same-class-name", f"two categories are called {name!r}; the second has its id added"
            )
            name = f"{name} ({category.id})"
        ids[name] = category.id
        labels[category.id] = draft.label(name)
    return labels


def _salvage(annotations: list[Any], file: str, draft: Draft) -> dict[int, _Box]:
    """Read annotations one by one, so that an odd one costs no other."""
    boxes = {}
    for index, item in enumerate(annotations):
        try:
            if isinstance(item, dict):
                item = item | {"iscrowd": is_true(item.get("iscrowd"))}
                item["area"] = declared_size(item.get("area")) or (0 if item.get("area") == 0 else math.nan)
                if (
                    not item.get("bbox")
                    and isinstance(item.get("segmentation"), list)
                    and item["segmentation"]
                ):
                    outline = np.hstack(item["segmentation"]).astype(np.float64)
                    x1, y1, x2, y2 = draft.enclose(
                        outline[0::2].tolist(), outline[1::2].tolist(), "polygon", file
                    )
                    item["bbox"] = [x1, y1, x2 - x1, y2 - y1]
            boxes[index] = msgspec.convert(item, _Box, strict=False)
        except (ValueError, TypeError, OverflowError) as error:
            draft.bad_row(file, f"annotations[{index}] is broken ({error})")
    return boxes


def encode(split: Split, pictures: Sequence[str]) -> bytes:
    """The label file of a split whose picture files are called `pictures`. Its own ids are kept if unique."""
    image_ids, class_ids = _unique_ids(split.ids, len(split)), _unique_ids(split.class_ids, len(split.names))
    truth = split.annotations
    columns = (
        truth.picture_of_box.tolist(),
        truth.labels.tolist(),
        convert_boxes(truth.boxes, "xyxy", "xywh").round(6).tolist(),
        truth.areas.round(6).tolist(),
        truth.ignored.astype(
            int
        ).tolist(),  # `iscrowd` is the only flag that COCO's tools leave out of a score
    )
    document = {
        "info": {},
        "licenses": [],
        "categories": [{"id": id, "name": name} for id, name in zip(class_ids, split.names, strict=True)],
        "images": [
            {"id": id, "file_name": name, "width": width, "height": height}
            for id, name, (width, height) in zip(image_ids, pictures, split.sizes.tolist(), strict=True)
        ],
        "annotations": [
            {
                "id": id,
                "image_id": image_ids[picture],
                "category_id": class_ids[label],
                "bbox": box,
                "area": area,
                "iscrowd": crowd,
            }
            for id, (picture, label, box, area, crowd) in enumerate(zip(*columns, strict=True), 1)
        ],
    }
    return msgspec.json.encode(document)


def _unique_ids(ids: Sequence[Id], count: int) -> Sequence[Id]:
    return ids if len(set(ids)) == count else range(1, count + 1)
