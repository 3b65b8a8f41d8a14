"""Box coders: between boxes and the numbers that a network regresses."""

import torch
from torch import Tensor


def boxes_from_distances(points: Tensor, distances: Tensor) -> Tensor:
    """Boxes whose left, top, right and bottom sides lie (..., 4) `distances` from (..., 2) `points`."""
    return torch.cat([points, points], dim=-1) + distances * distances.new_tensor([-1, -1, 1, 1])
