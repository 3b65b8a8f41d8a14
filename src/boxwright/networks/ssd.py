"""SSD (Liu et al., 2016): default boxes on several of the backbone's own maps, in a single shot.

Each map has its own predictors and one size of box, so fine maps find small objects and coarse maps large
ones. A softmax includes the background, of which only the hardest examples are learnt, three for each
positive. Zooming out and cropping teach it sizes that the pictures lack.
"""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from boxwright.nn.anchors import Anchors, Choice, anchor_shapes
from boxwright.nn.assigners import assign_by_iou
from boxwright.nn.backbone import SMALL_BACKBONE
from boxwright.nn.coders import VARIANCES, boxes_from_offsets, offsets_from_boxes
from boxwright.nn.grid import as_rows
from boxwright.nn.layers import ClassRows, conv_block, output
from boxwright.nn.losses import smooth_l1
from boxwright.nn.network import Recipe, Targets, Width
from boxwright.nn.sampling import mine_hard_negatives
from boxwright.nn.scales import Candidates, PyramidNetwork, Scale, Strides, backbone_for

POSITIVE_IOU = 0.5
RATIOS = (1.0, 2.0, 1 / 2, 3.0, 1 / 3)
BOX_CELLS = 3  # the side of a map's default boxes; a sixth, square one lies halfway to the next map's


class Ssd(PyramidNetwork):
    recipe = Recipe(augment="mosaic=0,zoomout=0.5,ioucrop=0.5", epochs=25, checks=(0.5, 0.8), rate=5e-3)
    nms_iou = 0.45

    def __init__(
        self,
        classes: int,
        pretrained: bool,
        backbone: str = SMALL_BACKBONE,
        scale: Scale = "hierarchy",
        strides: Strides = (8, 16, 32, 64, 128),
        anchors: Choice = "fixed",
        width: Width = 48,
    ) -> None:
        super().__init__(backbone_for(backbone, pretrained, scale, strides), scale, strides, width)
        self.remember(locals())
        self.classes = classes
        shapes = [
            anchor_shapes([BOX_CELLS * stride], RATIOS)
            + anchor_shapes([BOX_CELLS * stride * math.sqrt(2)], [1])
            for stride in self.strides
        ]
        self.anchors = Anchors(shapes, anchors)
        count = self.anchors.per_cell
        self.mix = nn.ModuleList(conv_block(width, width) for _ in shapes)
        self.classify = nn.ModuleList(
            output(nn.Conv2d(width, count * (1 + classes), 3, padding=1), classes=ClassRows(count, leading=1))
            for _ in shapes
        )
        self.regress = nn.ModuleList(output(nn.Conv2d(width, count * 4, 3, padding=1)) for _ in shapes)

    def predict(self, pictures: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Default boxes (A, 4), logits (N, A, 1 + C) with the background's first, and offsets (N, A, 4)."""
        levels, grid = self.levels(pictures)
        logits, offsets = [], []
        for level, mix, classify, regress in zip(levels, self.mix, self.classify, self.regress, strict=True):
            mixed = mix(level.relu())
            logits.append(as_rows(classify(mixed), 1 + self.classes))
            offsets.append(as_rows(regress(mixed), 4))
        return torch.cat(self.anchors(grid)), torch.cat(logits, dim=1), torch.cat(offsets, dim=1)

    def detect(self, pictures: Tensor) -> Candidates:
        defaults, logits, offsets = self.predict(pictures)
        return boxes_from_offsets(defaults, offsets, VARIANCES), logits.softmax(2)[..., 1:]

    def loss(self, pictures: Tensor, targets: Targets) -> Tensor:
        defaults, logits, offsets = self.predict(pictures)
        match = assign_by_iou(defaults, targets, len(pictures), POSITIVE_IOU, POSITIVE_IOU)
        picture, default = (match >= 0).nonzero(as_tuple=True)
        objects = targets.objects.select(match[picture, default])
        classes = torch.zeros_like(match).index_put_((picture, default), objects.labels + 1)
        # The loss of calling a box background rises with this, which is cheaper to find for all of them.
        object_odds = (logits.detach()[..., 1:] - logits.detach()[..., :1]).exp().sum(2)
        chosen = mine_hard_negatives(match, object_odds)
        class_loss = functional.cross_entropy(logits[chosen], classes[chosen], reduction="sum")
        wanted = offsets_from_boxes(defaults[default], objects.boxes, VARIANCES)
        return (class_loss + smooth_l1(offsets[picture, default], wanted, beta=1)) / max(1, len(default))
