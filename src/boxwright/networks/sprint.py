"""Sprint, the default detector: dense and anchor-free, shaped by what a CPU does fast.

Every cell of a three-level pyramid predicts class scores and its distances to the four sides of a box.
Neck and head are narrow dense 3x3 convolutions with ReLU, which run close to a CPU's peak arithmetic rate
where depthwise ones wait on memory. A score is trained to be the box's IoU, so NMS keeps the tightest box.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from boxwright.core.boxes import overlap
from boxwright.nn.assigners import assign_task_aligned
from boxwright.nn.backbone import Backbone
from boxwright.nn.coders import Distribution, boxes_from_distances, distances_from_boxes
from boxwright.nn.grid import Grid, flatten_levels
from boxwright.nn.necks import PathAggregation, conv_block
from boxwright.nn.network import Network, Targets

# In cells, and closer together where boxes are small. Below zero, a tiny box lies beside its cell's centre.
DISTANCES = (-0.5, 0, 0.5, 1, 1.5, 2, 3, 4, 5.5, 7.5, 11, 20)
BOX_WEIGHT = 5.0
PRIOR = 0.005  # the starting score: low, because nearly every cell is background


class Sprint(Network):
    def __init__(
        self,
        classes: int,
        pretrained: bool,
        backbone: str = "mobilenetv4_conv_small.e2400_r224_in1k",
        strides: Sequence[int] = (8, 16, 32),
        width: int = 64,
    ) -> None:
        super().__init__()
        self.settings = {"backbone": backbone, "strides": list(strides), "width": width}
        self.backbone = Backbone(backbone, strides, pretrained)
        self.backbone.freeze_stem()
        self.neck = PathAggregation(self.backbone.channels, width)
        self.towers = nn.ModuleList(conv_block(width, width) for _ in strides)
        # The levels share their last layers, so that a class seen at one size is known at all.
        self.classify = nn.Conv2d(width, classes, 1)
        self.regress = nn.Conv2d(width, 4 * len(DISTANCES), 1)
        self.distance = Distribution(DISTANCES)
        for layer, bias in ((self.classify, math.log(PRIOR)), (self.regress, 0.0)):
            nn.init.normal_(layer.weight, std=0.01)
            nn.init.constant_(layer.bias, bias)  # type: ignore[arg-type]

    def predict(self, pictures: Tensor) -> tuple[Grid, Tensor, Tensor]:
        """The grid of A cells, the logits of their four distances (N, A, 4, K) and classes (N, A, C)."""
        levels = self.neck(self.backbone(pictures))
        levels = [tower(level) for tower, level in zip(self.towers, levels, strict=True)]
        sides = flatten_levels([self.regress(level) for level in levels])
        logits = flatten_levels([self.classify(level) for level in levels]).float()
        return Grid(levels, self.backbone.strides), sides.view(*sides.shape[:2], 4, -1), logits

    def decode(self, sides: Tensor, centres: Tensor, strides: Tensor) -> Tensor:
        return boxes_from_distances(centres, self.distance(sides) * strides)

    def forward(self, pictures: Tensor) -> tuple[Tensor, Tensor]:
        grid, sides, logits = self.predict(pictures)
        return self.decode(sides, grid.centres, grid.strides), logits.sigmoid()

    def loss(self, pictures: Tensor, targets: Targets) -> Tensor:
        grid, sides, logits = self.predict(pictures)
        objects, regions = targets.select(~targets.ignored), targets.select(targets.ignored)
        boxes = self.decode(sides.detach(), grid.centres, grid.strides)
        picture, cell, target, quality = assign_task_aligned(grid, boxes, logits, objects)

        wanted = torch.zeros_like(logits)
        wanted[picture, cell, objects.labels[target]] = quality
        covered = logits.new_zeros(logits.shape[:2])
        covered.index_add_(0, regions.picture, grid.cells_inside(regions.boxes).float())
        covered[picture, cell] = 0
        weight = (covered == 0)[..., None].float()
        class_loss = functional.binary_cross_entropy_with_logits(logits, wanted, weight, reduction="sum")

        sides, truth = sides[picture, cell], objects.boxes[target]
        centres, strides = grid.centres[cell], grid.strides[cell]
        box_loss = BOX_WEIGHT * (1 - overlap(self.decode(sides, centres, strides), truth, "ciou", torch))
        side_loss = self.distance.loss(sides, distances_from_boxes(centres, truth) / strides).mean(-1)
        return (class_loss + ((box_loss + side_loss) * quality).sum()) / quality.sum().clamp(min=1)
