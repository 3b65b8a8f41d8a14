"""Pictures with boxes on them, embedded in the page within a fixed budget of bytes."""

import base64
import io
from dataclasses import dataclass
from pathlib import PurePath

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image
from rich.cells import cell_len

from boxwright.core.errors import InputError
from boxwright.datasets.dataset import Split
from boxwright.media.pictures import read_picture

MOST_FIGURES = 36
MOST_BOXES = 200  # in one figure
MOST_CHOICES = 500  # in the filter by class
LONGER_SIDE = 640
MOST_JPEG_BYTES = 110_000  # for one figure; with the limits above, a gallery stays under 8 MB
_LETTER_WIDTH, _LINE_HEIGHT = 12, 19  # of the text on a figure


@dataclass(frozen=True)
class Mark:
    """A box to draw."""

    box: ArrayLike
    kind: str  # its CSS class, and what the filter by kind looks for
    labels: tuple[int, ...]  # the classes whose filter shows it
    text: str = ""


@dataclass(frozen=True)
class Shape:
    """A mark in its figure's coordinates."""

    mark: Mark
    rect: list[float]  # x, y, width and height
    text_at: tuple[int, int]
    is_covered: bool  # its text would overlap a more important one, so it waits for the enlarged view


@dataclass(frozen=True)
class Figure:
    name: str
    caption: str
    width: float
    height: float
    jpeg: str | None  # base64; None if the picture is absent or unreadable
    shapes: list[Shape]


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
    shapes = _lay_out(marks, boxes.round(1).tolist(), width)[::-1]  # the most important is drawn last
    return Figure(PurePath(path).name, caption, width, height, _thumbnail(path), shapes)


def labels_shown(figures: list[Figure]) -> list[int]:
    """The classes that the gallery's filter offers."""
    marks = (shape.mark for figure in figures for shape in figure.shapes if shape.mark.text)
    return sorted({label for mark in marks for label in mark.labels})[:MOST_CHOICES]


def _lay_out(marks: list[Mark], rects: list[list[float]], figure_width: float) -> list[Shape]:
    """Put each text above its box, or inside it at the top edge, and within the figure."""
    shapes: list[Shape] = []
    placed: list[tuple[int, int, int]] = []
    for mark, rect in zip(marks, rects, strict=True):
        length = _LETTER_WIDTH * cell_len(mark.text)
        x = round(max(min(rect[0], figure_width - length), 0)) + 2
        y = round(rect[1] - 5 if rect[1] > _LINE_HEIGHT else rect[1] + _LINE_HEIGHT - 2)
        is_covered = any(
            left < x + length and x < right and abs(y - at) < _LINE_HEIGHT for left, right, at in placed
        )
        if mark.text and not is_covered:
            placed.append((x, x + length, y))
        shapes.append(Shape(mark, rect, (x, y), is_covered))
    return shapes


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
