"""PASCAL VOC: an XML file for each picture. Pixels count from 1, and both corners are inside the box."""

import html
import math
import re
from collections.abc import Sequence

import numpy as np

from boxwright.datasets.dataset import Sample
from boxwright.datasets.draft import Draft
from boxwright.datasets.formats.documents import Element, declared_size, read_xml
from boxwright.datasets.text import LabelError, format_number, is_true, parse_number

_ROOT = re.compile(r"<annotation[\s>/]", re.IGNORECASE)
_SIDES = ("xmin", "ymin", "xmax", "ymax")


def recognises(head: str) -> bool:
    return bool(_ROOT.search(head)) and "<annotations" not in head


def from_inclusive(x1: float, y1: float, x2: float, y2: float) -> tuple[float, float, float, float]:
    """A minimum of 0 comes from a tool that counts from 0, and means the picture's edge."""
    if x2 <= 1 and y2 <= 1 and (x1 % 1 or y1 % 1):  # fractions of the picture, which count no pixels
        return x1, y1, x2, y2
    return x1 - 1 if x1 >= 1 else min(x1, 0), y1 - 1 if y1 >= 1 else min(y1, 0), x2, y2


def read(file: str, draft: Draft) -> None:
    root = read_xml(file)
    if root.tag != "annotation":  # other letter case, or a namespace
        for element in root.iter("{*}*"):
            element.tag = element.tag.rpartition("}")[2].lower()
        if root.tag != "annotation":
            raise LabelError(file, f"not a VOC file (its root is <{root.tag}>)")
    entry = draft.add_entry(file)
    for element in root:
        tag = element.tag
        if tag == "object":
            _read_object(element, file, entry, draft)
        elif tag == "filename":
            draft.references[entry] = (element.text or "").strip()
        elif tag == "size":
            size = {child.tag: child.text for child in element}
            draft.widths[entry] = declared_size(size.get("width"))
            draft.heights[entry] = declared_size(size.get("height"))
        elif tag == "objects":
            for child in element.iterchildren("object"):
                _read_object(child, file, entry, draft)


def _read_object(element: Element, file: str, entry: int, draft: Draft) -> None:
    # Only the object's own children count: its `part`s have names and boxes too.
    children = {child.tag: child for child in element}
    line = element.sourceline
    if "deleted" in children and is_true(children["deleted"].text):  # LabelMe's web tool keeps such objects
        return
    try:
        name = (children["name"].text or "").strip() if "name" in children else ""
        if not name:
            raise ValueError("an object has no <name>")
        if "bndbox" in children and len(children["bndbox"]) < 8:
            # Some scripts write one object for each class, with all its boxes.
            outlines = element.findall("bndbox") if len(children) < len(element) else (children["bndbox"],)
            boxes = []
            for outline in outlines:
                sides = {child.tag: child.text for child in outline}
                boxes.append(from_inclusive(*[parse_number(sides[side] or "") for side in _SIDES]))
        else:
            boxes = [_enclose(children, file, line, draft)]
        if "attributes" in children:  # as CVAT exports a turned box
            degrees = parse_number(children["attributes"].findtext("attribute[name='rotation']/value") or "0")
            boxes = [
                draft.enclose_turned(box, degrees, file, line) if degrees % 360 else box for box in boxes
            ]
    except KeyError as missing:
        draft.bad_row(file, f"the {name} box has no <{missing.args[0]}>", line, entry)
    except ValueError as error:
        draft.bad_row(file, error, line, entry)
    else:
        flag = children["difficult"].text if "difficult" in children else "0"
        for corners in boxes:
            draft.add_box(entry, name, corners, line, difficult=flag != "0" and is_true(flag))


def _enclose(
    children: dict[str, Element], file: str, line: int, draft: Draft
) -> tuple[float, float, float, float]:
    """The box around the shapes that labelling tools add to VOC."""
    if "robndbox" in children:
        values = {child.tag: child.text or "" for child in children["robndbox"]}
        x, y, width, height, angle = (parse_number(values[tag]) for tag in ("cx", "cy", "w", "h", "angle"))
        corners = (x - width / 2, y - height / 2, x + width / 2, y + height / 2)
        return draft.enclose_turned(corners, math.degrees(angle), file, line)
    points = list(children["polygon" if "polygon" in children else "bndbox"].iter())
    xs, ys = ([parse_number(point.text or "") for point in points if point.tag[0] == axis] for axis in "xy")
    if not xs or not ys:
        raise ValueError("a polygon has no points")
    return draft.enclose(xs, ys, "polygon", file, line)


def encode(sample: Sample, names: Sequence[str], picture: str) -> bytes:
    """The label file of one picture, whose file is called `picture`."""
    rows = [
        "<annotation>",
        f"  <filename>{_escape(picture)}</filename>",
        f"  <size><width>{sample.width}</width><height>{sample.height}</height><depth>3</depth></size>",
    ]
    boxes = (sample.boxes + np.array([1, 1, 0, 0])).tolist()
    for box, label, ignored in zip(boxes, sample.labels.tolist(), sample.ignored.tolist(), strict=True):
        sides = "".join(
            f"<{side}>{format_number(value)}</{side}>" for side, value in zip(_SIDES, box, strict=True)
        )
        rows += [
            "  <object>",
            f"    <name>{_escape(names[label])}</name>",
            f"    <pose>Unspecified</pose><truncated>0</truncated><difficult>{ignored:d}</difficult>",
            f"    <bndbox>{sides}</bndbox>",
            "  </object>",
        ]
    return "\n".join([*rows, "</annotation>\n"]).encode(errors="replace")


def _escape(text: str) -> str:
    """Text as XML content. XML cannot hold most control characters at all."""
    return html.escape(re.sub(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]", "\ufffd", text), quote=False)
