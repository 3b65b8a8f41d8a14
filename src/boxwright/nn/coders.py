"""Box coders: between boxes and the numbers that a network regresses."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

UNSCALED = (1.0, 1.0)
VARIANCES = (0.1, 0.2)  # SSD's units for shift and stretch, which bring typical offsets near one
_MOST_STRETCH = math.log(1000 / 16)  # keeps an untrained network's boxes finite


def centres_and_sizes(boxes: Tensor) -> tuple[Tensor, Tensor]:
    return (boxes[..., :2] + boxes[..., 2:]) / 2, boxes[..., 2:] - boxes[..., :2]


def boxes_around(centres: Tensor, sizes: Tensor) -> Tensor:
    """The reverse of `centres_and_sizes`."""
    return torch.cat([centres - sizes / 2, centres + sizes / 2], dim=-1)


def offsets_from_boxes(anchors: Tensor, boxes: Tensor, units: tuple[float, float] = UNSCALED) -> Tensor:
    """R-CNN's tx = (x - xa) / wa and tw = log(w / wa), and the same for y, each divided by its unit."""
    (origin, measure), (centre, size) = centres_and_sizes(anchors), centres_and_sizes(boxes)
    return torch.cat([(centre - origin) / measure / units[0], (size / measure).log() / units[1]], dim=-1)


def boxes_from_offsets(anchors: Tensor, offsets: Tensor, units: tuple[float, float] = UNSCALED) -> Tensor:
    """The reverse of `offsets_from_boxes`."""
    origin, measure = centres_and_sizes(anchors)
    stretch = (offsets[..., 2:] * units[1]).clamp(max=_MOST_STRETCH).exp()
    return boxes_around(origin + offsets[..., :2] * units[0] * measure, measure * stretch)


def boxes_from_distances(points: Tensor, distances: Tensor) -> Tensor:
    """Boxes whose left, top, right and bottom sides lie (..., 4) `distances` from (..., 2) `points`."""
    return torch.cat([points, points], dim=-1) + distances * distances.new_tensor([-1, -1, 1, 1])


def distances_from_boxes(points: Tensor, boxes: Tensor) -> Tensor:
    """The reverse of `boxes_from_distances`."""
    return torch.cat([points - boxes[..., :2], boxes[..., 2:] - points], dim=-1)


class Distribution(nn.Module):
    """A number as the mean of a distribution over fixed, rising `values` (Li et al., 2020).

    Classifying where a side lies is learnt in fewer steps than regressing it, and can express doubt.
    """

    values: Tensor

    def __init__(self, values: Sequence[float]) -> None:
        super().__init__()
        self.register_buffer("values", torch.tensor(values, dtype=torch.float32))

    def forward(self, logits: Tensor) -> Tensor:
        """(..., K) logits to (...) numbers."""
        # Softmax over so short an axis is ten times slower than this on a CPU.
        weights = logits.float().clamp(-60, 60).exp().reshape(-1, logits.shape[-1])
        with torch.autocast(logits.device.type, enabled=False):
            sums = torch.stack([self.values, torch.ones_like(self.values)]) @ weights.T
        return (sums[0] / sums[1]).view(logits.shape[:-1])

    def loss(self, logits: Tensor, wanted: Tensor) -> Tensor:
        """Cross-entropy with the two values around each `wanted` number, mixed so that their mean is it."""
        wanted = wanted.clamp(self.values[0], self.values[-1])[..., None]
        above = torch.bucketize(wanted, self.values).clamp(min=1)
        share = (wanted - self.values[above - 1]) / (self.values[above] - self.values[above - 1])
        surprise = -logits.float().log_softmax(-1)
        return torch.lerp(surprise.gather(-1, above - 1), surprise.gather(-1, above), share)[..., 0]
