"""Compiled NMS that compares a box only with its neighbours.

Boxes take their turns best first. Each asks a grid of earlier boxes which of them overlap it, and then joins
the grid if it may suppress others. Two facts keep that question local. If IoU(a, b) > t, then

- b's size is between t and 1 / t times a's, so only grids of a similar cell size are searched, and
- b reaches a's core, which is a with a share t cut from each side: from t = 0.5, its centre alone.

There is one grid, or level, for every factor of four in size, so a box covers at most four cells of its own.
Cells are linked lists in a hash table, so neither far-flung coordinates nor many classes cost memory.
"""

import heapq
from typing import Any, NamedTuple

import numpy as np

from boxwright.core.compiling import njit

Array = Any

_LEVELS = 64
_TYPICAL = _LEVELS // 2  # the level of a box of typical size
_CELL_SIZES = 2.0 * 4.0 ** (np.arange(_LEVELS) - _TYPICAL)
_CELL_SIZES[-1] = np.inf
_CELLS_PER_UNIT = 1 / _CELL_SIZES
_FARTHEST_CELL = 2.0**30
_SLACK = 1e-6  # widens a search, so that rounding never hides a neighbour
_LINKS_PER_BOX = 5  # its level's list, and four cells
_USED, _LOWEST, _HIGHEST = range(_LEVELS, _LEVELS + 3)

# These functions allocate nothing, so they can do without reference counts, which would double their time.
_compiled = njit(cache=True, nogil=True, error_model="numpy", _nrt=False)


class _Grid(NamedTuple):
    scale_x: float  # from pixels to units of a typical box
    scale_y: float
    heads: Array  # the newest link of each level's list, then of each bucket's; 0 ends a list
    links: Array  # (L, 2) a box and the next link
    census: Array  # boxes per level, then the links used and the lowest and highest level
    hits: Array  # the boxes that the last search found
    is_hit: Array  # for each box; a search may meet one box in several cells


def suppressors_by_grid(boxes: Array, classes: Array, iou: float, one_pass: bool, best: bool) -> Array:
    """For each ranked box, the rank of a box that suppresses it (the best one if `best`), or -1."""
    suppressors = np.full(len(boxes), -1)
    _suppress(_empty_grid(boxes), boxes, classes, iou, one_pass, best, suppressors)
    return suppressors


def soften(boxes: Array, classes: Array, iou: float, scores: Array, threshold: float) -> tuple[Array, Array]:
    """Linear Soft-NMS of ranked boxes: the ranks that stay, best first, and their lowered scores."""
    kept, links_seen = np.zeros((2, len(boxes)), np.int64)
    count = _soften(_empty_grid(boxes), boxes, classes, iou, scores, threshold, kept, links_seen)
    return kept[:count], scores[kept[:count]]


