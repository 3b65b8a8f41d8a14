"""The mark in a drawing's metadata, which tells it from a user's picture and says what it was drawn from."""

import hashlib
import os
import re
from contextlib import suppress

from PIL import Image

from boxwright.core.files import PathLike


def mark_for(identity: str) -> str:
    return "boxwright " + hashlib.sha256(os.fsencode(identity)).hexdigest()[:16]


def read_mark(path: PathLike) -> str | None:
    """The mark of a drawn picture or video; None for any other file."""
    comment = None
    if os.fspath(path).endswith(".mp4"):
        from boxwright.media.video import read_comment

        comment = read_comment(path)
    elif os.fspath(path).lower().endswith((".jpg", ".jpeg", ".png")):
        with suppress(OSError, ValueError, Image.DecompressionBombError), Image.open(path) as image:
            comment = os.fsdecode(image.info.get("comment", ""))
    return comment if comment and re.fullmatch("boxwright [0-9a-f]{16}", comment) else None
