"""RetinaNet (Lin et al., 2017): one stage, every anchor, and a loss that copes with that.

Two subnets slide over all levels of a feature pyramid, P3 to P7: one classifies each of a cell's nine
anchors, the other adjusts it. Nothing is sampled or mined. Focal loss turns down what is already easy.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from boxwright.nn.anchors import Anchors, Choice, anchor_shapes
from boxwright.nn.assigners import IGNORED, assign_by_iou
from boxwright.nn.backbone import SMALL_BACKBONE
from boxwright.nn.coders import boxes_from_offsets, offsets_from_boxes
from boxwright.nn.grid import as_rows
from boxwright.nn.layers import ClassRows, Norm, Subnet, output, prior_bias
from boxwright.nn.losses import focal_loss, smooth_l1
from boxwright.nn.network import Depth, Recipe, Targets, Width
from boxwright.nn.scales import Candidates, PyramidNetwork, Scale, Side, Strides, backbone_for
from boxwright.nn.selection import best_pairs, take

POSITIVE_IOU, NEGATIVE_IOU = 0.5, 0.4
ANCHOR_CELLS = 4  # the side of a level's smallest anchor; two more fill the octave up to the next level's
PER_LEVEL = 1000  # only the best scores' boxes are decoded


class RetinaNet(PyramidNetwork):
    recipe = Recipe(epochs=20, checks=(0.5, 0.8), rate=5e-3)
    nms_iou = 0.5

    def __init__(
        self,
        classes: int,
        pretrained: bool,
        backbone: str = SMALL_BACKBONE,
        scale: Scale = "fpn",
        strides: Strides = (8, 16, 32, 64, 128),
        anchors: Choice = "fixed",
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
        octave = [ANCHOR_CELLS * 2 ** (third / 3) for third in range(3)]
        shapes = [anchor_shapes([int(cells * stride) for cells in octave]) for stride in self.strides]
        self.anchors = Anchors(shapes, anchors)
        count = self.anchors.per_cell
        self.class_subnet, self.box_subnet = (Subnet(width, depth, len(shapes), norm) for _ in range(2))
        self.classify = output(
            nn.Conv2d(width, count * classes, 3, padding=1), prior_bias(), ClassRows(count)
        )
        self.regress = output(nn.Conv2d(width, count * 4, 3, padding=1))

    def predict(self, pictures: Tensor) -> tuple[list[Tensor], list[Tensor], list[Tensor]]:
        """For each level: anchors (A, 4), class logits (N, A, C) and offsets (N, A, 4)."""
        levels, grid = self.levels(pictures)
        logits, offsets = [], []
        for number, level in enumerate(levels):
            logits.append(as_rows(self.classify(self.class_subnet(level, number)), self.classes))
            offsets.append(as_rows(self.regress(self.box_subnet(level, number)), 4))
        return self.anchors(grid), logits, offsets

    def detect(self, pictures: Tensor) -> Candidates:
        boxes, scores = [], []
        for anchors, logits, offsets in zip(*self.predict(pictures), strict=True):
            chosen, level_scores = best_pairs(logits, PER_LEVEL)
            boxes.append(boxes_from_offsets(anchors[chosen], take(offsets, chosen)))
            scores.append(level_scores.sigmoid())
        return torch.cat(boxes, dim=1), torch.cat(scores, dim=1)

    def loss(self, pictures: Tensor, targets: Targets) -> Tensor:
        anchors, logits, offsets = (torch.cat(levels, dim=-2) for levels in self.predict(pictures))
        match = assign_by_iou(anchors, targets, len(pictures), POSITIVE_IOU, NEGATIVE_IOU)
        picture, anchor = (match >= 0).nonzero(as_tuple=True)
        objects = targets.objects.select(match[picture, anchor])
        class_loss = focal_loss(logits, (picture, anchor, objects.labels), match != IGNORED)
        box_loss = smooth_l1(offsets[picture, anchor], offsets_from_boxes(anchors[anchor], objects.boxes))
        return (class_loss + box_loss) / max(1, len(anchor))
