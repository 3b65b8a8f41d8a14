"""Sprint, the default detector: dense and anchor-free, shaped by what a CPU does fast.

Every cell of a three-level pyramid predicts class scores and its distances to the four sides of a box.
Neck and head are narrow dense 3x3 convolutions with ReLU, which run close to a CPU's peak arithmetic rate
where depthwise ones wait on memory. A score is trained to be the box's IoU, so NMS keeps the tightest box.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from boxwright.core.boxes import overlap
from boxwright.nn.assigners import assign_task_aligned, in_ignored_regions
from boxwright.nn.backbone import SMALL_BACKBONE, Backbone
from boxwright.nn.coders import Distribution, boxes_from_distances, distances_from_boxes
from boxwright.nn.grid import Grid, flatten_levels
from boxwright.nn.layers import ClassRows, conv_block, output, prior_bias
from boxwright.nn.merging import vote_with_neighbours
from boxwright.nn.necks import PathAggregation
from boxwright.nn.network import Network, Recipe, Targets, Width
from boxwright.nn.scales import Strides

# In cells, and closer together where boxes are small. Below zero, a tiny box lies beside its cell's centre.
DISTANCES = (-0.5, 0, 0.5, 1, 1.5, 2, 3, 4, 5.5, 7.5, 11, 20)
BOX_WEIGHT, SIDE_WEIGHT = 5.0, 3.0
PRIOR = 0.005  # the starting score: low, because nearly every cell is background


class Sprint(Network):
    """The catalog turns on the last three settings. Stored models that lack them were built without."""

    recipe = Recipe(
        small_objects=(0.1, 28),
        epochs=40,
        fewest_steps=900,
        augment="stretch=0.4,mixup=0.125",
        backbone_rate=7e-4,
        checks=(0.1, 0.4, 0.7, 0.9),
    )

    def __init__(
        self,
        classes: int,
        pretrained: bool,
        backbone: str = SMALL_BACKBONE,
        strides: Strides = (8, 16, 32),
        width: Width = 64,
        fixed_norms: bool = False,
        lean: bool = False,
        vote: bool = False,
    ) -> None:
        super().__init__()
        self.remember(locals())
        if vote:  # it draws duplicates together, so close objects can be told apart
            self.nms_iou = 0.7
        self.backbone = Backbone(backbone, strides, pretrained)
        self.backbone.freeze_stem()
        # The statistics of a few crops are noisy, and unlike those of the whole pictures that come later.
        self.backbone.fixed_statistics = fixed_norms
        if lean:
            self.backbone.drop_widening()
        self.neck = PathAggregation(self.backbone.channels, width)
        self.towers = nn.ModuleList(conv_block(width, width) for _ in strides)
        # The levels share their last layers, so that a class seen at one size is known at all.
        self.classify = output(nn.Conv2d(width, classes, 1), prior_bias(PRIOR), ClassRows())
        self.regress = output(nn.Conv2d(width, 4 * len(DISTANCES), 1))
        self.distance = Distribution(DISTANCES)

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
        boxes, scores = self.decode(sides, grid.centres, grid.strides), logits.sigmoid()
        return vote_with_neighbours(grid, boxes, scores) if self.settings["vote"] else boxes, scores

    def loss(self, pictures: Tensor, targets: Targets) -> Tensor:
        grid, sides, logits = self.predict(pictures)
        objects = targets.objects
        boxes = self.decode(sides.detach(), grid.centres, grid.strides)
        picture, cell, target, quality = assign_task_aligned(grid, boxes, logits, objects)

        wanted = torch.zeros_like(logits)
        wanted[picture, cell, objects.labels[target]] = quality
        counted = ~in_ignored_regions(grid.centres, targets, len(pictures))
        counted[picture, cell] = True
        weight = counted[..., None].float()
        class_loss = functional.binary_cross_entropy_with_logits(logits, wanted, weight, reduction="sum")

        sides, truth = sides[picture, cell], objects.boxes[target]
        centres, strides = grid.centres[cell], grid.strides[cell]
        box_loss = BOX_WEIGHT * (1 - overlap(self.decode(sides, centres, strides), truth, "ciou", torch))
        side_loss = self.distance.loss(sides, distances_from_boxes(centres, truth) / strides).mean(-1)
        return (class_loss + ((box_loss + SIDE_WEIGHT * side_loss) * quality).sum()) / quality.sum().clamp(
            min=1
        )
