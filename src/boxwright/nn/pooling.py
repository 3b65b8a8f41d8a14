"""From regions of any size to features of one size. Regions are (R, 5) rows of picture, x1, y1, x2, y2."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torchvision import ops

from boxwright.core.boxes import box_area

SIDE = 7
PYRAMID = (4, 2, 1)
_SAMPLES = 2  # along each side of a bin


def as_regions(boxes: Tensor) -> Tensor:
    """Each picture's (N, R, 4) boxes as (N * R, 5) regions."""
    picture = torch.ones_like(boxes[..., :1]).cumsum(0) - 1
    return torch.cat([picture, boxes], dim=2).reshape(-1, 5)


def roi_pool(features: Tensor, regions: Tensor, stride: int, side: int = SIDE) -> Tensor:
    """(R, C, side, side) maxima, with each region and its bins rounded to whole cells (Girshick, 2015)."""
    return ops.roi_pool(features.float(), regions, side, 1 / stride)


def pyramid_pool(features: Tensor, regions: Tensor, stride: int) -> Tensor:
    """(R, 21 * C): spatial pyramid pooling, into 4x4, 2x2 and 1x1 bins (He et al., 2014)."""
    return torch.cat([roi_pool(features, regions, stride, side).flatten(1) for side in PYRAMID], dim=1)


def roi_align(
    features: Tensor, regions: Tensor, stride: int, side: int = SIDE, aligned: bool = True
) -> Tensor:
    """(R, C, side, side) means of bilinear samples, with no rounding (He et al., 2017).

    Unless `aligned`, the samples lie half a cell off, which older weights have learnt to expect.
    """
    return ops.roi_align(features.float(), regions, side, 1 / stride, _SAMPLES, aligned)


def level_for(boxes: Tensor, strides: Sequence[int]) -> Tensor:
    """FPN's rule: a region of 224 pixels is pooled at stride 16, one of half that side at 8, and so on."""
    octaves = torch.log2(box_area(boxes).sqrt().clamp(min=1) * (16 / 224 / strides[0])) + 1e-6
    return octaves.floor().clamp(0, len(strides) - 1).long()


def align_on_levels(
    levels: Sequence[Tensor], regions: Tensor, strides: Sequence[int], aligned: bool
) -> Tensor:
    """`roi_align` of each region on the level that suits its size."""
    chosen = level_for(regions[:, 1:], strides)
    rows = [(chosen == level).nonzero()[:, 0] for level in range(len(strides))]
    pooled = [
        roi_align(features, regions[own], stride, aligned=aligned)
        for features, own, stride in zip(levels, rows, strides, strict=False)
    ]
    return torch.cat(pooled).index_select(0, torch.cat(rows).argsort())
