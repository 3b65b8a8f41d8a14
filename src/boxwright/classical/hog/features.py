"""HOG descriptors: overlapping blocks of 2x2 cells, each normalised on its own."""

import numpy as np

from boxwright.classical.gradients import BINS, cell_histograms
from boxwright.classical.lanes import WIDTH, kernel, load, root, smaller, spread, store, store_first
from boxwright.classical.pyramid import Planes

CELL = 8
CHANNELS = 4 * BINS
CLIP = 0.2


def hog_features(planes: Planes, noise: float) -> np.ndarray:
    """(36, rows - 1, columns - 1) blocks: the 9 bins of the upper left cell, the upper right, and so on.

    A block whose length is under about a tenth of `noise` is not blown up to full strength.
    """
    rows, columns = max(1, planes.shape[1] // CELL), max(1, planes.shape[2] // CELL)
    blocks = np.empty((CHANNELS, rows - 1, columns - 1), np.float32)
    _normalise(cell_histograms(planes, CELL, rows, columns, signed=False), float(noise), blocks)
    return blocks


@kernel
def _normalise(histograms: np.ndarray, noise: float, blocks: np.ndarray) -> None:
    """L2-Hys: scale to unit length, clip the large values, and scale again."""
    _, rows, columns = blocks.shape
    _, cell_rows, pitch = histograms.shape
    flat, block = blocks.reshape(-1), np.empty((CHANNELS, WIDTH), np.float32)
    for y in range(rows):
        for x in range(0, columns, WIDTH):
            energy = spread(noise**2)
            for cell in range(4):
                for index in range(BINS):
                    value = load(histograms, (index * cell_rows + y + cell // 2) * pitch + x + cell % 2)
                    store(block, (cell * BINS + index) * WIDTH, value)
                    energy += value * value
            scale, energy = 1 / root(energy), spread(0.01)
            for channel in range(CHANNELS):
                value = smaller(load(block, channel * WIDTH) * scale, CLIP)
                store(block, channel * WIDTH, value)
                energy += value * value
            scale = 1 / root(energy)
            for channel in range(CHANNELS):
                value = load(block, channel * WIDTH) * scale
                store_first(flat, (channel * rows + y) * columns + x, value, columns - x)
