"""PASCAL 1.0 text, as in INRIA Person and Penn-Fudan: a file for each picture, with pixels counted from 1."""

import re

from boxwright.datasets.draft import Draft
from boxwright.datasets.formats.voc import from_inclusive
from boxwright.datasets.text import decode, read_bytes

_PICTURE = re.compile(r'Image filename\s*:\s*"([^"\n]*)"', re.IGNORECASE)
_SIZE = re.compile(r"Image size[^:\n]{0,40}:\s*(\d{1,9})\s*x\s*(\d{1,9})", re.IGNORECASE)
_NUMBER = r"\s*(-?\d{1,9}(?:\.\d+)?)\s*"
_BOX = re.compile(rf'[^"]*"([^"]+)"[^:]*:\s*\({_NUMBER},{_NUMBER}\)\s*-\s*\({_NUMBER},{_NUMBER}\)')


def recognises(head: str) -> bool:
    return "PASCAL Annotation Version" in head[:200] or bool(_PICTURE.search(head[:1000]))


def read(file: str, draft: Draft) -> None:
    text = decode(read_bytes(file), file, errors="replace")  # INRIA's files have Latin-1 in a comment
    picture, size = _PICTURE.search(text), _SIZE.search(text)
    entry = draft.add_entry(file, picture[1] if picture else "", *(map(int, size.groups()) if size else ()))
    for line, row in enumerate(text.splitlines(), 1):
        if row.lstrip().lower().startswith("bounding box"):
            if box := _BOX.match(row):
                draft.add_box(entry, box[1], from_inclusive(*map(float, box.groups()[1:])), line)
            else:
                draft.bad_row(file, 'expected a "class" and (Xmin, Ymin) - (Xmax, Ymax)', line, entry)
