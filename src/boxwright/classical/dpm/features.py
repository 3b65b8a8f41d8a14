"""The 32 features of a cell: 18 signed directions, 9 unsigned, 4 of texture, and one for 'outside'."""

from functools import cached_property
from typing import Any

import numpy as np

from boxwright.classical.gradients import BINS, cell_histograms
from boxwright.classical.lanes import WIDTH, inlined, kernel, load, root, smaller, spread, store_first
from boxwright.classical.pyramid import Planes, View

CELL = 8
CHANNELS = 32
TEXTURE, OUTSIDE = 3 * BINS, 31
CLIP = 0.2
# The channel that each channel becomes in a mirror.
MIRRORED = np.array(
    [(BINS - signed) % (2 * BINS) for signed in range(2 * BINS)]
    + [2 * BINS + -unsigned % BINS for unsigned in range(BINS)]
    + [TEXTURE + 2, TEXTURE + 3, TEXTURE, TEXTURE + 1, OUTSIDE]
)


class TwoResolutions:
    """Features for roots, and at twice the resolution for parts: cell `i` covers `2i` and `2i + 1`."""

    def __init__(self, view: View, border: int, first_octave: bool) -> None:
        self.view, self.border, self.first_octave = view, border, first_octave
        self._planes = view.planes()
        self._cells = [max(1, round(length / CELL)) for length in self._planes.shape[1:]]
        self.roots = cell_features(self._planes, CELL, *self._cells, border=border)

    @cached_property
    def parts(self) -> np.ndarray:
        # Where the picture has no more detail to give, smaller cells do as well as more pixels.
        planes, cell = (self.view.planes(2), CELL) if self.view.scale <= 0.5001 else (self._planes, CELL // 2)
        return cell_features(planes, cell, 2 * self._cells[0], 2 * self._cells[1], border=2 * self.border)


def cell_features(planes: Planes, cell: int, rows: int, columns: int, *, border: int = 0) -> np.ndarray:
    """(32, rows + 2 border, columns + 2 border). The outermost cells lack neighbours, so are outside."""
    features = np.zeros((CHANNELS, rows + 2 * border, columns + 2 * border), np.float32)
    features[OUTSIDE] = 1
    features[OUTSIDE, border + 1 : border + rows - 1, border + 1 : border + columns - 1] = 0
    _normalise(cell_histograms(planes, cell, rows, columns, signed=True), border, features)
    return features


@inlined
def _block_scale(energy: np.ndarray, at: int, pitch: int) -> Any:
    total = load(energy, at) + load(energy, at + 1) + load(energy, at + pitch) + load(energy, at + pitch + 1)
    return 1 / root(total + 1e-4)


@kernel
def _normalise(histograms: np.ndarray, border: int, features: np.ndarray) -> None:
    """A cell is normalised by each of the four blocks it lies in; features are sums over blocks or bins."""
    _, rows, pitch = histograms.shape
    columns, flat = pitch - WIDTH, features.reshape(-1)
    _, height, width = features.shape
    cells, energy = histograms.reshape(2 * BINS, -1), np.zeros(rows * pitch, np.float32)
    for index in range(BINS):
        for at in range(len(energy)):
            energy[at] += (cells[index, at] + cells[index + BINS, at]) ** 2

    for y in range(1, rows - 1):
        for x in range(1, columns - 1, WIDTH):
            at, target, count = y * pitch + x, (y + border) * width + x + border, columns - 1 - x
            a, b = _block_scale(energy, at, pitch), _block_scale(energy, at - pitch, pitch)
            c, d = _block_scale(energy, at - 1, pitch), _block_scale(energy, at - pitch - 1, pitch)
            sum_a = sum_b = sum_c = sum_d = spread(0)
            for index in range(3 * BINS):
                if index < 2 * BINS:
                    value = load(cells, index * rows * pitch + at)
                else:
                    first = (index - 2 * BINS) * rows * pitch + at
                    value = load(cells, first) + load(cells, first + BINS * rows * pitch)
                by_a, by_b = smaller(value * a, CLIP), smaller(value * b, CLIP)
                by_c, by_d = smaller(value * c, CLIP), smaller(value * d, CLIP)
                store_first(flat, index * height * width + target, (by_a + by_b + by_c + by_d) * 0.5, count)
                if index < 2 * BINS:
                    sum_a, sum_b, sum_c, sum_d = sum_a + by_a, sum_b + by_b, sum_c + by_c, sum_d + by_d
            for index, total in enumerate((sum_a, sum_b, sum_c, sum_d)):
                store_first(flat, (TEXTURE + index) * height * width + target, total * 18**-0.5, count)
