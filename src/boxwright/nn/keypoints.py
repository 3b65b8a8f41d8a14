"""Detection as finding points: heatmaps with a bump at each, their loss, and their peaks."""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from boxwright.nn.assigners import in_ignored_regions
from boxwright.nn.grid import Grid, as_rows
from boxwright.nn.losses import focal_surprise
from boxwright.nn.network import Targets
from boxwright.nn.selection import best

NEAR_MISS_IOU = 0.3
TILT = 2e-5  # of logits, per cell: more than rounding changes, and far less than a real peak stands out


def near_miss_radius(sizes: Tensor, iou: float = NEAR_MISS_IOU) -> Tensor:
    """How far boxes of (M, 2) `sizes` can move along both axes at once and still overlap by `iou`."""
    return sizes * (1 - math.sqrt(2 * iou / (1 + iou)))


class Bumps(NamedTuple):
    """What a heatmap should show for M points, and the K cells around each that learn to describe it."""

    heat: Tensor  # (N, A, C), one in a point's own cell and falling off around it
    cells: Tensor  # (M, K)
    shares: Tensor  # (M, K) how much each of those counts; a row adds up to one


@torch.no_grad()
def gaussian_bumps(points: Tensor, objects: Targets, grid: Grid, pictures: int, classes: int) -> Bumps:
    """A Gaussian at each of the objects' (M, 2) `points`, as wide as a miss would still be a fair box."""
    (rows, columns), stride = grid.shapes[0], grid.level_strides[0]
    last = points.new_tensor([columns - 1, rows - 1])
    own = (points // stride).clamp(min=0).minimum(last)  # a corner may lie on the picture's far edge
    deviations = (near_miss_radius(objects.boxes[:, 2:] - objects.boxes[:, :2]) / stride + 0.5) / 3
    steps = torch.arange(max(rows, columns), device=points.device)
    across, down = (((steps - own[..., None]) / deviations[..., None]) ** 2).unbind(1)
    # The limit keeps clear of denormal numbers, which a CPU is very slow with.
    bumps = (-(down[:, :rows, None] + across[:, None, :columns]).clamp(max=40) / 2).exp().flatten(1)

    planes = objects.picture * classes + objects.labels
    heat = bumps.new_zeros(pictures * classes, rows * columns)
    heat.scatter_reduce_(0, planes[:, None].expand_as(bumps), bumps, "amax")

    # A peak often comes out one cell off, so the neighbours learn too, unless another point is nearer.
    cells, exist = grid.cells_around((own + 0.5) * stride, 1)
    heights = bumps.gather(1, cells)
    heights = heights * (exist & (heights == heat[planes[:, None], cells]))
    return Bumps(heat.view(pictures, classes, -1).mT, cells, heights / heights.sum(1, keepdim=True))


def heatmap_loss(logits: Tensor, heat: Tensor, grid: Grid, targets: Targets) -> Tensor:
    """The sum of a focal loss over (N, C, H, W) `logits` that goes easy on near misses (Law and Deng, 2018).

    Only the top of a bump is a positive, but a negative counts (1 - heat)^4 times.
    """
    logits = as_rows(logits, logits.shape[1])
    counted = ~in_ignored_regions(grid.centres, targets, len(logits))[..., None]
    positive = heat == 1
    wrongness = torch.where(positive, -logits, logits)
    weights = torch.where(positive, 1.0, (1 - heat).square().square() * counted)
    return (weights * focal_surprise(wrongness)).sum()


def shared_l1(predicted: Tensor, wanted: Tensor, bumps: Bumps) -> Tensor:
    """The sum of the absolute errors of the (M, K, D) predictions around each point, by their shares."""
    return ((predicted - wanted).abs() * bumps.shares[..., None]).sum()


class Peaks(NamedTuple):
    """(N, K) each, best first. If there are fewer than K peaks, the rest are cell 0 with a score of 0."""

    scores: Tensor
    labels: Tensor
    cells: Tensor


def find_peaks(logits: Tensor, count: int) -> Peaks:
    """The `count` highest cells of (N, C, H, W) `logits` that top their eight neighbours."""
    classes, rows, columns = logits.shape[1:]
    # Tilted a little, a plateau has one peak, and the same one in every runtime.
    down, across = (torch.arange(side, device=logits.device).float() for side in (rows, columns))
    tilted = logits.float() - TILT * (2 * down[:, None] + across)
    is_peak = tilted == functional.max_pool2d(tilted, 3, 1, 1)
    scores, places = best(as_rows(logits.float().sigmoid() * is_peak, classes).flatten(1), count)
    places = places * (scores > 0)
    return Peaks(scores, places % classes, places // classes)
