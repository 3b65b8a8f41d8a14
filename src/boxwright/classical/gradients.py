"""Histograms of gradient directions over a grid of cells, which HOG and part models both start from."""

import math
from typing import Any

import numpy as np

from boxwright.classical.lanes import (
    WIDTH,
    inlined,
    kernel,
    larger,
    load,
    root,
    smaller,
    spread,
    store,
    where,
)
from boxwright.classical.pyramid import Planes

BINS = 9  # in half a turn


def cell_histograms(planes: Planes, cell: int, rows: int, columns: int, signed: bool) -> np.ndarray:
    """(bins, rows, columns + WIDTH) sums of gradient strength; the spare columns are zero, for the lanes.

    A pixel's gradient is that of its strongest channel, and is shared among the four nearest cells.
    Unsigned, as Dalal and Triggs have it, it is also shared between the two nearest of 9 directions, at
    10, 30, ... degrees. Signed, as in part models, it goes to the nearest of 18, at 0, 20, ... degrees.
    """
    if (missing := WIDTH + 2 - planes.shape[2]) > 0:
        planes = np.pad(planes, ((0, 0), (0, 0), (0, missing)), "edge")
    histograms = np.zeros((2 * BINS if signed else BINS, rows, columns + WIDTH), np.float32)
    _accumulate(planes, cell, columns, signed, histograms)
    return histograms


@inlined
def _half_turns(dx: Any, dy: Any) -> Any:
    """The direction of (dx, dy) from 0 to 2, by a polynomial for the arc tangent that is good to 1e-5."""
    across, down = larger(dx, 0 - dx), larger(dy, 0 - dy)
    slope = smaller(across, down) / (larger(across, down) + 1e-10)
    square = slope * slope
    series = 0.999866 + square * (
        -0.3302995 + square * (0.180141 + square * (-0.085133 + square * 0.0208351))
    )
    angle = slope * series * (1 / math.pi)
    angle = where(across < down, 0.5 - angle, angle)
    angle = where(dx < 0, 1 - angle, angle)
    return where(dy < 0, 2 - angle, angle)


@kernel
def _row_gradients(planes: Planes, y: int, signed: bool, strengths: np.ndarray, bins: np.ndarray) -> None:
    """Each inner pixel's strength, and its direction as a fractional bin."""
    channels, height, width = planes.shape
    for start in range(1, width - 1, WIDTH):
        x = min(start, width - 1 - WIDTH)  # the last lanes overlap the ones before
        energy, dx, dy = spread(-1), spread(0), spread(0)
        for channel in range(channels):
            at = (channel * height + y) * width + x
            across = load(planes, at + 1) - load(planes, at - 1)
            down = load(planes, at + width) - load(planes, at - width)
            own = across * across + down * down
            stronger = energy < own
            energy, dx, dy = (
                where(stronger, own, energy),
                where(stronger, across, dx),
                where(stronger, down, dy),
            )
        position = _half_turns(dx, dy) * BINS
        if signed:
            # Exactly vertical lies between two bins; voc-release5 takes the lower, so round halves down.
            position = position + 0.49999
        else:
            position = position + (BINS - 0.5)
            position = where(
                position < 2 * BINS, where(position < BINS, position, position - BINS), position - 2 * BINS
            )
        store(strengths, x, root(energy))
        store(bins, x, position)


@kernel
def _accumulate(planes: Planes, cell: int, columns: int, signed: bool, histograms: np.ndarray) -> None:
    """Votes go first to a histogram per pixel column, where neighbours never wait for each other's sums."""
    _, height, width = planes.shape
    count, rows, _ = histograms.shape
    slots = 2 * WIDTH if signed else WIDTH  # slot `count` is the first bin again
    used = min(width - 1, columns * cell + cell // 2)
    upper, lower = np.zeros(width * slots, np.float32), np.zeros(width * slots, np.float32)
    strengths, bins = np.zeros(width, np.float32), np.zeros(width, np.float32)
    pooled = np.empty(slots, np.float32)
    for row in range(-1, rows):  # the band of pixels between the centres of cell rows `row` and `row + 1`
        top = row * cell + cell // 2
        for y in range(max(top, 1), min(top + cell, height - 1)):
            _row_gradients(planes, y, signed, strengths, bins)
            down = np.float32((y - top + 0.5) / cell)
            up = np.float32(1) - down
            for x in range(used):
                first = np.int32(bins[x])
                slot, strength = np.uint64(x * slots + first), strengths[x]
                if not signed:
                    share = strength * (bins[x] - np.float32(first))
                    upper[slot + np.uint64(1)] += up * share
                    lower[slot + np.uint64(1)] += down * share
                    strength -= share
                upper[slot] += up * strength
                lower[slot] += down * strength
        for column in range(columns if row >= 0 else 0):
            left, centre = column * cell - cell // 2, np.float32((column + 0.5) * cell - 0.5)
            for part in range(0, slots, WIDTH):
                total = spread(0)
                for x in range(max(left, 0), min(left + 2 * cell, used)):
                    total += load(upper, x * slots + part) * (np.float32(cell) - abs(np.float32(x) - centre))
                store(pooled, part, total * (1 / cell))
            pooled[0] += pooled[count]
            for index in range(count):
                histograms[index, row, column] = pooled[index]
        upper, lower = lower, upper
        lower[:] = 0
