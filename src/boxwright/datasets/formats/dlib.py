"""dlib's XML, as its imglab tool writes it: one file for many pictures, whose boxes need no class."""

import re

from boxwright.datasets.draft import Draft
from boxwright.datasets.formats.documents import declared_size, read_xml
from boxwright.datasets.text import is_true, parse_number


def recognises(head: str) -> bool:
    return bool(re.search(r"<dataset[\s>]", head) and re.search(r"<image\s[^<>]*file\s*=", head))


def read(file: str, draft: Draft) -> None:
    for image in read_xml(file).iter("image"):
        size = declared_size(image.get("width")), declared_size(image.get("height"))
        entry = draft.add_entry(file, image.get("file", ""), *size)
        for box in image.iterchildren("box"):
            try:
                x, y, width, height = (
                    parse_number(box.get(key, "")) for key in ("left", "top", "width", "height")
                )
            except ValueError as error:
                draft.bad_row(
                    file, f"a <box> needs left, top, width and height: {error}", box.sourceline, entry
                )
                continue
            name = box.findtext("label", "").strip() or "object"
            corners = (x, y, x + width, y + height)
            draft.add_box(entry, name, corners, box.sourceline, difficult=is_true(box.get("ignore")))
