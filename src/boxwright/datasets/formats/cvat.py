"""CVAT XML: one file for a task's pictures, or for the tracks of a video whose frames were saved."""

import re

from boxwright.datasets.draft import Draft
from boxwright.datasets.formats.documents import Element, declared_size, read_xml
from boxwright.datasets.split_names import split_of_name
from boxwright.datasets.text import is_true, parse_number


def recognises(head: str) -> bool:
    return bool(re.search(r"<annotations[\s>]", head) and re.search(r"<(meta|image|track)[\s>]", head))


def read(file: str, draft: Draft) -> None:
    root = read_xml(file)
    names = [(name.text or "").strip() for name in root.iterfind("meta//labels/label/name")]
    draft.class_ids[file] = {name: number for number, name in enumerate(names) if name}
    frames = {}
    for image in root.iterchildren("image"):
        size = declared_size(image.get("width")), declared_size(image.get("height"))
        subset, name = image.get("subset", ""), image.get("name", "")
        # A project's export has a folder for each subset, whose pictures may be named alike.
        frames[image.get("id")] = entry = draft.add_entry(file, f"{subset}/{name}" if subset else name, *size)
        if split := split_of_name(subset):
            draft.stated_splits[entry] = split
        for shape in image.iterchildren("*"):
            _read_shape(shape, shape.get("label", ""), file, entry, draft)
    size = (
        declared_size(root.findtext("meta//original_size/width")),
        declared_size(root.findtext("meta//original_size/height")),
    )
    for shape in root.iterfind("track/*"):
        if not is_true(shape.get("outside")):  # a track's last box marks where the object has left
            frame = shape.get("frame", "")
            if frame not in frames:
                frames[frame] = draft.add_entry(file, f"frame_{frame:0>6}", *size)
            _read_shape(shape, shape.getparent().get("label", ""), file, frames[frame], draft)


def _read_shape(shape: Element, name: str, file: str, entry: int, draft: Draft) -> None:
    def numbers(*keys: str) -> list[float]:
        return [parse_number(shape.get(key, "")) for key in keys]

    line = shape.sourceline
    try:
        if shape.tag == "box":
            x1, y1, x2, y2 = numbers("xtl", "ytl", "xbr", "ybr")
        elif shape.tag == "ellipse":
            x, y, across, down = numbers("cx", "cy", "rx", "ry")
            x1, y1, x2, y2 = draft.enclose(
                [x - across, x + across], [y - down, y + down], "round shape", file, line
            )
        elif shape.tag == "mask":
            x, y, width, height = numbers("left", "top", "width", "height")
            x1, y1, x2, y2 = draft.enclose([x, x + width], [y, y + height], "mask", file, line)
        elif shape.tag == "polygon":
            values = [parse_number(value) for value in re.split("[,;]", shape.get("points", ""))]
            x1, y1, x2, y2 = draft.enclose(values[0::2], values[1::2], "polygon", file, line)
        else:
            draft.note(file, "skipped-shape", f"a <{shape.tag}> is no box; left out", line)
            return
        if degrees := parse_number(shape.get("rotation", "0")) % 360:
            x1, y1, x2, y2 = draft.enclose_turned((x1, y1, x2, y2), degrees, file, line)
        if not name.strip():
            raise ValueError("it has no label")
    except ValueError as error:
        draft.bad_row(file, f"a <{shape.tag}> is broken: {error}", line, entry)
        return
    flags = {flag.get("name", "").lower() for flag in shape.iterchildren("attribute") if is_true(flag.text)}
    crowd = bool(flags & {"is_crowd", "iscrowd"})
    draft.add_box(entry, name.strip(), (x1, y1, x2, y2), line, crowd=crowd, difficult="difficult" in flags)
