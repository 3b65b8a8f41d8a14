"""Sliding a linear filter over a map of features."""

import numpy as np

from boxwright.classical.lanes import WIDTH, kernel, load, spread, store

BLOCK = 4 * WIDTH  # four running sums keep the multipliers busy


def correlate(features: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The dot product of (channels, h, w) weights with each window of (channels, H, W) features."""
    channels, height, width = features.shape
    rows, columns = height - weights.shape[1] + 1, width - weights.shape[2] + 1
    if rows < 1 or columns < 1:
        return np.empty((0, 0), np.float32)
    # Rows are run together, so that narrow levels fill the lanes too; the windows that wrap are dropped.
    count = (rows - 1) * width + columns
    if count < BLOCK:
        extra = np.zeros((channels, -(-BLOCK // width), width), np.float32)
        return correlate(np.concatenate([features, extra], axis=1), weights)[:rows]
    scores = np.empty((rows, width), np.float32)
    _correlate(features, weights, count, scores)
    return scores[:, :columns]


def cut_windows(features: np.ndarray, cells: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The features under a filter of `shape` at each (x, y) of `cells`, a row for each."""
    windows = np.lib.stride_tricks.sliding_window_view(features, shape)[0]
    return windows[cells[:, 1], cells[:, 0]].reshape(len(cells), -1)


@kernel
def _correlate(features: np.ndarray, weights: np.ndarray, count: int, scores: np.ndarray) -> None:
    channels, height, width = features.shape
    for start in range(0, count, BLOCK):
        first = min(start, count - BLOCK)  # the last block overlaps the one before
        a = b = c = d = spread(0)
        for channel in range(channels):
            for y in range(weights.shape[1]):
                at = (channel * height + y) * width + first
                for x in range(weights.shape[2]):
                    weight = spread(weights[channel, y, x])
                    a += load(features, at + x) * weight
                    b += load(features, at + x + WIDTH) * weight
                    c += load(features, at + x + 2 * WIDTH) * weight
                    d += load(features, at + x + 3 * WIDTH) * weight
        store(scores, first, a)
        store(scores, first + WIDTH, b)
        store(scores, first + 2 * WIDTH, c)
        store(scores, first + 3 * WIDTH, d)
