"""The sliding windows of edge boxes: neighbours in position, scale and shape all overlap by the same IoU."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

NEIGHBOUR_IOU = 0.65  # the paper's alpha
MIN_AREA = 300
MAX_ASPECT = 3

STRIDE = (1 - NEIGHBOUR_IOU) / (1 + NEIGHBOUR_IOU)  # as a share of the window's side
_SCALE_STEP = NEIGHBOUR_IOU**-0.5
_STRETCH = (1 + NEIGHBOUR_IOU) / (2 * NEIGHBOUR_IOU)  # one side grows by this, and the other shrinks
_MOST_STRETCHES = int(math.log(MAX_ASPECT, _STRETCH**2))
_STRETCHES = [_STRETCH**power for power in range(-_MOST_STRETCHES, _MOST_STRETCHES + 1)]


def window_sides(width: int, height: int) -> Iterator[float]:
    """The side of the square window at each scale."""
    side = MIN_AREA**0.5
    while side < max(width, height) * _SCALE_STEP:
        yield side
        side *= _SCALE_STEP


def windows(width: int, height: int, side: float) -> NDArray[np.int32]:
    """(N, 4): the windows of every shape at one scale, cut to the picture."""
    grids = []
    for stretch in _STRETCHES:
        left, right = _spans(width, int(side * stretch))
        top, bottom = _spans(height, int(side / stretch))
        grid = np.empty((len(top), len(left), 4), np.int32)
        grid[..., 0], grid[..., 1], grid[..., 2], grid[..., 3] = left, top[:, None], right, bottom[:, None]
        grids.append(grid.reshape(-1, 4))
    return np.concatenate(grids)


def count_windows(width: int, height: int) -> int:
    return sum(len(windows(width, height, side)) for side in window_sides(width, height))


def _spans(extent: int, length: int) -> tuple[np.ndarray, np.ndarray]:
    stride = max(2, int(length * STRIDE))
    starts = np.arange(0, extent - length + stride, stride)
    return starts, np.minimum(starts + length, extent)
