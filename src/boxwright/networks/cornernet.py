"""CornerNet (Law and Deng, 2018): an object is a pair of points, its top left and bottom right corners.

Each kind of corner has a heatmap per class, so w x h cells can describe all of the w^2 x h^2 boxes, and no
anchors are needed. A corner seldom lies on its object, so corner pooling brings it the evidence from along
its row and column. Each corner also has an offset within its cell, and an embedding. A pull loss draws the
embeddings of one object's corners together, and a push loss keeps those of different objects apart. So a
box is two peaks of one class, the right way round, with embeddings that are close.

The paper's embedding is one number, from a deep hourglass. A small network finds it hard to give two like
objects different ones. So here a corner's own position is added to an embedding of two numbers;
`positional=false` leaves it out. And where the paper cuts off at a distance between embeddings, here a
pair's score fades with it.
"""

from typing import Annotated, NamedTuple

import msgspec
import torch
from torch import Tensor, nn
from torch.nn import functional

from boxwright.nn.backbone import SMALL_BACKBONE, Backbone
from boxwright.nn.corner_pooling import CornerPooling
from boxwright.nn.grid import Grid, as_rows
from boxwright.nn.keypoints import find_peaks, gaussian_bumps, heatmap_loss, shared_l1
from boxwright.nn.layers import ClassRows, conv_block, output, prior_bias
from boxwright.nn.necks import TopDown
from boxwright.nn.network import Network, Recipe, Targets, Width
from boxwright.nn.scales import Strides
from boxwright.nn.selection import best, take

Corners = Annotated[int, msgspec.Meta(ge=1, le=500)]  # every two are compared

PAIRS_PER_CORNER = 3  # how many pairs are kept, on average
PULL_WEIGHT, PUSH_WEIGHT, OFFSET_WEIGHT = 1.0, 1.0, 0.5
MARGIN = 1.0  # how far apart the embeddings of two objects should be
POSITION_UNIT = 48.0  # pixels that move an embedding by one
FADE = 2.0  # how fast the score of a pair falls with the distance between its embeddings


class CornerMaps(NamedTuple):
    """What is predicted for one kind of corner, on a grid of A cells."""

    logits: Tensor  # (N, C, H, W)
    points: Tensor  # (N, A, 2) where in the picture a corner in that cell lies
    embeddings: Tensor  # (N, A, 2)


class CornerHead(nn.Module):
    def __init__(self, classes: int, width: int, top_left: bool, positional: bool) -> None:
        super().__init__()
        self.positional = positional
        self.pool = nn.Sequential(CornerPooling(width, top_left), conv_block(width, width))
        self.classify = output(nn.Conv2d(width, classes, 1), prior_bias(), ClassRows())
        self.describe = output(nn.Conv2d(width, 4, 1))

    def forward(self, features: Tensor, grid: Grid) -> CornerMaps:
        features = self.pool(features)
        offsets, embeddings = as_rows(self.describe(features), 4).split(2, dim=2)
        if self.positional:
            embeddings = embeddings + grid.centres / POSITION_UNIT
        return CornerMaps(self.classify(features), grid.centres + offsets * grid.strides, embeddings)


