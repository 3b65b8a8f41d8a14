"""R-CNN (Girshick et al., 2014): run an image classifier on every proposal.

Each proposal is cut out with a little context, warped to a square and sent through the whole network, so
a picture costs as many passes as it has proposals. Its successors differ in how much of that they share.
"""

import torch
from torch import Tensor

from boxwright.nn.backbone import SMALL_BACKBONE, Backbone
from boxwright.nn.coders import boxes_around, centres_and_sizes
from boxwright.nn.layers import conv_block
from boxwright.nn.network import Count, Recipe, Width
from boxwright.nn.pooling import roi_align
from boxwright.nn.region_head import RegionHead
from boxwright.nn.scales import Side
from boxwright.nn.staged_regions import Method, StagedRegions

CONTEXT = 1.3  # the warped square's side over the proposal's; the regressors need to see past its edges
STRIDE = 16
SAMPLED = 16  # regions a picture, so 128 a step


class Rcnn(StagedRegions):
    recipe = Recipe(augment="mosaic=0", epochs=15, fewest_steps=400, checks=(), rate=3e-3)

    def __init__(
        self,
        classes: int,
        pretrained: bool,
        backbone: str = SMALL_BACKBONE,
        proposer: Method = "selective-search",
        proposals: Count = 600,
        warp: Side = 64,
        width: Width = 32,
        hidden: Width = 256,
    ) -> None:
        cells = -(-warp // STRIDE)
        super().__init__(RegionHead([width * cells**2, hidden], classes), SAMPLED)
        self.remember(locals())
        self.side = cells * STRIDE
        self.backbone = Backbone(backbone, [STRIDE], pretrained)
        self.backbone.freeze_stem()
        self.narrow = conv_block(self.backbone.channels[0], width, 1)

    def describe(self, pictures: Tensor, regions: Tensor) -> Tensor:
        centres, sizes = centres_and_sizes(regions[:, 1:])
        padded = torch.cat([regions[:, :1], boxes_around(centres, CONTEXT * sizes)], dim=1)
        # Outside the picture the samples are zero, which after normalising is the mean colour.
        squares = roi_align(self.backbone.normalised(pictures), padded, 1, self.side)
        return self.head.describe(self.narrow(self.backbone.features(squares)[0]))
