"""The cells of a feature pyramid, laid end to end, as dense detectors predict on them."""

from collections.abc import Sequence

import torch
from torch import Tensor


def flatten_levels(maps: Sequence[Tensor]) -> Tensor:
    """(N, C, H, W) maps to (N, A, C): level by level, row by row."""
    return torch.cat([level.permute(0, 2, 3, 1).flatten(1, 2) for level in maps], dim=1)


def as_rows(level: Tensor, width: int) -> Tensor:
    """One (N, K * width, H, W) map, with K anchors a cell, as (N, H * W * K, width) float32."""
    return level.permute(0, 2, 3, 1).reshape(level.shape[0], -1, width).float()


class Grid:
    """Where each of the A cells of `flatten_levels` lies in the picture.

    `torchvision` follows that library: a cell stands at its top left corner, and the cells of a level that
    does not divide the picture evenly are drawn together to fit it.
    """

    def __init__(self, maps: Sequence[Tensor], strides: Sequence[int], torchvision: bool = False) -> None:
        self.shapes = [(level.shape[2], level.shape[3]) for level in maps]
        self.level_strides = strides
        centres, cell_strides = [], []
        for (rows, columns), stride in zip(self.shapes, strides, strict=True):
            axes = []
            for count, finest in zip((rows, columns), self.shapes[0], strict=True):
                steps = torch.arange(count, device=maps[0].device).float()
                axes.append(steps * (finest * strides[0] // count) if torchvision else (steps + 0.5) * stride)
            points = torch.stack(torch.meshgrid(*axes, indexing="ij")[::-1], dim=-1).view(-1, 2)
            centres.append(points)
            cell_strides.append(torch.full_like(points[:, :1], stride))
        self.level_centres = centres
        self.centres = torch.cat(centres)  # (A, 2) x and y in pixels
        self.strides = torch.cat(cell_strides)  # (A, 1)

    def neighbours(self, cells: Tensor) -> Tensor:
        """The (..., 9) numbers of `cells` and of those around them. Edges wrap, to the next row or level."""
        row_length = (self.shapes[0][1] * self.level_strides[0] / self.strides[:, 0]).round().long()
        across, down = cells.new_tensor([[-1, 0, 1] * 3, [-1] * 3 + [0] * 3 + [1] * 3])
        return (cells[..., None] + across + down * row_length[cells][..., None]) % self.strides.shape[0]

    def cells_around(self, points: Tensor, radius: int) -> tuple[Tensor, Tensor]:
        """For (M, 2) points, the square of cells around each on every level.

        Returns (M, K) cell numbers, and which of them exist. The finest level's square comes first.
        """
        steps = torch.arange(-radius, radius + 1, device=points.device)
        square = torch.cartesian_prod(steps, steps)
        cells, exist, first = [], [], 0
        for (rows, columns), stride in zip(self.shapes, self.level_strides, strict=True):
            x, y = ((points // stride).long()[:, None] + square).unbind(-1)
            exist.append((x >= 0) & (x < columns) & (y >= 0) & (y < rows))
            cells.append(first + y.clamp(0, rows - 1) * columns + x.clamp(0, columns - 1))
            first += rows * columns
        return torch.cat(cells, dim=1), torch.cat(exist, dim=1)


def contains(boxes: Tensor, points: Tensor) -> Tensor:
    return ((points >= boxes[..., :2]) & (points <= boxes[..., 2:])).all(-1)