class CornerNet(Network):
    recipe = Recipe(epochs=14, fewest_steps=500, checks=(0.5, 0.8))
    nms_iou = 0.5

    def __init__(
        self,
        classes: int,
        pretrained: bool,
        backbone: str = SMALL_BACKBONE,
        strides: Strides = (8, 16, 32),
        width: Width = 64,
        corners: Corners = 100,
        positional: bool = True,
    ) -> None:
        super().__init__()
        self.remember(locals())
        self.classes, self.corners, self.stride = classes, corners, strides[0]
        self.backbone = Backbone(backbone, strides, pretrained)
        self.backbone.freeze_stem()
        self.neck = TopDown(self.backbone.channels, width)
        self.heads = nn.ModuleList(
            CornerHead(classes, width, top_left, positional) for top_left in (True, False)
        )

    def predict(self, pictures: Tensor) -> tuple[Grid, list[CornerMaps]]:
        """The grid, and the maps of the top left and of the bottom right corners."""
        features = self.neck(self.backbone(pictures))[0]
        grid = Grid([features], [self.stride])
        return grid, [head(features, grid) for head in self.heads]

    def forward(self, pictures: Tensor) -> tuple[Tensor, Tensor]:
        _, (top_left, bottom_right) = self.predict(pictures)
        boxes, scores, labels = pair_corners(top_left, bottom_right, self.corners)
        return boxes, scores[..., None] * functional.one_hot(labels, self.classes).float()

    def loss(self, pictures: Tensor, targets: Targets) -> Tensor:
        grid, both = self.predict(pictures)
        objects = targets.objects
        picture = objects.picture[:, None]
        losses, embeddings, shares = [], [], []
        for maps, corners in zip(both, objects.boxes.split(2, dim=1), strict=True):
            bumps = gaussian_bumps(corners, objects, grid, len(pictures), self.classes)
            missed = shared_l1(maps.points[picture, bumps.cells], corners[:, None], bumps) / self.stride
            losses.append(heatmap_loss(maps.logits, bumps.heat, grid, targets) + OFFSET_WEIGHT * missed)
            embeddings.append(maps.embeddings[picture, bumps.cells])
            shares.append(bumps.shares)
        pull, push = pull_and_push(torch.cat(embeddings, dim=1), torch.cat(shares, dim=1) / 2, objects)
        return (torch.stack(losses).mean() + PULL_WEIGHT * pull + PUSH_WEIGHT * push) / max(1, len(picture))


def pull_and_push(embeddings: Tensor, shares: Tensor, objects: Targets) -> tuple[Tensor, Tensor]:
    """The two losses, summed over objects, from the (M, K, D) embeddings of the cells at their corners.

    Pull is their distance from their mean, weighted by (M, K) `shares`. Push is by how much that mean is
    nearer than the margin to those of the picture's other objects of that class, on average.
    """
    means = (shares[..., None] * embeddings).sum(1)
    pull = (shares * (embeddings - means[:, None]).abs().sum(2)).sum()
    rivals = (objects.picture[:, None] == objects.picture) & (objects.labels[:, None] == objects.labels)
    one, other = rivals.fill_diagonal_(False).nonzero(as_tuple=True)
    too_near = (MARGIN - (means[one] - means[other]).abs().sum(1)).relu()
    return pull, (too_near / rivals.sum(1)[one]).sum()


def pair_corners(top_left: CornerMaps, bottom_right: CornerMaps, count: int) -> tuple[Tensor, Tensor, Tensor]:
    """The best boxes (N, P, 4) that the `count` highest peaks of each kind make, with scores and labels."""
    first, second = find_peaks(top_left.logits, count), find_peaks(bottom_right.logits, count)
    starts, ends = take(top_left.points, first.cells), take(bottom_right.points, second.cells)
    one, other = take(top_left.embeddings, first.cells), take(bottom_right.embeddings, second.cells)

    # Tables of (N, top left corner, bottom right corner).
    distances = (one[:, :, None] - other[:, None]).abs().sum(3)
    shorter_sides = (ends[:, None] - starts[:, :, None]).amin(3)
    possible = (first.labels[:, :, None] == second.labels[:, None]) & (shorter_sides > 0)
    table = (first.scores[:, :, None] * second.scores[:, None]).sqrt() * torch.exp(-FADE * distances)

    scores, pairs = best((table * possible).flatten(1), PAIRS_PER_CORNER * count)
    pairs = pairs * (scores > 0)  # runtimes order ties differently, so all that are left over are the same
    row, column = pairs // table.shape[2], pairs % table.shape[2]
    boxes = torch.cat([take(starts, row), take(ends, column)], dim=2)
    return boxes, scores, first.labels.gather(1, row)