def _empty_grid(boxes: Array) -> _Grid:
    count = len(boxes)
    sample = boxes[:: count // 31 + 1]
    typical = np.sort(sample[:, 2:] - sample[:, :2], axis=0)[len(sample) // 2].tolist()
    scale_x, scale_y = (1 / side if 1e-100 < side < 1e100 else 1.0 for side in typical)
    heads = np.zeros(_LEVELS + (2 << count.bit_length()), np.int32)
    census = np.zeros(_LEVELS + 3, np.int64)
    census[_LOWEST] = _LEVELS
    links = np.empty((_LINKS_PER_BOX * count + 1, 2), np.int32)
    return _Grid(scale_x, scale_y, heads, links, census, np.empty(count, np.int32), np.zeros(count, bool))


@_compiled
def _size(grid: _Grid, boxes: Array, box: int) -> float:
    """The longer side in units, or 0 for a box with no area, which overlaps nothing."""
    width = (boxes[box, 2] - boxes[box, 0]) * grid.scale_x
    height = (boxes[box, 3] - boxes[box, 1]) * grid.scale_y
    return max(width, height) if width > 0 and height > 0 else 0.0


@_compiled
def _level(size: float) -> int:
    """The finest level whose cells are at least `size` wide."""
    level = _TYPICAL
    while size > _CELL_SIZES[level]:
        level += 1
    while level > 0 and size <= _CELL_SIZES[level - 1]:
        level -= 1
    return level


@_compiled
def _cell(position: float, scale: float, level: int) -> int:
    return int(
        min(max(position * (scale * _CELLS_PER_UNIT[level]), -_FARTHEST_CELL), _FARTHEST_CELL) + 2.0**31
    )


@_compiled
def _bucket(grid: _Grid, label: int, level: int, column: int, row: int) -> int:
    mixed = (((label * _LEVELS + level) * 0x9E3779B1 + row) * 0x5851F42D4C957F2D) >> 32
    return _LEVELS + ((mixed + column) & (len(grid.heads) - _LEVELS - 1))


@_compiled
def _iou(boxes: Array, a: int, b: int) -> float:
    width = min(boxes[a, 2], boxes[b, 2]) - max(boxes[a, 0], boxes[b, 0])
    height = min(boxes[a, 3], boxes[b, 3]) - max(boxes[a, 1], boxes[b, 1])
    shared = max(width, 0.0) * max(height, 0.0)
    area_a = (boxes[a, 2] - boxes[a, 0]) * (boxes[a, 3] - boxes[a, 1])
    area_b = (boxes[b, 2] - boxes[b, 0]) * (boxes[b, 3] - boxes[b, 1])
    return shared / (area_a + area_b - shared)


@_compiled
def _link(grid: _Grid, head: int, box: int) -> None:
    grid.census[_USED] += 1
    link = grid.census[_USED]
    grid.links[link, 0], grid.links[link, 1] = box, grid.heads[head]
    grid.heads[head] = link


@_compiled
def _insert(grid: _Grid, boxes: Array, classes: Array, box: int) -> None:
    size = _size(grid, boxes, box)
    if size == 0:
        return
    level = _level(size * (1 + _SLACK))
    grid.census[level] += 1
    grid.census[_LOWEST] = min(grid.census[_LOWEST], level)
    grid.census[_HIGHEST] = max(grid.census[_HIGHEST], level)
    _link(grid, level, box)
    left, top = _cell(boxes[box, 0], grid.scale_x, level), _cell(boxes[box, 1], grid.scale_y, level)
    for row in range(top, min(_cell(boxes[box, 3], grid.scale_y, level), top + 1) + 1):
        for column in range(left, min(_cell(boxes[box, 2], grid.scale_x, level), left + 1) + 1):
            _link(grid, _bucket(grid, classes[box], level, column, row), box)


@_compiled
def _search(grid: _Grid, boxes: Array, classes: Array, box: int, iou: float, since: int, every: bool) -> int:
    """Count, and put in `grid.hits`, one or `every` box that overlaps `box` and joined after link `since`."""
    size = _size(grid, boxes, box)
    if size == 0:
        return 0
    inset = min(iou, 0.5) * (1 - _SLACK)
    inset_x, inset_y = inset * (boxes[box, 2] - boxes[box, 0]), inset * (boxes[box, 3] - boxes[box, 1])
    count = 0
    highest = min(_level(size / iou * (1 + 2 * _SLACK)), grid.census[_HIGHEST])
    lowest = max(_level(size * iou), grid.census[_LOWEST])
    for level in range(lowest, highest + 1):
        left = _cell(boxes[box, 0] + inset_x, grid.scale_x, level)
        right = _cell(boxes[box, 2] - inset_x, grid.scale_x, level)
        top = _cell(boxes[box, 1] + inset_y, grid.scale_y, level)
        bottom = _cell(boxes[box, 3] - inset_y, grid.scale_y, level)
        # With more cells to visit than the level has boxes, its own list is the shorter way.
        whole_level = (right - left + 1) * (bottom - top + 1) > grid.census[level]
        if whole_level:
            right, bottom = left, top
        for row in range(top, bottom + 1):
            for column in range(left, right + 1):
                link = grid.heads[level if whole_level else _bucket(grid, classes[box], level, column, row)]
                while link > since:
                    other, link = grid.links[link, 0], grid.links[link, 1]
                    if _iou(boxes, other, box) > iou and classes[other] == classes[box]:
                        if not every:
                            grid.hits[0] = other
                            return 1
                        if not grid.is_hit[other]:
                            grid.hits[count], grid.is_hit[other] = other, True
                            count += 1
    for hit in range(count):
        grid.is_hit[grid.hits[hit]] = False
    return count


@_compiled
def _suppress(
    grid: _Grid, boxes: Array, classes: Array, iou: float, one_pass: bool, best: bool, suppressors: Array
) -> None:
    for box in range(len(boxes)):
        count = _search(grid, boxes, classes, box, iou, np.int64(0), best)
        for hit in range(count):
            if hit == 0 or grid.hits[hit] < suppressors[box]:
                suppressors[box] = grid.hits[hit]
        if one_pass or count == 0:
            _insert(grid, boxes, classes, box)


@njit(cache=True, nogil=True)
def _soften(
    grid: _Grid,
    boxes: Array,
    classes: Array,
    iou: float,
    scores: Array,
    threshold: float,
    kept: Array,
    links_seen: Array,
) -> int:
    # Scores only fall, so a box needs its score brought up to date only when it reaches the top of the queue.
    queue = [(-scores[box], box) for box in range(len(boxes))]  # ranked, and so already a heap
    count = 0
    while queue:
        box = heapq.heappop(queue)[1]
        hits = _search(grid, boxes, classes, box, iou, links_seen[box], np.bool_(True))
        links_seen[box] = grid.census[_USED]
        for hit in range(hits):
            scores[box] *= 1 - _iou(boxes, grid.hits[hit], box)
        if hits == 0:
            _insert(grid, boxes, classes, box)
            kept[count] = box
            count += 1
        elif scores[box] >= threshold and scores[box] > 0:
            heapq.heappush(queue, (-scores[box], box))
    return count
