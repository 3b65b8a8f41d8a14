"""OverFeat (Sermanet et al., 2014): a classifier of windows, slid over the picture by convolution.

A classifier's fully connected layers are convolutions whose kernel is as large as their input. Given a
larger picture they slide, and classify every window in one pass, sharing all the work that overlapping
windows have in common. The window has one size, so the picture is scanned at several.

Training has two stages. First the backbone and the classifier learn what a window holds, from the windows
on objects and the worst mistakes on the background. Then they are frozen, and a second head learns where
in or around its window the object lies. Many windows then point at each object, and their boxes are merged:
those that agree add up their evidence, so a lone confident mistake ranks below an object that many have seen.

Unlike the paper's, the scan does not repeat its last pooling at several offsets (the stride is 16 pixels
as it is), and merging compares boxes by IoU.
"""

from typing import Annotated

import msgspec
import torch
from torch import Tensor, nn
from torch.nn import functional

from boxwright.nn.assigners import assign_by_iou
from boxwright.nn.backbone import SMALL_BACKBONE, Backbone
from boxwright.nn.coders import (
    VARIANCES,
    boxes_around,
    boxes_from_offsets,
    centres_and_sizes,
    offsets_from_boxes,
)
from boxwright.nn.grid import Grid, as_rows
from boxwright.nn.layers import ClassRows, hidden, output
from boxwright.nn.losses import smooth_l1
from boxwright.nn.merging import merge_greedily
from boxwright.nn.network import Network, Recipe, Targets, Width
from boxwright.nn.sampling import mine_hard_negatives
from boxwright.nn.scales import over_zooms

Scales = Annotated[int, msgspec.Meta(ge=1, le=10)]
Votes = Annotated[int, msgspec.Meta(ge=1, le=2000)]  # every two are compared

STRIDE, CELLS = 16, 3  # a window is 3 x 3 cells of the backbone's map
WINDOW = STRIDE * CELLS
SHRINK = 0.62  # from each scale to the next
CLASSIFYING, LOCATING = 0, 1  # the stages
POSITIVE_IOU, NEGATIVE_IOU = 0.45, 0.3
NEGATIVES_PER_POSITIVE = 3
MERGE_IOU = 0.45
HALF_SURE = 2.0  # the evidence that scores 0.5


def window_head(channels: int, width: int, last: nn.Conv2d) -> nn.Sequential:
    """Three fully connected layers over a window's cells, written as convolutions so that they slide."""
    first, second = hidden(nn.Conv2d(channels, width, CELLS)), hidden(nn.Conv2d(width, width, 1))
    return nn.Sequential(first, nn.ReLU(inplace=True), second, nn.ReLU(inplace=True), last)


class OverFeat(Network):
    recipe = Recipe(
        epochs=20, fewest_steps=500, stages=(0.65, 1.0), checks=(0.9,), rate=3e-3, backbone_rate=5e-4
    )
    nms_iou = 1.0  # `forward` has merged the boxes

    def __init__(
        self,
        classes: int,
        pretrained: bool,
        backbone: str = SMALL_BACKBONE,
        width: Width = 128,
        scales: Scales = 5,
        votes: Votes = 500,
    ) -> None:
        super().__init__()
        self.remember(locals())
        self.zooms, self.votes = [SHRINK**scale for scale in range(scales)], votes
        self.backbone = Backbone(backbone, [STRIDE], pretrained)
        self.backbone.freeze_stem()
        # A window must look the same to the classifier at every scale, whatever else is in the batch.
        self.backbone.fixed_statistics = True
        (channels,) = self.backbone.channels
        verdict = output(nn.Conv2d(width, 1 + classes, 1), classes=ClassRows(leading=1))
        self.classifier = window_head(channels, width, verdict)
        self.regressor = window_head(channels, width, output(nn.Conv2d(width, 4, 1)))

    def scan(self, pictures: Tensor) -> tuple[Tensor, Tensor]:
        """The (1, A, 4) windows of one scale, and the (N, A, 5 + C) offsets and logits of each."""
        with torch.set_grad_enabled(torch.is_grad_enabled() and self.stage == CLASSIFYING):
            (features,) = self.backbone(pictures)
            centres = Grid([features], [STRIDE]).centres
            features = functional.pad(features, (CELLS // 2,) * 4)  # a window around every cell
            logits = self.classifier(features)
        with torch.set_grad_enabled(torch.is_grad_enabled() and self.stage == LOCATING):
            offsets = self.regressor(features)
        outputs = torch.cat([offsets, logits], dim=1)
        windows = boxes_around(centres, torch.full_like(centres, WINDOW))
        return windows[None], as_rows(outputs, outputs.shape[1])

    def predict(self, pictures: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The (A, 4) windows of all scales, their (N, A, 4) offsets and (N, A, 1 + C) logits."""
        windows, outputs = over_zooms(self.scan, pictures, self.zooms)
        return windows[0], outputs[..., :4], outputs[..., 4:]

    def forward(self, pictures: Tensor) -> tuple[Tensor, Tensor]:
        windows, offsets, logits = self.predict(pictures)
        boxes = boxes_from_offsets(windows, offsets, VARIANCES)
        boxes, evidence = merge_greedily(boxes, logits.softmax(2)[..., 1:], self.votes, MERGE_IOU)
        return boxes, evidence / (evidence + HALF_SURE)

    def loss(self, pictures: Tensor, targets: Targets) -> Tensor:
        windows, offsets, logits = self.predict(pictures)
        objects = targets.objects
        # The regressor also learns from the doubtful windows, since some of them will vote.
        least = POSITIVE_IOU if self.stage == CLASSIFYING else NEGATIVE_IOU
        match = assign_by_iou(windows, self.as_windows(targets), len(pictures), least, NEGATIVE_IOU)
        picture, window = (match >= 0).nonzero(as_tuple=True)
        target, count = match[picture, window], max(1, len(window))

        if self.stage == LOCATING:
            wanted = offsets_from_boxes(windows[window], objects.boxes[target], VARIANCES)
            return smooth_l1(offsets[picture, window], wanted) / count
        wanted = torch.zeros_like(match).index_put_((picture, window), 1 + objects.labels[target])
        surprise = functional.cross_entropy(logits.mT, wanted, reduction="none")
        return surprise[mine_hard_negatives(match, surprise, NEGATIVES_PER_POSITIVE)].sum() / count

    def as_windows(self, targets: Targets) -> Targets:
        """Each object as the square of its area, within the sizes that windows have.

        A thin or tiny object overlaps no window well, and would else have almost none to learn from.
        """
        centres, sizes = centres_and_sizes(targets.boxes)
        sides = sizes.prod(1, keepdim=True).sqrt().clamp(WINDOW, WINDOW / self.zooms[-1])
        squares = boxes_around(centres, sides)
        return targets._replace(boxes=torch.where(targets.ignored[:, None], targets.boxes, squares))
