"""FCOS (Tian et al., 2019): RetinaNet without anchors.

A cell near an object's centre predicts its distances to the four sides. No IoU decides who learns what: each
level takes a range of sizes. Cells far from the centre give poor boxes, so a cell also predicts its
centre-ness, which lowers their scores before NMS.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from boxwright.core.boxes import box_area, overlap
from boxwright.nn.assigners import in_ignored_regions
from boxwright.nn.backbone import SMALL_BACKBONE
from boxwright.nn.coders import boxes_from_distances, centres_and_sizes, distances_from_boxes
from boxwright.nn.grid import Grid, as_rows
from boxwright.nn.layers import ClassRows, Norm, Subnet, output, prior_bias
from boxwright.nn.losses import focal_loss
from boxwright.nn.network import Depth, Recipe, Targets, Width
from boxwright.nn.scales import Candidates, PyramidNetwork, Scale, Side, Strides, backbone_for
from boxwright.nn.selection import best_pairs, take

RADIUS = 1.5  # cells around an object's centre that may learn it
REACH = 8  # cells: a level takes the objects whose farthest side lies between half of this and this
PER_LEVEL = 1000  # only the best scores' boxes are decoded


class Fcos(PyramidNetwork):
    recipe = Recipe(epochs=20, checks=(0.5, 0.8), rate=5e-3)

    def __init__(
        self,
        classes: int,
        pretrained: bool,
        backbone: str = SMALL_BACKBONE,
        scale: Scale = "fpn",
        strides: Strides = (8, 16, 32, 64, 128),
        width: Width = 48,
        depth: Depth = 2,
        norm: Norm = "batch",
        torchvision: bool = False,
        own_size: Sequence[Side] = (),
    ) -> None:
        body = backbone_for(backbone, pretrained, scale, strides)
        super().__init__(body, scale, strides, width, torchvision, own_size)
        self.remember(locals())
        self.classes = classes
        self.class_subnet, self.box_subnet = (Subnet(width, depth, len(self.strides), norm) for _ in range(2))
        self.classify = output(nn.Conv2d(width, classes, 3, padding=1), prior_bias(), ClassRows())
        # Four distances in cells, and centre-ness. They start well above zero, where ReLU ends learning.
        self.regress = output(nn.Conv2d(width, 5, 3, padding=1), bias=2.0)

    def predict(self, pictures: Tensor) -> tuple[Grid, list[Tensor], list[Tensor], list[Tensor]]:
        """Per level: class logits (N, A, C), distances (N, A, 4) and centre-ness logits (N, A, 1)."""
        levels, grid = self.levels(pictures)
        logits, distances, centred = [], [], []
        for number, (level, stride) in enumerate(zip(levels, self.strides, strict=True)):
            logits.append(as_rows(self.classify(self.class_subnet(level, number)), self.classes))
            regressed = as_rows(self.regress(self.box_subnet(level, number)), 5)
            distances.append(regressed[..., :4].relu() * stride)
            centred.append(regressed[..., 4:])
        return grid, logits, distances, centred

    def detect(self, pictures: Tensor) -> Candidates:
        grid, *levels = self.predict(pictures)
        boxes, scores = [], []
        for centres, logits, distances, centred in zip(grid.level_centres, *levels, strict=True):
            chosen, products = best_pairs(logits.sigmoid() * centred.sigmoid(), PER_LEVEL)
            boxes.append(boxes_from_distances(centres[chosen], take(distances, chosen)))
            scores.append(products.relu().sqrt())
        return torch.cat(boxes, dim=1), torch.cat(scores, dim=1)

    def loss(self, pictures: Tensor, targets: Targets) -> Tensor:
        grid, *levels = self.predict(pictures)
        logits, distances, centred = (torch.cat(each, dim=1) for each in levels)
        row, cell = assign_cells(grid, targets.objects)
        picture, truth, labels, _ = targets.objects.select(row)
        counted = ~in_ignored_regions(grid.centres, targets, len(pictures))
        counted[picture, cell] = True
        class_loss = focal_loss(logits, (picture, cell, labels), counted)

        boxes = boxes_from_distances(grid.centres[cell], distances[picture, cell])
        box_loss = (1 - overlap(boxes, truth, "giou", torch)).sum()
        wanted = centreness(distances_from_boxes(grid.centres[cell], truth))
        centre_loss = functional.binary_cross_entropy_with_logits(
            centred[picture, cell, 0], wanted, reduction="sum"
        )
        return (class_loss + box_loss + centre_loss) / max(1, len(cell))


def centreness(distances: Tensor) -> Tensor:
    """1 at a box's centre and 0 at its edge, from (M, 4) distances to its sides."""
    before, after = distances.clamp(min=1e-3).chunk(2, dim=1)
    return (torch.minimum(before, after) / torch.maximum(before, after)).prod(1).sqrt()


@torch.no_grad()
def assign_cells(grid: Grid, objects: Targets) -> tuple[Tensor, Tensor]:
    """Pairs of an object's row and a cell that learns it. A cell that several want goes to the smallest."""
    centres, _ = centres_and_sizes(objects.boxes)
    cells, allowed = grid.cells_around(centres, radius=2)
    points, strides = grid.centres[cells], grid.strides[cells, 0]
    distances = distances_from_boxes(points, objects.boxes[:, None])
    gap, farthest = (points - centres[:, None]).abs().amax(2) / strides, distances.amax(2) / strides
    allowed &= (farthest <= REACH) | (strides == grid.level_strides[-1])
    allowed &= (farthest > REACH / 2) | (strides == grid.level_strides[0])
    # A box smaller than a cell may hold no cell's centre, so the nearest one counts as inside.
    allowed &= ((gap < RADIUS) & (distances.amin(2) > 0)) | (gap <= 0.5)

    row, rank = allowed.nonzero(as_tuple=True)
    cell, area = cells[row, rank], box_area(objects.boxes)[row]
    slots, slot = (objects.picture[row] * len(grid.centres) + cell).unique(return_inverse=True)
    smallest = area.new_zeros(len(slots)).scatter_reduce(0, slot, area, "amin", include_self=False)
    won = area == smallest[slot]
    return row[won], cell[won]
