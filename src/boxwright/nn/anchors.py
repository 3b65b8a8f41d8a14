"""Anchors: boxes of fixed shapes at every cell, which a detector classifies and then adjusts."""

import math
from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor, nn

from boxwright.nn.coders import boxes_around
from boxwright.nn.grid import Grid

Choice = Literal["fixed", "fitted"]
Shapes = list[tuple[float, float]]  # widths and heights

RATIOS = (0.5, 1.0, 2.0)  # height over width
SINGLE_LEVEL_SIDES = (32, 80, 200)


def anchor_shapes(sides: Sequence[float], ratios: Sequence[float] = RATIOS) -> Shapes:
    """Each ratio at each of the areas `sides` squared, in even numbers of pixels."""
    return [
        (2 * round(side / math.sqrt(ratio) / 2), 2 * round(side * math.sqrt(ratio) / 2))
        for ratio in ratios
        for side in sides
    ]


class Anchors(nn.Module):
    """The same number of shapes on each level. They are stored with the weights, as they may be fitted.

    A single level must cover all sizes, so it gets three sizes by three ratios, whatever was asked for.
    """

    shapes: Tensor  # (levels, K, 2)

    def __init__(self, levels: Sequence[Shapes], choice: Choice = "fixed") -> None:
        super().__init__()
        levels = levels if len(levels) > 1 else [anchor_shapes(SINGLE_LEVEL_SIDES)]
        self.per_cell, self.choice = len(levels[0]), choice
        self.register_buffer("shapes", torch.tensor(levels, dtype=torch.float32))

    def forward(self, grid: Grid) -> list[Tensor]:
        """Each level's (cells * K, 4) boxes, in the order of `as_rows`."""
        return [
            boxes_around(centres[:, None], self.shapes[level]).reshape(-1, 4)
            for level, centres in enumerate(grid.level_centres)
        ]

    def fit(self, sizes: Tensor) -> None:
        """Replace the shapes by k-means centres of the objects' (M, 2) `sizes` (Redmon and Farhadi, 2017).

        Levels may share their heads, so each object is measured against the level nearest to its size, and
        all levels get the same shapes, each at its own scale.
        """
        from sklearn.cluster import KMeans

        logs, scales = sizes.clamp(min=1).log(), self.shapes.log().mean(dim=(1, 2))
        nearest = (logs.mean(1, keepdim=True) - scales).abs().argmin(1)
        relative = logs - scales[nearest, None]
        if len(relative.unique(dim=0)) >= self.per_cell:
            centres = KMeans(self.per_cell, random_state=0).fit(relative.numpy()).cluster_centers_
            self.shapes.copy_((torch.from_numpy(centres) + scales[:, None, None]).exp())
