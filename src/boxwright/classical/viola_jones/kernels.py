"""Integral images, and running a cascade on 16 neighbouring windows at once."""

from typing import Any

import numpy as np

from boxwright.classical.lanes import WIDTH, bits, inlined, kernel, lane, load, root, spread, store, where

SUMS, SQUARES, TILTED = range(3)  # the tables
STUMP, TREE_TOP, BRANCH = range(3)  # the roles of a node


@kernel
def fill_tables(grey: np.ndarray, tables: np.ndarray) -> None:
    """Write the integral images of `grey` and of its squares into zeroed (tables, rows, stride, columns).

    Column `x` is kept at `[x % stride, x // stride]`, so that windows a stride apart are neighbours in
    memory. Totals may wrap around, since the differences that are taken of them do not.
    """
    height, width = grey.shape
    stride = tables.shape[2]
    sums, squares = np.zeros(width + 1, np.int32), np.zeros(width + 1, np.int32)
    for y in range(height):
        total = total_squares = np.int64(0)
        for x in range(width):
            value = np.int64(grey[y, x])
            total += value
            total_squares += value * value
            sums[x + 1], squares[x + 1] = total, total_squares
        for table, row in ((SUMS, sums), (SQUARES, squares)):
            for phase in range(stride):
                above, target, source = tables[table, y, phase], tables[table, y + 1, phase], row[phase:]
                if stride == 1:
                    for x in range(width + 1):
                        target[x] = above[x] + source[x]
                else:
                    for x in range((width + 2 - phase) // 2):
                        target[x] = above[x] + source[2 * x]


@inlined
def _rectangle(tables: np.ndarray, at: int, offsets: np.ndarray, node: Any, first: int) -> Any:
    upper = load(tables, at + offsets[node, first]) - load(tables, at + offsets[node, first + 1])
    return upper - load(tables, at + offsets[node, first + 2]) + load(tables, at + offsets[node, first + 3])


@kernel
def run_cascade(
    tables: np.ndarray,
    rows: int,
    columns: int,
    corners: np.ndarray,
    nodes: tuple[np.ndarray, ...],
    stages: tuple[np.ndarray, ...],
    area: float,
    contrast: float,
    least_depth: int,
    found: np.ndarray,
) -> int:
    """Write column, row, stages passed and last margin of each window that passes `least_depth` stages.

    `corners` has table, x and y of each node's 12 corners, and a last row for the window's own two sums.
    The lanes run until all have been rejected: that costs no more than one window would. Returns the count.
    """
    weights, splits, votes, children, roles = nodes
    ends, thresholds, carries = stages
    _, table_rows, stride, table_columns = tables.shape
    pitch = stride * table_columns
    offsets = np.empty(corners.shape[:2], np.int32)
    for entry in range(len(corners)):
        for corner in range(12):
            table, x, y = corners[entry, corner, 0], corners[entry, corner, 1], corners[entry, corner, 2]
            column = x if stride == 1 else (x & 1) * table_columns + (x >> 1)
            offsets[entry, corner] = (table * table_rows + y) * pitch + column
    branches = np.empty((len(splits), WIDTH), np.float32)
    own, count = len(splits), 0

    for row in range(rows):
        for column in range(0, columns, WIDTH):
            at = row * stride * pitch + column
            total = _rectangle(tables, at, offsets, own, 0)
            # Area times standard deviation. Scaling each split by it is what normalises the variance.
            norm = root(_rectangle(tables, at, offsets, own, 4) * area - total * total)
            alive = bits(area * contrast < norm) & ((1 << min(WIDTH, columns - column)) - 1)
            score, depth, start = spread(0), 0, 0
            while alive and depth < len(ends):
                score = score * carries[depth]
                for signed in range(start, ends[depth]):
                    node = np.uint64(signed)  # spares a check for negative indices at every use
                    value = _rectangle(tables, at, offsets, node, 0) * weights[node, 0]
                    value += _rectangle(tables, at, offsets, node, 4) * weights[node, 1]
                    if weights[node, 2] != 0:
                        value += _rectangle(tables, at, offsets, node, 8) * weights[node, 2]
                    below = value < norm * splits[node]
                    if roles[node] == STUMP:
                        score += where(below, votes[node, 0], votes[node, 1])
                        continue
                    left, right = children[node, 0], children[node, 1]
                    vote = where(
                        below,
                        spread(votes[node, 0]) if left < 0 else load(branches, left * WIDTH),
                        spread(votes[node, 1]) if right < 0 else load(branches, right * WIDTH),
                    )
                    if roles[node] == BRANCH:
                        store(branches, signed * WIDTH, vote)
                    else:
                        score += vote
                margin = score - thresholds[depth]
                passed = alive & bits(margin >= 0)
                ended = alive if depth + 1 == len(ends) else alive & ~passed
                if ended and depth + 1 >= least_depth:
                    for index in range(WIDTH):
                        reached = depth + (passed >> index & 1)
                        if ended >> index & 1 and reached >= least_depth:
                            found[count, 0], found[count, 1] = column + index, row
                            found[count, 2], found[count, 3] = reached, lane(margin, index)
                            count += 1
                alive, start = passed, ends[depth]
                depth += 1
    return count
