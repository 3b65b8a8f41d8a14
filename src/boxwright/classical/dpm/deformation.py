"""Letting a part move: a distance transform of its scores under a quadratic cost."""

import numpy as np

from boxwright.classical.lanes import WIDTH, kernel, larger, load, spread, store

REACH = 4  # cells that a part may move each way, as in voc-release5
SHIFTS = np.arange(-REACH, REACH + 1)
NOWHERE = -1e30


def penalties(costs: np.ndarray) -> np.ndarray:
    """(..., 2, shifts) costs of each shift in x and in y, from the factors of dx², dx, dy² and dy."""
    return (costs[..., ::2, None] * SHIFTS**2 + costs[..., 1::2, None] * SHIFTS).astype(np.float32)


@kernel
def add_best_placements(
    scores: np.ndarray, penalty: np.ndarray, left: int, top: int, totals: np.ndarray
) -> None:
    """To each `totals[y, x]` add the best of score less penalty around `scores[2y + top, 2x + left]`.

    The cost is a sum of one in x and one in y, so the best over rows is found first, and then over columns.
    """
    length = 2 * totals.shape[1] + left
    columnwise = np.empty(max(length, scores.shape[1]) + 2 * REACH + WIDTH, np.float32)
    inner, best = columnwise[REACH:], np.empty(length + WIDTH, np.float32)
    for y in range(len(totals)):
        columnwise[:] = NOWHERE
        centre = 2 * y + top
        for row in range(max(0, centre - REACH), min(len(scores), centre + REACH + 1)):
            cost = penalty[1, row - centre + REACH]
            for x in range(scores.shape[1]):
                value = scores[row, x] - cost
                inner[x] = value if value > inner[x] else inner[x]
        for x in range(0, length, WIDTH):
            lanes = spread(NOWHERE)
            for shift in range(2 * REACH + 1):
                lanes = larger(lanes, load(columnwise, x + shift) - penalty[0, shift])
            store(best, x, lanes)
        for x in range(totals.shape[1]):
            totals[y, x] += best[2 * x + left]
