"""SPPnet (He et al., 2014): convolve the picture once, and pool each proposal from that one map.

Spatial pyramid pooling turns a region of any size into a vector of one length, so nothing is warped. The
backbone stays frozen, as in the paper: only the fully connected layers are fine-tuned.
"""

from torch import Tensor, nn

from boxwright.nn.backbone import SMALL_BACKBONE, Backbone
from boxwright.nn.network import Count, Recipe, Width
from boxwright.nn.pooling import PYRAMID, pyramid_pool
from boxwright.nn.region_head import RegionHead
from boxwright.nn.staged_regions import Method, StagedRegions

STRIDE = 16
SAMPLED = 64  # regions a picture


class Sppnet(StagedRegions):
    recipe = Recipe(augment="mosaic=0", epochs=20, fewest_steps=600, checks=(), rate=2e-3)

    def __init__(
        self,
        classes: int,
        pretrained: bool,
        backbone: str = SMALL_BACKBONE,
        proposer: Method = "selective-search",
        proposals: Count = 600,
        hidden: Width = 256,
    ) -> None:
        frozen = Backbone(backbone, [STRIDE], pretrained)
        frozen.freeze()
        pooled = frozen.channels[0] * sum(side**2 for side in PYRAMID)
        super().__init__(RegionHead([pooled, hidden, hidden], classes), SAMPLED)
        self.remember(locals())
        self.backbone = frozen
        self.standardise = nn.BatchNorm1d(pooled, affine=False)  # backbones' maps differ widely in range

    def describe(self, pictures: Tensor, regions: Tensor) -> Tensor:
        pooled = pyramid_pool(self.backbone(pictures)[0], regions, STRIDE)
        self.standardise.train(self.training and len(regions) > 1)  # one region has no variance
        return self.head.describe(self.standardise(pooled))
