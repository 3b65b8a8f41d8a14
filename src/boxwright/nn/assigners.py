"""Assigners: they decide which prediction learns which object."""

from typing import NamedTuple

import torch
from torch import Tensor

from boxwright.core.boxes import overlap
from boxwright.nn.coders import centres_and_sizes
from boxwright.nn.grid import Grid, contains
from boxwright.nn.network import Targets

BACKGROUND, IGNORED = -1, -2  # in a match, where the other values are rows of `Targets`
_TABLE_CELLS, _FAVOURITES = 2**21, 8


@torch.no_grad()
def assign_by_iou(
    boxes: Tensor, targets: Targets, pictures: int, positive: float, negative: float, serve_all: bool = True
) -> Tensor:
    """Match anchors (A, 4), or each picture's own boxes (N, A, 4), to the rows of `targets.objects`: (N, A).

    A box learns the object that it overlaps most, if by `positive` or more. Under `negative` it is
    background, and in between it is ignored. With `serve_all`, each object also gets its best box.
    """
    objects = targets.objects
    match = torch.full((pictures, boxes.shape[-2]), BACKGROUND, device=boxes.device)
    boxes = boxes.mT.contiguous().mT.expand(pictures, -1, -1)  # each side in one run of memory
    for picture in objects.picture.unique().tolist():
        rows = (objects.picture == picture).nonzero()[:, 0]
        own, most, favourites = match[picture], boxes.new_zeros(boxes.shape[1]), []
        for part in _in_parts(rows, boxes.shape[1]):
            iou = overlap(objects.boxes[part, None], boxes[picture], xp=torch)
            highest = iou.amax(0)
            found = (highest >= positive) & (highest > most)
            own[found], most = part[iou[:, found].argmax(0)], torch.maximum(most, highest)
            favourites += [iou.topk(min(_FAVOURITES, iou.shape[1]), dim=1)] if serve_all else []
        own[(most >= negative) & (most < positive)] = IGNORED
        if serve_all:
            own[_best_for_each(*map(torch.cat, zip(*favourites, strict=True)))] = rows
    centres, _ = centres_and_sizes(boxes)
    return match.masked_fill_((match == BACKGROUND) & in_ignored_regions(centres, targets, pictures), IGNORED)


def _in_parts(rows: Tensor, columns: int) -> tuple[Tensor, ...]:
    """`rows`, few enough at a time that a table against `columns` stays small in any crowd."""
    return rows.split(max(1, _TABLE_CELLS // max(1, columns)))


def _best_for_each(overlaps: Tensor, choices: Tensor) -> Tensor:
    """The first of each object's (M, K) `choices` that no closer object has taken."""
    chosen, taken = choices[:, 0].clone(), set[int]()
    if len(chosen.unique()) < len(chosen):
        for row in overlaps[:, 0].argsort(descending=True).tolist():
            chosen[row] = next((each for each in choices[row].tolist() if each not in taken), chosen[row])
            taken.add(int(chosen[row]))
    return chosen


def in_ignored_regions(points: Tensor, targets: Targets, pictures: int) -> Tensor:
    """(N, A): which of (A, 2) or (N, A, 2) points lie in a crowd or difficult region: no background."""
    points = points.expand(pictures, -1, -1)
    covering = points.new_zeros(points.shape[:2])
    for part in _in_parts(targets.ignored.nonzero()[:, 0], points.shape[1]):
        inside = contains(targets.boxes[part, None], points[targets.picture[part]])
        covering.index_add_(0, targets.picture[part], inside.float())
    return covering > 0


class Assignment(NamedTuple):
    """One row per positive cell."""

    picture: Tensor
    cell: Tensor
    target: Tensor  # the row in `Targets` that the cell learns
    quality: Tensor  # the score that it should give that object


@torch.no_grad()
def assign_task_aligned(
    grid: Grid, boxes: Tensor, logits: Tensor, targets: Targets, top: int = 10, radius: int = 2
) -> Assignment:
    """Give each object the cells that already both recognise and locate it best (TOOD, Feng et al., 2021).

    `boxes` (N, A, 4) and `logits` (N, A, C) are the current predictions. Only cells within `radius` of an
    object's centre compete, so the cost grows with the number of objects and not with the picture's area.
    """
    truth, picture = targets.boxes[:, None], targets.picture[:, None]
    centres, sizes = centres_and_sizes(truth)
    cells, allowed = grid.cells_around(centres[:, 0], radius)

    # A box smaller than a cell may hold no cell's centre, so it reaches as far as its nearest neighbours.
    reach = torch.maximum(sizes / 2, grid.strides[0])
    allowed &= contains(torch.cat([centres - reach, centres + reach], dim=-1), grid.centres[cells])

    iou = overlap(boxes[picture, cells], truth, xp=torch)
    score = logits[picture, cells, targets.labels[:, None]].sigmoid()
    alignment = (score.sqrt() * iou**6).clamp(min=1e-30) * allowed
    alignment, best = alignment.topk(top, dim=1)
    cells, iou = cells.gather(1, best), iou.gather(1, best) * (alignment > 0)

    # A cell that several objects want goes to the one that it overlaps most.
    slot = picture * boxes.shape[1] + cells
    most = iou.new_zeros(boxes.shape[0] * boxes.shape[1]).scatter_reduce(
        0, slot.flatten(), iou.flatten(), "amax"
    )
    alignment = alignment * (iou == most[slot])

    # The best cell of an object should score its best IoU, and the others in proportion.
    quality = alignment / alignment.amax(1, keepdim=True).clamp(min=1e-30) * iou.amax(1, keepdim=True)
    target, rank = alignment.nonzero(as_tuple=True)
    return Assignment(targets.picture[target], cells[target, rank], target, quality[target, rank])
