"""The second stage of the R-CNN family: from a region's features to its class and a better box."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from boxwright.core.boxes import box_area
from boxwright.nn.assigners import IGNORED, assign_by_iou
from boxwright.nn.coders import VARIANCES, boxes_from_offsets, offsets_from_boxes
from boxwright.nn.layers import ClassRows, hidden, output
from boxwright.nn.losses import smooth_l1
from boxwright.nn.network import Targets
from boxwright.nn.pooling import as_regions
from boxwright.nn.sampling import sample_balanced
from boxwright.nn.selection import best, take

POSITIVE_IOU, POSITIVE_SHARE = 0.5, 0.25
MOST_CANDIDATES = 4000  # pairs of region and class


class Examples(NamedTuple):
    """Regions to learn from."""

    regions: Tensor  # (R, 5), as pooling takes them
    classes: Tensor  # (R,) 0 for background, else the label + 1
    offsets: Tensor  # (P, 4) from each region that is not background to its object


def boxes_by_picture(rows: Targets, pictures: int) -> Tensor:
    """(N, R, 4), filled up with empty boxes."""
    return nn.utils.rnn.pad_sequence([rows.boxes[rows.picture == each] for each in range(pictures)], True)


def choose_examples(
    proposals: Tensor,
    targets: Targets,
    count: int,
    positive: float = POSITIVE_IOU,
    negative: float = POSITIVE_IOU,
) -> Examples:
    """`count` a picture of (N, R, 4) `proposals` and the objects' own boxes; a quarter on objects at most."""
    objects = targets.objects
    spare = proposals.new_zeros(len(proposals), 1, 4)  # so that R is never 0
    boxes = torch.cat([proposals, boxes_by_picture(objects, len(proposals)), spare], dim=1)
    match = assign_by_iou(boxes, targets, len(boxes), positive, negative, serve_all=False)
    match[box_area(boxes) <= 0] = IGNORED
    chosen = sample_balanced(match, count, POSITIVE_SHARE).flatten()
    regions, match = as_regions(boxes)[chosen], match.flatten()[chosen]
    found = match >= 0
    classes = torch.zeros_like(match).masked_scatter(found, objects.labels[match[found]] + 1)
    return Examples(
        regions, classes, offsets_from_boxes(regions[found, 1:], objects.boxes[match[found]], VARIANCES)
    )


class RegionHead(nn.Module):
    """Fully connected layers of `widths`, the first being the input's; then scores, and a box per class."""

    def __init__(self, widths: Sequence[int], classes: int) -> None:
        super().__init__()
        self.classes = classes
        self.layers = nn.ModuleList(hidden(nn.Linear(*pair)) for pair in pairwise(widths))
        self.classify = output(nn.Linear(widths[-1], 1 + classes), classes=ClassRows(leading=1))
        self.regress = output(nn.Linear(widths[-1], 4 * classes), classes=ClassRows(), std=0.001)

    def describe(self, pooled: Tensor) -> Tensor:
        features = pooled.flatten(1)
        for layer in self.layers:
            features = layer(features).relu()
        return features

    def probabilities(self, features: Tensor) -> Tensor:
        return self.classify(features).float().softmax(1)[:, 1:]

    def class_loss(self, features: Tensor, examples: Examples) -> Tensor:
        total = functional.cross_entropy(self.classify(features).float(), examples.classes, reduction="sum")
        return total / max(1, len(features))

    def box_loss(self, features: Tensor, examples: Examples) -> Tensor:
        """Only the box of a region's true class is judged, and background has none."""
        found = examples.classes > 0
        offsets = self.regress(features[found]).view(-1, self.classes, 4)
        own = offsets[torch.arange(len(offsets)), examples.classes[found] - 1]
        return smooth_l1(own, examples.offsets) / max(1, len(features))

    def candidates(self, proposals: Tensor, features: Tensor, scores: Tensor) -> tuple[Tensor, Tensor]:
        """The best pairs of (N, R, 4) proposal and class, from (N * R, ...) `features` and `scores`.

        Each class has a box of its own, so each candidate scores for one class alone.
        """
        count = proposals.shape[0]
        scores = scores.reshape(count, -1, self.classes) * (box_area(proposals) > 0)[..., None]
        scores, pairs = best(scores.flatten(1), MOST_CANDIDATES)
        offsets = take(self.regress(features).float().view(count, -1, 4), pairs)
        boxes = boxes_from_offsets(take(proposals, pairs // self.classes), offsets, VARIANCES)
        own_class = (pairs % self.classes)[..., None] == torch.arange(self.classes, device=pairs.device)
        return boxes, scores[..., None] * own_class
