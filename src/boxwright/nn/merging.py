"""Merging inside a network: the boxes on one object vote, where NMS would keep only the best."""

import torch
from torch import Tensor
from torch.nn import functional

from boxwright.core.boxes import overlap
from boxwright.nn.grid import Grid
from boxwright.nn.selection import best, survives_nms, take


def vote_with_neighbours(
    grid: Grid, boxes: Tensor, scores: Tensor, count: int = 500, iou: float = 0.65
) -> Tensor:
    """Replace the `count` best of (N, A, 4) boxes by a mean over the 3x3 cells around theirs.

    Neighbours err differently, so their mean is tighter than the one box that NMS keeps. Each counts by its
    score, and by how far its overlap exceeds `iou`; one that found another object does not count.
    """
    strength = scores.amax(2, keepdim=True)
    _, cells = best(strength[..., 0], count)
    # A step over a level's edge lands on a far cell, which counts only if it has found the same box.
    around = grid.neighbours(cells).flatten(1)
    own, others = take(boxes, cells)[:, :, None], take(boxes, around).view(*cells.shape, 9, 4)
    votes = take(strength, around).view(*cells.shape, 9) * (overlap(own, others, xp=torch) - iou).relu()
    moves = (votes[:, :, None] @ (others - own))[:, :, 0] / (votes.sum(2, keepdim=True) + 1e-12)
    return boxes.scatter(1, cells[..., None].expand(-1, -1, 4), own[:, :, 0] + moves)


def merge_greedily(boxes: Tensor, scores: Tensor, count: int, iou: float) -> tuple[Tensor, Tensor]:
    """Join the `count` best of (N, A, 4) boxes with (N, A, C) scores, class by class.

    From the best down, a box takes in all that are left and overlap it by more than `iou`. It becomes their
    score-weighted mean, and its evidence is the sum of their scores. Returns (N, K, 4) boxes and (N, K, C)
    evidence; both are zero for a box that was taken in.
    """
    classes = scores.shape[2]
    scores, places = best(scores.flatten(1), count)
    boxes, labels = take(boxes, places // classes), places % classes

    # Each class is moved to a place of its own, so that boxes of different classes never meet.
    span = boxes.flatten(1).amax(1) - boxes.flatten(1).amin(1)
    apart = boxes + (labels * span[:, None])[..., None]
    leads = survives_nms(apart, iou)

    # Tables of (N, leader, member). A box joins the first leader that is close to it, which may be itself.
    close = (overlap(apart[:, :, None], apart[:, None], xp=torch) > iou) & leads[..., None]
    claims = close.float()
    votes = claims * (claims.cumsum(1) == 1) * scores[:, None]
    evidence = votes.sum(2, keepdim=True)
    merged = (votes[..., None] * boxes[:, None]).sum(2) / evidence.clamp(min=1e-30)
    return merged, evidence * functional.one_hot(labels, classes).float()
