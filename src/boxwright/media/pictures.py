"""The one picture decoder: any source to upright RGB uint8."""

import os
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from boxwright.core.errors import InputError
from boxwright.media.headers import PICTURE_SUFFIXES as PICTURE_SUFFIXES
from boxwright.media.headers import (
    Header,
    image_header,
    jpeg_header,
    open_image,
    png_header,
    require_sane_size,
    upright_size,
)

Pixels = NDArray[np.uint8]  # (height, width, 3) RGB
Source = str | os.PathLike[str] | bytes | Image.Image | np.ndarray

MAX_FILE_BYTES = 2_000_000_000
_JPEG_REDUCTIONS = {
    8: cv2.IMREAD_REDUCED_GRAYSCALE_8,
    4: cv2.IMREAD_REDUCED_GRAYSCALE_4,
    2: cv2.IMREAD_REDUCED_GRAYSCALE_2,
}
_BITS_PER_SAMPLE_TAG = 258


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
        pixels = as_rgb(source)
        return Picture(pixels, pixels.shape[1], pixels.shape[0])
    path = os.fspath(source) if isinstance(source, str | os.PathLike) else None
    if isinstance(source, Image.Image):
        header = image_header(source)
        pixels = _decode_with_pillow(source, "picture")
    elif path is not None:
        pixels, header = _decode(_read_file(path), at_least, path)
    elif isinstance(source, bytes | bytearray | memoryview):
        pixels, header = _decode(bytes(source), at_least, "picture")
    else:
        raise InputError(
            f"a picture must be a path, bytes, a PIL image or an array, not {type(source).__name__}"
        )
    return Picture(_turn_upright(pixels, header[2]), *upright_size(header), path)


def _read_file(path: str) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            size = os.fstat(file.fileno()).st_size
            data = file.readall() if size <= MAX_FILE_BYTES else None
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: unreadable ({getattr(error, 'strerror', error)})") from error
    if data is None:
        raise InputError(f"{path}: the file is over the limit of {MAX_FILE_BYTES // 10**9} GB")
    return data


def _decode(data: bytes, at_least: int | None, name: str) -> tuple[Pixels, Header]:
    """The stored pixels, not yet upright. OpenCV and Pillow give the same ones for a JPEG, OpenCV sooner."""
    jpeg = jpeg_header(data)
    if jpeg and jpeg[3] != 4:  # four channels are CMYK, which the two convert differently
        require_sane_size(jpeg[0], jpeg[1], name)
        fitting = (
            flag
            for factor, flag in _JPEG_REDUCTIONS.items()
            if at_least and max(jpeg[:2]) >= at_least * factor
        )
        flags = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION | next(fitting, 0)
        pixels = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
        if pixels is None:
            raise InputError(f"{name}: unreadable (the JPEG is truncated or damaged)")
        return pixels, jpeg[:3]  # type: ignore[return-value]
    with open_image(data, name) as image:
        header = png_header(data) or image_header(image)
        require_sane_size(header[0], header[1], name)
        if _is_deep_colour(image, data):
            deep = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_UNCHANGED)
            if deep is not None and deep.ndim == 3:
                return as_rgb(deep[..., 2::-1]), header
        return _decode_with_pillow(image, name), header


def _is_deep_colour(image: Image.Image, data: bytes) -> bool:
    """Whether Pillow would keep only the top 8 of 16 bits, which turns 12-bit values black."""
    if image.mode not in ("RGB", "RGBA"):
        return False
    if image.format == "PNG":
        return data[24] == 16  # the header's bit depth
    return 16 in getattr(image, "tag_v2", {}).get(_BITS_PER_SAMPLE_TAG, ())


def _decode_with_pillow(image: Image.Image, name: str) -> Pixels:
    require_sane_size(*image.size, name)
    try:
        if image.mode in ("P", "PA", "La", "RGBa"):
            image = image.convert("LA" if image.mode == "La" else "RGBA")
        if image.mode not in ("RGB", "RGBA", "L", "LA", "F") and not image.mode.startswith("I"):
            image = image.convert("RGB")
        array = np.asarray(image)
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError) as error:
        raise InputError(f"{name}: unreadable ({error})") from error
    return as_rgb(array)


def _turn_upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Undo an EXIF orientation: 5 to 8 are stored transposed, and all but 1 and 5 mirrored."""
    if orientation > 4:
        pixels = cv2.transpose(pixels)
    axes = {2: 1, 3: -1, 4: 0, 6: 1, 7: -1, 8: 0}.get(orientation)
    return pixels if axes is None else cv2.flip(pixels, axes)


def as_rgb(array: np.ndarray) -> Pixels:
    """A grey, RGB or RGBA array of any number type as RGB uint8. Alpha is dropped."""
    shaped = array[..., None] if array.ndim == 2 else array
    if shaped.ndim != 3 or not 1 <= shaped.shape[2] <= 4 or array.dtype.kind not in "buif":
        raise InputError(
            "a picture must be an array of numbers with shape (height, width) or (height, width, channels), "
            f"not {array.dtype} {array.shape}"
        )
    require_sane_size(shaped.shape[1], shaped.shape[0], "picture")
    colours = shaped[..., : 3 if shaped.shape[2] >= 3 else 1]
    pixels: np.ndarray = np.ascontiguousarray(colours if colours.dtype == np.uint8 else _to_8_bits(colours))
    if pixels.shape[2] == 1:
        pixels = cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB)
    return pixels


def _to_8_bits(array: np.ndarray) -> Pixels:
    """Values from 0 to 1, and colours from 0 to 255, keep their brightness; measurements are stretched."""
    values = np.ascontiguousarray(array, dtype=np.float32)
    finite = np.isfinite(values)
    if not finite.all():
        values = np.where(finite, values, values[finite].min() if finite.any() else np.float32(0))
    low, high = float(values.min()), float(values.max())
    if array.dtype.kind in "bf" and low >= 0 and high <= 1:
        low, high = 0, 1
    elif (
        array.dtype.itemsize > 2
        and (array.shape[2] == 3 or array.dtype == np.int64)
        and low >= 0
        and high <= 255
    ):
        low, high = 0, 255
    elif low == high:
        return np.full(values.shape, 128, dtype=np.uint8)
    else:
        # The median removes lone dead and hot pixels, which would take up the whole range.
        smooth = cv2.medianBlur(values, 3)
        if smooth.min() < smooth.max():
            low, high = float(smooth.min()), float(smooth.max())
    return ((values - low) * (255 / (high - low))).round().clip(0, 255).astype(np.uint8)
