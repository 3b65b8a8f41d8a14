"""CenterNet (Zhou et al., 2019): an object is the point at its centre.

One fine map holds a heatmap per class, trained towards a Gaussian bump at each centre. The cell at a
centre also tells the box's size, and the offset that rounding the centre to a cell has lost. There are no
anchors to match and no levels to choose among. There is no NMS either: a bump has one top, so keeping the
cells that a 3x3 max pooling leaves unchanged gives one box for each object.

The price is that two objects of one class whose centres share a cell, or lie in neighbouring ones, become
one. `strides=4,8,16,32` gives the paper's finer map.

Unlike the paper's, sizes are regressed as logarithms, and the cells next to a centre learn its box too.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from boxwright.nn.backbone import SMALL_BACKBONE, Backbone
from boxwright.nn.coders import boxes_around, centres_and_sizes
from boxwright.nn.grid import Grid, as_rows
from boxwright.nn.keypoints import find_peaks, gaussian_bumps, heatmap_loss, shared_l1
from boxwright.nn.layers import ClassRows, conv_block, output, prior_bias
from boxwright.nn.necks import TopDown
from boxwright.nn.network import Count, Network, Recipe, Targets, Width
from boxwright.nn.scales import Strides
from boxwright.nn.selection import take

SIZE_WEIGHT, OFFSET_WEIGHT = 2.0, 0.5
USUAL_SIDE = 48  # pixels: the size that an output of zero stands for
MOST_STRETCH = 5.0  # of the logarithm; keeps an untrained network's boxes finite


class CenterNet(Network):
    recipe = Recipe(epochs=25, checks=(0.5, 0.8))
    nms_iou = 1.0

    def __init__(
        self,
        classes: int,
        pretrained: bool,
        backbone: str = SMALL_BACKBONE,
        strides: Strides = (8, 16, 32),
        width: Width = 64,
        peaks: Count = 300,
    ) -> None:
        super().__init__()
        self.remember(locals())
        self.classes, self.peaks, self.stride = classes, peaks, strides[0]
        self.backbone = Backbone(backbone, strides, pretrained)
        self.backbone.freeze_stem()
        self.neck = TopDown(self.backbone.channels, width)
        self.heatmaps = nn.Sequential(
            conv_block(width, width), output(nn.Conv2d(width, classes, 1), prior_bias(), ClassRows())
        )
        self.shapes = nn.Sequential(conv_block(width, width), output(nn.Conv2d(width, 4, 1)))

    def predict(self, pictures: Tensor) -> tuple[Grid, Tensor, Tensor]:
        """The grid of A cells, the (N, C, H, W) heatmaps' logits, and (N, A, 4) offsets and log sizes."""
        features = self.neck(self.backbone(pictures))[0]
        return Grid([features], [self.stride]), self.heatmaps(features), as_rows(self.shapes(features), 4)

    def forward(self, pictures: Tensor) -> tuple[Tensor, Tensor]:
        grid, logits, shapes = self.predict(pictures)
        scores, labels, cells = find_peaks(logits, self.peaks)
        offsets, log_sizes = take(shapes, cells).split(2, dim=2)
        sizes = USUAL_SIDE * log_sizes.clamp(max=MOST_STRETCH).exp()
        boxes = boxes_around(grid.centres[cells] + offsets * self.stride, sizes)
        return boxes, scores[..., None] * functional.one_hot(labels, self.classes).float()

    def loss(self, pictures: Tensor, targets: Targets) -> Tensor:
        grid, logits, shapes = self.predict(pictures)
        objects = targets.objects
        centres, sizes = centres_and_sizes(objects.boxes)
        bumps = gaussian_bumps(centres, objects, grid, len(pictures), self.classes)

        offsets, log_sizes = shapes[objects.picture[:, None], bumps.cells].split(2, dim=2)
        offset_loss = shared_l1(offsets, (centres[:, None] - grid.centres[bumps.cells]) / self.stride, bumps)
        size_loss = shared_l1(log_sizes, torch.log(sizes[:, None].clamp(min=1) / USUAL_SIDE), bumps)
        centre_loss = heatmap_loss(logits, bumps.heat, grid, targets)
        return (centre_loss + SIZE_WEIGHT * size_loss + OFFSET_WEIGHT * offset_loss) / max(1, len(centres))
