"""Faster R-CNN (Ren et al., 2015): the proposals come from the shared map too.

A region proposal network slides over the features and adjusts the anchors that look like objects; Fast
R-CNN's head then judges the best of them. Both learn together, under four losses. On a single level there
are nine anchors a cell. With FPN each level has one size, and a region is pooled from the level that fits it.
"""

from collections.abc import Sequence

from torch import Tensor

from boxwright.nn.anchors import Anchors, Choice, anchor_shapes
from boxwright.nn.backbone import SMALL_BACKBONE
from boxwright.nn.network import Count, Recipe, Targets, Width
from boxwright.nn.pooling import SIDE, align_on_levels, as_regions
from boxwright.nn.region_head import RegionHead, choose_examples
from boxwright.nn.region_proposals import RegionProposalNetwork, best_proposals, proposal_losses
from boxwright.nn.scales import Candidates, PyramidNetwork, Scale, Side, Strides, backbone_for, extent

SMALLEST_ANCHOR = 32  # on the finest level; it doubles from level to level
PER_LEVEL = 1000  # the best anchors that go into NMS


class FasterRcnn(PyramidNetwork):
    recipe = Recipe(epochs=20, checks=(0.5, 0.8), rate=3e-3)
    nms_iou = 0.5

    def __init__(
        self,
        classes: int,
        pretrained: bool,
        backbone: str = SMALL_BACKBONE,
        scale: Scale = "fpn",
        strides: Strides = (8, 16, 32, 64),
        anchors: Choice = "fixed",
        proposals: Count = 300,
        sampled: Count = 64,
        width: Width = 48,
        hidden: Width = 256,
        torchvision: bool = False,
        own_size: Sequence[Side] = (),
    ) -> None:
        body = backbone_for(backbone, pretrained, scale, strides)
        super().__init__(body, scale, strides, width, torchvision, own_size, subsample=True)
        self.remember(locals())
        self.count, self.sampled = proposals, sampled
        shapes = [anchor_shapes([SMALLEST_ANCHOR * 2**level]) for level in range(len(self.strides))]
        self.rpn = RegionProposalNetwork(width, Anchors(shapes, anchors))
        self.head = RegionHead([width * SIDE**2, hidden, hidden], classes)

    def describe(self, levels: Sequence[Tensor], regions: Tensor) -> Tensor:
        return self.head.describe(
            align_on_levels(levels, regions, self.backbone.strides, not self.torchvision)
        )

    def propose(self, pictures: Tensor) -> Candidates:
        """The first stage alone: boxes, and the chance that each holds an object."""
        predicted = self.rpn(*self.levels(pictures))
        boxes, logits = best_proposals(predicted, extent(pictures), PER_LEVEL, PER_LEVEL * len(predicted))
        return boxes, logits.sigmoid()[..., None]

    def detect(self, pictures: Tensor) -> Candidates:
        levels, grid = self.levels(pictures)
        proposals, _ = best_proposals(self.rpn(levels, grid), extent(pictures), PER_LEVEL, self.count)
        features = self.describe(levels, as_regions(proposals))
        return self.head.candidates(proposals, features, self.head.probabilities(features))

    def loss(self, pictures: Tensor, targets: Targets) -> Tensor:
        levels, grid = self.levels(pictures)
        predicted = self.rpn(levels, grid)
        objectness_loss, anchor_loss = proposal_losses(predicted, targets)
        # The head takes the proposals as given: no gradient flows through their coordinates.
        proposals, _ = best_proposals(predicted, extent(pictures), 4 * self.sampled, 4 * self.sampled)
        examples = choose_examples(proposals, targets, self.sampled)
        features = self.describe(levels, examples.regions)
        head_losses = self.head.class_loss(features, examples) + self.head.box_loss(features, examples)
        return objectness_loss + anchor_loss + head_losses
