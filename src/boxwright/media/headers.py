"""A picture's size and orientation, read from its header without decoding a pixel."""

import io
import os
import struct
import warnings
from typing import TYPE_CHECKING

from boxwright.core.errors import InputError

if TYPE_CHECKING:
    from PIL import Image

Header = tuple[int, int, int]  # stored width, stored height, EXIF orientation (1 to 8)

MAX_PIXELS = 175_000_000  # just under the limit at which Pillow refuses
PICTURE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".tif", ".tiff", ".webp", ".avif", ".gif", ".jp2"}
    | {".pgm", ".ppm", ".pnm"}
)
READ_FLAGS = os.O_RDONLY | getattr(os, "O_BINARY", 0)

_PILLOW_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "AVIF", "GIF", "JPEG2000", "PPM")
_FRAME_MARKERS = frozenset(range(0xFFC0, 0xFFD0)) - {0xFFC4, 0xFFC8, 0xFFCC}
_ORIENTATION_TAG = 0x0112
_segment = struct.Struct(">HH").unpack_from
_frame = struct.Struct(">HHB").unpack_from


def read_header(path: str) -> Header:
    """The header of a picture file. JPEG and PNG take a short cut that is many times quicker than Pillow."""
    try:
        descriptor = os.open(path, READ_FLAGS)
        try:
            data = os.read(descriptor, 1024)
            header = jpeg_header(data) or png_header(data)
            if header is None:  # a camera's metadata comes before the size
                data += os.read(descriptor, 1 << 17)
                header = jpeg_header(data) or png_header(data)
        finally:
            os.close(descriptor)
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: unreadable ({getattr(error, 'strerror', error)})") from error
    if header is None:
        with open_image(path, path) as image:
            header = image_header(image)
    if not 0 < header[0] * header[1] <= MAX_PIXELS:
        require_sane_size(header[0], header[1], path)
    return header[:3]


def upright_size(header: Header) -> tuple[int, int]:
    width, height, orientation = header
    return (height, width) if orientation > 4 else (width, height)


def picture_size(path: str | os.PathLike[str]) -> tuple[int, int]:
    """The width and height of the upright picture."""
    return upright_size(read_header(os.fspath(path)))


def require_sane_size(width: int, height: int, name: str) -> None:
    if width * height > MAX_PIXELS:
        raise InputError(f"{name}: {width:,} x {height:,} pixels is over the limit of {MAX_PIXELS:,} pixels")
    if width * height == 0:
        raise InputError(f"{name}: unreadable (it has no pixels)")


def jpeg_header(data: bytes) -> tuple[int, int, int, int] | None:
    """A JPEG's header and its number of channels, or None if `data` is something else or stops too soon."""
    if data[:2] != b"\xff\xd8":
        return None
    position, orientation = 2, 0
    try:
        while True:
            marker, length = _segment(data, position)
            if marker in _FRAME_MARKERS:
                height, width, channels = _frame(data, position + 5)
                return width, height, orientation or 1, channels
            if not 0xFFC0 <= marker < 0xFFFF:
                return None
            if marker == 0xFFE1 and not orientation and data.startswith(b"Exif\0\0", position + 4):
                orientation = _exif_orientation(data[position + 10 : position + 2 + length])
            position += 2 + length
    except struct.error:
        return None


def png_header(data: bytes) -> Header | None:
    """A PNG's header, or None if `data` is something else or stops too soon."""
    if data[:8] != b"\x89PNG\r\n\x1a\n":
        return None
    position, orientation = 8, 1
    try:
        while (chunk := struct.unpack_from(">I4s", data, position))[1] != b"IDAT":
            if chunk[1] == b"eXIf":
                orientation = _exif_orientation(data[position + 8 : position + 8 + chunk[0]])
            position += chunk[0] + 12
        width, height = struct.unpack_from(">II", data, 16)
    except struct.error:
        return None
    return width, height, orientation


def _exif_orientation(exif: bytes) -> int:
    exif = exif.removeprefix(b"Exif\0\0")
    order = "<" if exif[:2] == b"II" else ">"
    try:
        (start,) = struct.unpack_from(order + "I", exif, 4)
        (count,) = struct.unpack_from(order + "H", exif, start)
        for entry in range(start + 2, start + 2 + 12 * count, 12):
            tag, kind = struct.unpack_from(order + "HH", exif, entry)
            if tag == _ORIENTATION_TAG:
                (value,) = struct.unpack_from(order + ("H" if kind == 3 else "I"), exif, entry + 8)
                return value if 1 <= value <= 8 else 1
    except struct.error:
        pass  # broken metadata does not spoil the pixels
    return 1


def open_image(source: str | bytes, name: str) -> "Image.Image":
    """Open, but do not decode, a file or its bytes with Pillow."""
    from PIL import Image

    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            return Image.open(
                source if isinstance(source, str) else io.BytesIO(source), formats=_PILLOW_FORMATS
            )
    except Image.DecompressionBombError as error:
        raise InputError(f"{name}: the picture is over the limit of {MAX_PIXELS:,} pixels") from error
    except Image.UnidentifiedImageError as error:
        raise InputError(f"{name}: unreadable (not a picture in a known format)") from error
    except (OSError, ValueError, RuntimeError) as error:
        raise InputError(f"{name}: unreadable ({error})") from error


def image_header(image: "Image.Image") -> Header:
    if image.format == "TIFF":  # Pillow turns these itself, and reports the upright size
        return *image.size, 1
    return *image.size, _exif_orientation(image.info.get("exif") or b"")
