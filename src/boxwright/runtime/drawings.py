"""Saving drawn pictures and videos without ever replacing someone else's file.

Each drawing carries a mark of its source in its metadata. Drawing that source again replaces it; any other
file of that name is left alone, and the drawing gets a number.
"""

import os
from itertools import count
from pathlib import Path

from PIL.PngImagePlugin import PngInfo

from boxwright.core.detections import Detections
from boxwright.core.files import atomic_path
from boxwright.media.draw import draw
from boxwright.media.pictures import Picture
from boxwright.runtime.marks import mark_for, read_mark
from boxwright.runtime.sources import Input

_LONGEST_JPEG_SIDE = 65_500


def save_drawing(folder: Path, item: Input, picture: Picture, found: Detections) -> None:
    """Save `picture` with its boxes: as a PNG if the source is one, else as a JPEG."""
    image = draw(picture, found)
    suffix = Path(item.name or "").suffix
    if suffix.lower() not in (".jpg", ".jpeg", ".png") or max(image.size) > _LONGEST_JPEG_SIDE:
        suffix = ".png" if max(image.size) > _LONGEST_JPEG_SIDE else ".jpg"
    path, mark = free_path(folder, item, suffix)
    with atomic_path(path) as scratch:
        if suffix.lower() == ".png":
            notes = PngInfo()
            notes.add_text("comment", mark)
            image.save(scratch, "PNG", pnginfo=notes, compress_level=1)
        else:
            # Without subsampling, thin lines keep their colour.
            image.save(scratch, "JPEG", comment=mark, quality=90, subsampling=0)


def is_drawn(folder: Path, item: Input) -> bool:
    names = (item.stem + suffix for suffix in (Path(item.source).suffix, ".jpg"))
    return any(read_mark(folder / name) == mark_for(item.identity) for name in names)


def free_path(folder: Path, item: Input, suffix: str) -> tuple[Path, str]:
    """Where the drawing of `item` may go, and the mark to store in it."""
    mark = mark_for(item.identity)
    paths = (folder / f"{item.stem}{f'-{number}' if number > 1 else ''}{suffix}" for number in count(1))
    # Only a file can be drawn again: a recording from a camera is the only copy there is.
    free = (path for path in paths if not os.path.lexists(path) or (item.is_file and read_mark(path) == mark))
    return next(free), mark
