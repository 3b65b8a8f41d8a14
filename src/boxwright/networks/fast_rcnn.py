"""Fast R-CNN (Girshick, 2015): SPPnet's shared map, trained end to end in one stage.

RoI pooling is a pyramid of one level, 7x7, and gradients flow through it into the backbone. A softmax takes
the SVMs' place, and boxes are regressed under the same multi-task loss. Proposals still come from outside.
"""

from torch import Tensor

from boxwright.nn.backbone import SMALL_BACKBONE, Backbone
from boxwright.nn.layers import conv_block
from boxwright.nn.network import Count, Network, Recipe, Targets, Width
from boxwright.nn.pooling import SIDE, as_regions, roi_pool
from boxwright.nn.region_head import RegionHead, boxes_by_picture, choose_examples
from boxwright.nn.staged_regions import Method

STRIDE = 16
SAMPLED = 64  # regions a picture


class FastRcnn(Network):
    recipe = Recipe(augment="mosaic=0", epochs=20, fewest_steps=600, checks=(0.7,), rate=3e-3)
    nms_iou = 0.4

    def __init__(
        self,
        classes: int,
        pretrained: bool,
        backbone: str = SMALL_BACKBONE,
        proposer: Method = "selective-search",
        proposals: Count = 600,
        width: Width = 32,
        hidden: Width = 256,
    ) -> None:
        super().__init__()
        self.remember(locals())
        self.backbone = Backbone(backbone, [STRIDE], pretrained)
        self.backbone.freeze_stem()
        self.narrow = conv_block(self.backbone.channels[0], width)
        self.head = RegionHead([width * SIDE**2, hidden, hidden], classes)

    def describe(self, pictures: Tensor, regions: Tensor) -> Tensor:
        return self.head.describe(roi_pool(self.narrow(self.backbone(pictures)[0]), regions, STRIDE))

    def forward(self, pictures: Tensor, proposals: Tensor) -> tuple[Tensor, Tensor]:  # type: ignore[override]
        features = self.describe(pictures, as_regions(proposals))
        return self.head.candidates(proposals, features, self.head.probabilities(features))

    def loss(self, pictures: Tensor, targets: Targets) -> Tensor:
        examples = choose_examples(boxes_by_picture(targets.proposals, len(pictures)), targets, SAMPLED)
        features = self.describe(pictures, examples.regions)
        return self.head.class_loss(features, examples) + self.head.box_loss(features, examples)
