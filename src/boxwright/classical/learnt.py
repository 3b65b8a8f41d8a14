"""A picture of what a classical detector has learnt."""

import io
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import cv2
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from boxwright.classical.dpm.detector import Component
from boxwright.classical.gradients import BINS
from boxwright.classical.hog.detector import LinearWindow
from boxwright.classical.sliding import SlidingDetector
from boxwright.classical.template.detector import Template
from boxwright.classical.viola_jones.cascade import Cascade

MOST_PANELS, COLUMNS = 24, 6
GLYPH = 20  # pixels for one cell

Panel = tuple[str, np.ndarray | Callable[[Axes], object]]  # a title, and a picture or what draws a chart


def draw_learnt(detector: SlidingDetector) -> bytes:
    """A PNG with a few panels for each of the first models."""
    every = (
        (f"{detector.names[model.window.label][:22]}\n{title}", content)
        for model in detector.models
        for title, content in _PANELS[type(model)](model)
    )
    panels = list(itertools.islice(every, MOST_PANELS))
    columns, rows = min(COLUMNS, len(panels)), -(-len(panels) // COLUMNS)
    figure = Figure(figsize=(2.2 * columns, 2.7 * rows), layout="constrained")
    for number, (title, content) in enumerate(panels, 1):
        axes = figure.add_subplot(rows, columns, number)
        axes.set_title(title, fontsize=9, parse_math=False)
        if callable(content):
            content(axes)
        else:
            axes.imshow(content, cmap="gray")
            axes.set_axis_off()
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=100)
    return png.getvalue()


def _template(model: Template) -> Iterator[Panel]:
    yield "template", model.pattern.transpose(1, 2, 0)


def _cascade(model: Cascade) -> Iterator[Panel]:
    for node in range(min(COLUMNS - 1, len(model.splits))):
        values = np.zeros((model.window.height, model.window.width))
        for (x, y, width, height), weight in zip(model.rectangles[node], model.weights[node], strict=True):
            values[y : y + height, x : x + width] += weight
        # White is where an object is lighter than background tends to be.
        shades = 0.5 + 0.5 * np.sign(values * (model.votes[node, 1] - model.votes[node, 0]))
        yield f"Haar feature {node + 1}", np.dstack([shades] * 3)

    def rejections(axes: Axes) -> None:
        reaching = np.cumprod([1, *model.pass_rates[:-1]])
        axes.bar(np.arange(1, len(reaching) + 1), reaching * (1 - model.pass_rates), log=True)
        axes.set_xlabel("stage", fontsize=8)
        axes.locator_params(axis="x", integer=True)
        axes.tick_params(which="both", labelsize=8)

    yield "share of windows rejected", rejections


def _glyphs(weights: np.ndarray, first_bin: float = 0, size: int = GLYPH) -> np.ndarray:
    """Each cell of (9, rows, columns) weights as strokes along the edges that it favours."""
    strokes = np.zeros((BINS, size, size), np.uint8)
    for index, stroke in enumerate(strokes):
        angle = np.pi * (index + first_bin) / BINS  # of the gradient, which is across the edge
        arm = np.array([-np.sin(angle), np.cos(angle)]) * (size / 2 - 1)
        start, end = (np.round(16 * ((size - 1) / 2 + sign * arm)).astype(int).tolist() for sign in (-1, 1))
        cv2.line(stroke, start, end, 255, 1, cv2.LINE_AA, shift=4)
    strength = weights.clip(0) / max(weights.max(), 1e-9)
    cells = (strength[:, :, None, :, None] * strokes[:, None, :, None, :]).max(axis=0)
    return cells.reshape(size * weights.shape[1], -1)


def _hog(model: LinearWindow) -> Iterator[Panel]:
    _, rows, columns = model.weights.shape
    cells = np.zeros((BINS, rows + 1, columns + 1))
    for corner, weights in enumerate(np.split(model.weights, 4)):
        cells[:, corner // 2 :, corner % 2 :][:, :rows, :columns] += weights
    yield "mean gradient", model.mean_gradient
    yield "weights for", _glyphs(cells, 0.5)
    yield "weights against", _glyphs(-cells, 0.5)


def _unsigned(weights: np.ndarray) -> np.ndarray:
    return sum(np.split(weights[: 3 * BINS], 3), np.zeros(1))


def _component(model: Component) -> Iterator[Panel]:
    root = _glyphs(_unsigned(model.root), size=2 * GLYPH)
    yield "root", root
    if len(model.parts):
        canvas = np.zeros_like(root)
        for part, (x, y) in zip(model.parts, (model.anchors * GLYPH).tolist(), strict=True):
            glyphs = _glyphs(_unsigned(part))
            glyphs[[0, 1, -2, -1]] = glyphs[:, [0, 1, -2, -1]] = 255
            canvas[y : y + len(glyphs), x : x + glyphs.shape[1]] = glyphs
        yield "parts, at rest", canvas


_PANELS: dict[type, Callable[[Any], Iterator[Panel]]] = {
    Template: _template,
    Cascade: _cascade,
    LinearWindow: _hog,
    Component: _component,
}
