"""The geometry of line charts, which a template draws as inline SVG."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

WIDTH, HEIGHT = 460, 280
LEFT, RIGHT, TOP, BOTTOM = 46, 446, 12, 236  # the edges of the plotting area
MOST_POINTS = 300
COLOURS = 8  # the style sheet has series-0 to series-7


@dataclass(frozen=True)
class Line:
    name: str
    x: ArrayLike
    y: ArrayLike  # None or NaN where there is no value
    style: str = "series-0"  # its CSS class


class Chart:
    """Lines on axes that start at 0. An axis with no stated end reaches the next round number."""

    width, height, left, right, top, bottom = WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM

    def __init__(
        self,
        title: str,
        x_label: str,
        lines: Sequence[Line],
        x_end: float | None = None,
        y_end: float | None = None,
        marker: float | None = None,
    ) -> None:
        self.title, self.x_label = title, x_label
        points = [_finite_points(line) for line in lines]
        highest = np.concatenate(points).max(axis=0, initial=0)
        x_ticks, y_ticks = _ticks(x_end or highest[0] or 1), _ticks(y_end or highest[1] or 1)
        scale = np.array([(RIGHT - LEFT) / x_ticks[-1], (TOP - BOTTOM) / y_ticks[-1]])
        self.x_ticks = [(f"{tick:g}", round(LEFT + tick * scale[0], 1)) for tick in x_ticks]
        self.y_ticks = [(f"{tick:g}", round(BOTTOM + tick * scale[1], 1)) for tick in y_ticks]
        self.marker = None if marker is None else round(LEFT + marker * scale[0], 1)
        self.lines = [
            (line, (own * scale + [LEFT, BOTTOM]).round(1).tolist())
            for line, own in zip(lines, points, strict=True)
        ]


def _finite_points(line: Line) -> np.ndarray:
    points = np.stack([np.asarray(line.x, float), np.asarray(line.y, float)], axis=1)
    points = points[np.isfinite(points).all(axis=1)]
    return points[np.linspace(0, len(points) - 1, min(len(points), MOST_POINTS)).round().astype(int)]


def _ticks(end: float) -> list[float]:
    """At most seven round numbers from 0 to `end` or just past it."""
    power = 10 ** math.floor(math.log10(end / 6))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor * 6 >= end)
    return [step * index for index in range(math.ceil(end / step - 1e-9) + 1)]
