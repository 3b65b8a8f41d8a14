"""Haar features: weighted sums of rectangles, each read from four corners of an integral image."""

import itertools

import numpy as np

from boxwright.classical.viola_jones.kernels import SUMS, TILTED

# Cells across and down, and the cells that are set against the rest: edges, lines and the chequer.
PATTERNS = (
    (2, 1, [(1, 0)]),
    (1, 2, [(0, 1)]),
    (3, 1, [(1, 0)]),
    (1, 3, [(0, 1)]),
    (2, 2, [(0, 0), (1, 1)]),
)


def all_features(width: int, height: int) -> tuple[np.ndarray, np.ndarray]:
    """Every pattern at every size and position: (N, 3, 4) rectangles as x, y, w, h, and (N, 3) weights.

    A feature is the whole pattern with weight -1 plus its marked cells, so that a flat patch gives 0.
    """
    rectangles, weights = [], []
    for across, down, marked in PATTERNS:
        for w, h in itertools.product(range(1, width // across + 1), range(1, height // down + 1)):
            shape, weight = np.zeros((3, 4), np.int32), np.zeros(3, np.float32)
            shape[: 1 + len(marked)] = [(0, 0, w * across, h * down)] + [
                (x * w, y * h, w, h) for x, y in marked
            ]
            weight[: 1 + len(marked)] = [-1] + [across * down / len(marked)] * len(marked)
            places = (
                np.indices((width - w * across + 1, height - h * down + 1, 1, 1), np.int32).reshape(4, -1).T
            )
            rectangles.append(shape + places[:, None])
            weights.append(np.tile(weight, (len(places), 1)))
    return np.concatenate(rectangles), np.concatenate(weights)


def corners_of(rectangles: np.ndarray, tilted: np.ndarray | bool = False) -> np.ndarray:
    """(N, 12, 3) table, x and y. A rectangle's sum is its first corner - second - third + fourth.

    A tilted rectangle stands on its point: from (x, y), `w` runs down to the right and `h` down to the left.
    """
    x, y, w, h = rectangles.astype(np.int64).transpose(2, 0, 1)
    sums, turned = np.full_like(x, SUMS), np.full_like(x, TILTED)
    upright = [(sums, x, y), (sums, x + w, y), (sums, x, y + h), (sums, x + w, y + h)]
    leaning = [(turned, x, y), (turned, x - h, y + h), (turned, x + w, y + w), (turned, x + w - h, y + w + h)]
    corners = np.where(np.reshape(tilted, (-1, 1)), leaning, upright)  # (corner, number, N, rectangle)
    return np.ascontiguousarray(corners.transpose(2, 3, 0, 1)).reshape(-1, 12, 3)
