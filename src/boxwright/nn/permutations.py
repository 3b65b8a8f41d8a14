"""The assignment problem for thousands of small tables at once, solved exactly by trying every order.

Four rows have only 24 orders, so one matrix product prices them all. That needs no call per table, as the
Hungarian method would, and it exports.
"""

from itertools import permutations

import torch
from torch import Tensor


def cheapest_matching(costs: Tensor, size: int) -> Tensor:
    """For (..., size, size) costs: a mask with one true per row and column, whose costs add up to least."""
    orders = [
        [column == chosen for chosen in order for column in range(size)]
        for order in permutations(range(size))
    ]
    masks = torch.tensor(orders, dtype=costs.dtype, device=costs.device)
    with torch.autocast(costs.device.type, enabled=False):
        totals = costs.flatten(-2) @ masks.T
    return masks[totals.argmin(-1)].view_as(costs) > 0
