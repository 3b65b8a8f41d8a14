"""Which objects a box can touch, so that a crowded picture does not cost every box against every object.

Objects are ordered by their left edges. Those that a box can touch are then one stretch: from the first that
reaches as far as the box's left edge, to the last that starts before its right edge.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from boxwright.core.compiling import njit


def left_to_right(
    boxes: NDArray[np.float64], groups: NDArray[np.int64]
) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
    """The rows by group and then left edge, and at each the farthest right edge of its group so far."""
    places = np.empty(len(boxes), np.int64)
    places[np.argsort(boxes[:, 0])] = np.arange(len(boxes))
    order = np.argsort(groups * len(boxes) + places)  # several times as fast as `lexsort`
    reach = boxes[order, 2].astype(np.float64)
    _carry_maximum(reach, groups[order])
    return order, reach


@njit(cache=True, nogil=True)
def _carry_maximum(values: Any, groups: Any) -> None:
    for index in range(1, len(values)):
        if groups[index] == groups[index - 1]:
            values[index] = max(values[index], values[index - 1])


@njit(cache=True, nogil=True)
def first_reaching(reach: Any, first: int, last: int, edge: float) -> int:
    """Where `reach[first:last]` gets to `edge`. Numba's `searchsorted` would take longer to compile."""
    while first < last:
        middle = (first + last) // 2
        if reach[middle] < edge:
            first = middle + 1
        else:
            last = middle
    return first
