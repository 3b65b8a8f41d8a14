"""The plot of AP against latency, with a name at every point."""

import io
import warnings
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter
from PIL import Image

from boxwright.core.boxes import box_iou
from boxwright.core.messages import printable
from boxwright.report.comparison import Row
from boxwright.report.wording import shorten

WIDE, NARROW = (860, 480), (360, 480)  # in points, which the page shows as pixels
INK, SOFT, RULE, ACCENT = "#1b2230", "#5b6577", "#e3e7ee", "#2457d6"  # as in the style sheet
TEXT_SIZE, DOT_RADIUS = 12, 4.5
_GAPS = (8, 16, 28, 42, 60, 82, 110, 145, 190)  # between a point and its name
_TURNS = np.radians(np.arange(0, 360, 15))


def frontier(rows: Sequence[Row]) -> list[Row]:
    """The models that no other beats in both AP and latency, fastest first."""
    best: list[Row] = []
    for row in sorted(rows, key=lambda row: (row.latency_seconds, -row.AP)):
        if not best or row.AP > best[-1].AP:
            best.append(row)
    return best


def draw_tradeoff(rows: Sequence[Row], size: tuple[int, int]) -> Figure:
    width, height = size
    figure = Figure((width / 72, height / 72), dpi=72)
    FigureCanvasAgg(figure)
    axes = figure.add_axes((50 / width, 44 / height, 1 - 58 / width, 1 - 52 / height))
    _set_up_axes(axes, rows)
    leaders = frontier(rows)
    steps = [1000 * row.latency_seconds for row in leaders], [row.AP for row in leaders]
    axes.step(*steps, where="post", color=ACCENT, alpha=0.3, linewidth=1, linestyle="--")
    for row in rows:
        x, colour = 1000 * row.latency_seconds, ACCENT if row in leaders else SOFT
        if row.AP_interval:
            axes.plot([x, x], row.AP_interval, color=colour, alpha=0.22, linewidth=2.5)
        axes.plot(
            x, row.AP, "o", color=colour, markersize=2 * DOT_RADIUS, markeredgecolor="white", clip_on=False
        )
    _add_names(axes, rows, leaders)
    return figure


def _set_up_axes(axes: Axes, rows: Sequence[Row]) -> None:
    times = [1000 * row.latency_seconds for row in rows] or [10]
    top = max((row.AP_interval[1] if row.AP_interval else row.AP for row in rows), default=1)
    axes.set(xscale="log", xlim=(min(times) / 2, max(times) * 2), ylim=(0, max(top * 1.12, 0.05)))
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if max(times) < 30 * min(times) else (1,)))
    axes.xaxis.set_major_formatter("{x:,g}")
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.set_yticks([tick for tick in axes.get_yticks() if tick <= min(1.001, axes.get_ylim()[1])])
    axes.set_xlabel("milliseconds from file to boxes (log scale)", color=SOFT, size=TEXT_SIZE)
    axes.set_ylabel("AP", color=SOFT, size=TEXT_SIZE)
    axes.tick_params(which="both", length=0, pad=6, labelcolor=SOFT, labelsize=TEXT_SIZE)
    axes.grid(color=RULE)
    axes.spines[:].set_visible(False)


def _add_names(axes: Axes, rows: Sequence[Row], leaders: Sequence[Row]) -> None:
    places = np.reshape([(1000 * row.latency_seconds, row.AP) for row in rows], (-1, 2))
    texts = [
        axes.annotate(
            printable(shorten(row.model, 26)),
            tuple(place),
            (0, 0),
            textcoords="offset points",
            ha="center",
            va="center",
            size=TEXT_SIZE,
            color=ACCENT if row in leaders else INK,
            parse_math=False,
        )
        for row, place in zip(rows, places, strict=True)
    ]
    points = axes.transData.transform(places)
    sizes = np.reshape([text.get_window_extent().size for text in texts], (-1, 2)) + 3
    for text, point, box in zip(
        texts, points, place_names(points, sizes, np.array(axes.bbox.extents)), strict=True
    ):
        text.set_position(tuple((box[:2] + box[2:]) / 2 - point))
        nearest = point.clip(box[:2], box[2:])
        if np.hypot(*(nearest - point)) > _GAPS[0] + 1:
            axes.plot(*axes.transData.inverted().transform([point, nearest]).T, color=SOFT, linewidth=0.6)


def place_names(points: np.ndarray, sizes: np.ndarray, area: np.ndarray) -> np.ndarray:
    """A box of each size in `area`, as near its point as it can be without covering a point or a name.

    Names take turns to move to their best place, given where all the others are.
    """
    directions = np.tile(np.stack([np.cos(_TURNS), np.sin(_TURNS)], axis=1), (len(_GAPS), 1))
    gaps = np.repeat(_GAPS, len(_TURNS))
    dots = np.hstack([points - DOT_RADIUS, points + DOT_RADIUS])
    boxes, along = dots.copy(), np.linspace(0.15, 1, 12)[:, None, None]
    crowding = (np.linalg.norm(points[:, None] - points, axis=2) < 50).sum(axis=1)
    for index in np.tile(np.argsort(-crowding, kind="stable"), 3):
        point, half, others = points[index], sizes[index] / 2, np.arange(len(points)) != index
        centres = point + gaps[:, None] * directions + half * (2 * directions).clip(-1, 1)
        options = np.hstack([centres - half, centres + half])
        covers = (box_iou(options, np.vstack([dots, boxes[others]])) > 0).sum(axis=1)
        outside = (options[:, :2] < area[:2]).any(axis=1) | (options[:, 2:] > area[2:]).any(axis=1)
        own_lines = point + along * (point.clip(options[:, :2], options[:, 2:]) - point)
        other_lines = (points + along * (points.clip(boxes[:, :2], boxes[:, 2:]) - points))[:, others]
        crossings = _within(own_lines, boxes[others]).any(axis=0).sum(axis=1)
        crossings += _within(other_lines, options).any(axis=0).sum(axis=0)
        # Close to another point, and with no line to its own, a name would be read as that one's.
        near = _within(points[others], options + np.array([-1, -1, 1, 1]) * (_GAPS[0] + 2)).sum(axis=0)
        cost = gaps + 3 * np.abs(directions[:, 1]) + 20 * near + 60 * crossings + 1000 * (covers + outside)
        boxes[index] = options[cost.argmin()]
    return boxes


def _within(points: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """(..., boxes): whether each point lies inside each box."""
    inside = (points[..., None, :] > boxes[:, :2]) & (points[..., None, :] < boxes[:, 2:])
    return inside[..., 0] & inside[..., 1]


def small_png(rows: Sequence[Row], size: tuple[int, int] = WIDE, scale: float = 1.5) -> bytes:
    full, small = io.BytesIO(), io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the table has the name in any script
        draw_tradeoff(rows, size).savefig(full, format="png", dpi=72 * scale)
    Image.open(full).convert("RGB").quantize(128, Image.Quantize.MAXCOVERAGE).save(small, "PNG")
    return small.getvalue()
