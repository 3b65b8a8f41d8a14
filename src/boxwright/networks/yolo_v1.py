"""YOLO (Redmon et al., 2016): detection as one regression onto an S x S x (5B + C) grid.

The picture is stretched to a square. The cell that holds an object's centre must find it: of the cell's B
boxes, the one that already fits best is made responsible, so they specialise. A cell has one set of class
probabilities and learns one object, which is why flocks of small things defeat it.
"""

from typing import Annotated

import msgspec
import torch
from torch import Tensor, nn

from boxwright.core.boxes import box_area, overlap
from boxwright.nn.assigners import in_ignored_regions
from boxwright.nn.backbone import SMALL_BACKBONE, Backbone
from boxwright.nn.coders import boxes_around, centres_and_sizes
from boxwright.nn.grid import as_rows
from boxwright.nn.layers import ClassRows, conv_block, output
from boxwright.nn.network import Network, Recipe, Targets, Width
from boxwright.nn.scales import extent, stretched

Few = Annotated[int, msgspec.Meta(ge=1, le=32)]

STRIDE, CELL = 16, 64  # in pixels of the stretched picture, which is 448 wide for S = 7
BOX_WEIGHT, EMPTY_WEIGHT = 5.0, 0.5  # most boxes are empty, and would otherwise outweigh the rest


class YoloV1(Network):
    nms_iou = 0.5

    def __init__(
        self,
        classes: int,
        pretrained: bool,
        backbone: str = SMALL_BACKBONE,
        grid: Few = 7,
        boxes: Few = 2,
        width: Width = 128,
    ) -> None:
        super().__init__()
        self.remember(locals())
        self.side, self.per_cell = grid, boxes
        # Cells are shares of the whole picture, so it cannot learn from crops.
        self.recipe = Recipe(size=CELL * grid, crops=False, epochs=65, checks=(0.5, 0.9), backbone_rate=3e-3)
        self.backbone = Backbone(backbone, [STRIDE], pretrained)
        self.backbone.freeze_stem()
        # The paper ends in fully connected layers, which a few hundred pictures cannot train. These
        # convolutions let a cell see most of the picture too.
        self.head = nn.Sequential(
            conv_block(self.backbone.channels[0], width, 1),
            *(conv_block(width, width, stride=stride) for stride in (2, 1, 2, 1, 1)),
        )
        self.regress = output(nn.Conv2d(width, 5 * boxes, 1))
        self.classify = output(nn.Conv2d(width, classes, 1), 1 / classes, ClassRows())

    def predict(self, pictures: Tensor) -> Tensor:
        """The (N, S, S, 5B + C) grid.

        A box is its centre's place in the cell, the square roots of its width and height in cells
        (so that an error in a small box weighs more), and a confidence that estimates its IoU.
        """
        features = self.head(self.backbone(stretched(pictures, CELL * self.side, CELL * self.side))[0])
        cells = torch.cat([self.regress(features), self.classify(features)], dim=1)
        return as_rows(cells, 1).view(pictures.shape[0], self.side, self.side, -1)

    def split(self, grid: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Places and roots of sizes (N, S * S, B, 4), confidences (N, S * S, B) and classes (N, S * S, C)."""
        cells = grid.flatten(1, 2)
        boxes = cells[..., : 5 * self.per_cell].reshape(-1, self.side**2, self.per_cell, 5)
        untrained = boxes.new_tensor([0.5, 0.5, 1, 1])  # the cell itself
        return boxes[..., :4] + untrained, boxes[..., 4], cells[..., 5 * self.per_cell :]

    def corners(self, device: torch.device) -> Tensor:
        """(S * S, 1, 2): each cell's column and row."""
        steps = torch.arange(self.side, device=device).float()
        columns, rows = steps.repeat(self.side), steps[:, None].repeat(1, self.side).flatten()
        return torch.stack([columns, rows], dim=1)[:, None]

    def decode(self, coded: Tensor) -> Tensor:
        """Boxes as shares of the picture."""
        return boxes_around(self.corners(coded.device) + coded[..., :2], coded[..., 2:] ** 2) / self.side

    def forward(self, pictures: Tensor) -> tuple[Tensor, Tensor]:
        coded, confidences, classes = self.split(self.predict(pictures))
        scores = confidences[..., None].clamp(0, 1) * classes[:, :, None].clamp(0, 1)
        return (self.decode(coded) * extent(pictures)).flatten(1, 2), scores.flatten(1, 2)

    def loss(self, pictures: Tensor, targets: Targets) -> Tensor:
        """Sums of squared errors throughout, as in the paper."""
        coded, confidences, classes = self.split(self.predict(pictures))
        objects, cell = self.one_per_cell(targets.objects, extent(pictures))
        picture, truth = objects.picture, objects.boxes / extent(pictures)
        guesses = self.decode(coded.detach())[picture, cell]
        iou, responsible = overlap(guesses, truth[:, None], xp=torch).max(1)

        centres, sizes = centres_and_sizes(truth * self.side)
        corners = self.corners(pictures.device)
        wanted = torch.cat([centres - corners[cell, 0], sizes.sqrt()], dim=1)
        box_loss = BOX_WEIGHT * (coded[picture, cell, responsible] - wanted).square().sum()

        middles = (corners[:, 0] + 0.5) / self.side * extent(pictures)[:2]
        counted = ~in_ignored_regions(middles, targets, len(pictures))
        weights = EMPTY_WEIGHT * counted[..., None].expand_as(confidences)
        weights[picture, cell, responsible] = 1
        fits = torch.zeros_like(confidences).index_put_((picture, cell, responsible), iou)
        confidence_loss = (weights * (confidences - fits).square()).sum()

        one_hot = nn.functional.one_hot(objects.labels, classes.shape[2])
        class_loss = (classes[picture, cell] - one_hot).square().sum()
        return (box_loss + confidence_loss + class_loss) / len(pictures)

    def one_per_cell(self, objects: Targets, whole: Tensor) -> tuple[Targets, Tensor]:
        """The largest object of each cell that holds a centre, and that cell."""
        objects = objects.select(box_area(objects.boxes).argsort(descending=True, stable=True))
        place = (centres_and_sizes(objects.boxes / whole)[0] * self.side).long().clamp(max=self.side - 1)
        cell = place[:, 1] * self.side + place[:, 0]
        slots, slot = (objects.picture * self.side**2 + cell).unique(return_inverse=True)
        first = slots.scatter_reduce(0, slot, torch.arange(len(slot)).to(slot), "amin", include_self=False)
        return objects.select(first), cell[first]
