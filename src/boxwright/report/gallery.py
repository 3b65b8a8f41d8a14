"""Pictures with boxes on them, embedded in the page within a fixed budget of bytes."""

import base64
import io
from dataclasses import dataclass, field
from pathlib import PurePath

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from boxwright.core.errors import InputError
from boxwright.datasets.dataset import Split
from boxwright.media.pictures import read_picture

MOST_FIGURES = 36
MOST_BOXES = 200  # in one figure
LONGER_SIDE = 640
MOST_JPEG_BYTES = 110_000  # for one figure; with the limits above, a gallery stays under 8 MB


@dataclass(frozen=True)
class Mark:
    """A box to draw."""

    box: ArrayLike
    kind: str  # its CSS class, and what the filter by kind looks for
    labels: tuple[int, ...]  # the classes whose filter shows it
    text: str = ""


@dataclass
class Figure:
    name: str
    caption: str
    width: float
    height: float
    jpeg: str | None  # base64; None if the picture is absent or unreadable
    marks: list[tuple[Mark, list[float]]] = field(default_factory=list)  # with x, y, width and height


def make_figure(split: Split, picture: int, marks: list[Mark], caption: str) -> Figure:
    """Marks come most important first. Coordinates are scaled so that text is alike in every figure."""
    marks = marks[:MOST_BOXES]
    boxes = np.array([mark.box for mark in marks], float).reshape(-1, 4)
    size = split.sizes[picture].astype(float)
    if size.min() <= 0:  # labels without pictures need not state a size
        size = boxes[:, 2:].max(axis=0, initial=1) * 1.05
    scale = LONGER_SIDE / size.max()
    boxes = boxes.clip(0, np.tile(size, 2)) * scale
    boxes[:, 2:] = (boxes[:, 2:] - boxes[:, :2]).clip(1)
    width, height = (size * scale).round(1).tolist()
    path = split.paths[picture]
    drawn = list(zip(marks, boxes.round(1).tolist(), strict=True))[::-1]  # the most important on top
    return Figure(PurePath(path).name, caption, width, height, _thumbnail(path), drawn)


def _thumbnail(path: str) -> str | None:
    try:
        image = Image.fromarray(read_picture(path, at_least=LONGER_SIDE).pixels)
    except InputError:
        return None
    side = LONGER_SIDE
    while True:
        image.thumbnail((side, side), Image.Resampling.BILINEAR)
        jpeg = io.BytesIO()
        image.save(jpeg, "JPEG", quality=75)
        if jpeg.tell() <= MOST_JPEG_BYTES:
            return base64.b64encode(jpeg.getvalue()).decode()
        side = side * 3 // 4
