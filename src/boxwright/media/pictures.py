"""The one picture decoder: any source to upright RGB uint8."""

import io
import os
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from boxwright.core.errors import InputError

Pixels = NDArray[np.uint8]  # (height, width, 3) RGB
Source = str | os.PathLike[str] | bytes | Image.Image | np.ndarray

PICTURE_SUFFIXES = frozenset({".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp"})


@dataclass(frozen=True, eq=False)
class Picture:
    """Decoded pixels, and the full upright size, which they may be a reduced copy of."""

    pixels: Pixels
    width: int
    height: int
    path: str | None = None


def read_picture(source: Source, at_least: int | None = None) -> Picture:
    """Decode `source`. A JPEG may come back reduced, with a longer side of `at_least` or more."""
    if isinstance(source, np.ndarray):
        return Picture(source, source.shape[1], source.shape[0])
    path = os.fspath(source) if isinstance(source, str | os.PathLike) else None
    try:
        image = source if isinstance(source, Image.Image) else Image.open(path or io.BytesIO(source))
        width, height = image.size
        if at_least and image is not source:
            scale = at_least / max(width, height)
            image.draft(None, (max(1, int(width * scale)), max(1, int(height * scale))))
        if image.getexif().get(0x0112, 1) != 1:
            if image.getexif()[0x0112] > 4:
                width, height = height, width
            image = ImageOps.exif_transpose(image)
        return Picture(np.asarray(image if image.mode == "RGB" else image.convert("RGB")), width, height, path)
    except OSError as error:
        raise InputError(f"{path or 'picture'}: unreadable ({error})") from error
