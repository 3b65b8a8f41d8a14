"""Corner pooling (Law and Deng, 2018): a cell learns what lies along its row and its column.

A box's corner is usually not on the object. To tell that it is a top left one, look right for the object's
top edge and down for its left edge: take the maximum of all features in each of those directions.
"""

import torch
from torch import Tensor, nn

from boxwright.core.card import MAX_SIZE
from boxwright.nn.layers import conv_block

ROWS, COLUMNS = 2, 3  # axes of a feature map
_MOST_CELLS = MAX_SIZE // 2  # along a side, at the finest stride that a backbone has


def running_maximum(features: Tensor, axis: int, onwards: bool) -> Tensor:
    """For each cell, the maximum of itself and all after it along `axis`, or else all before it."""
    if torch.jit.is_tracing():
        return _by_doubling(features, axis, onwards)
    return features.flip(axis).cummax(axis)[0].flip(axis) if onwards else features.cummax(axis)[0]


def _by_doubling(features: Tensor, axis: int, onwards: bool) -> Tensor:
    """ONNX has no running maximum. Here each round doubles the stretch that a cell has seen."""
    features = features.transpose(0, axis)  # so that a step moves whole runs of memory
    positions = torch.arange(features.shape[0], device=features.device)
    for doubling in range((_MOST_CELLS - 1).bit_length()):
        reach = 2**doubling
        others = (positions + reach).minimum(positions[-1]) if onwards else (positions - reach).clamp(min=0)
        features = torch.maximum(features, features.index_select(0, others))
    return features.transpose(0, axis)


class CornerPooling(nn.Module):
    """A residual block around the sum of two running maxima."""

    def __init__(self, width: int, top_left: bool) -> None:
        super().__init__()
        self.top_left = top_left
        half = (width + 1) // 2
        self.edges = conv_block(width, 2 * half)
        self.mix = conv_block(half, width, relu=False)
        self.skip = conv_block(width, width, 1, relu=False)

    def forward(self, features: Tensor) -> Tensor:
        upright, level = self.edges(features).chunk(2, dim=1)
        down = running_maximum(upright, ROWS, self.top_left)
        across = running_maximum(level, COLUMNS, self.top_left)
        return torch.relu(self.mix(down + across) + self.skip(features))
