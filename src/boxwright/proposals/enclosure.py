"""Edge boxes' score: the strength of the contours that lie wholly inside a box (Zitnick and Dollár, 2014)."""

from typing import Any, NamedTuple

import cv2
import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

from boxwright.core.compiling import njit
from boxwright.proposals.contours import MIN_AFFINITY, Contours
from boxwright.proposals.edges import Plane

KAPPA = 1.2  # large boxes hold more edges, so a score is divided by this power of the perimeter


class Tables(NamedTuple):
    """Look-ups that make a box's score cost only as much as the groups that cross its sides."""

    anchored: NDArray[np.float64]  # integral image of the groups' strengths, each placed at its anchor
    spread: NDArray[np.float64]  # integral image of the edge pixels' strengths
    row_counts: NDArray[np.int32]  # (height, width + 1) the entries of `runs` before each pixel, by rows
    column_counts: NDArray[np.int32]  # (width, height + 1) and by columns
    runs: NDArray[np.uint32]  # the group of every edge pixel: row by row, then column by column
    norms: NDArray[np.float64]  # by width + height: what makes large and small boxes comparable


class Enclosure:
    """Scores (N, 4) int32 boxes that lie within one picture."""

    def __init__(self, contours: Contours, strengths: Plane) -> None:
        groups = contours.groups
        placed = np.zeros(groups.shape, np.float32)
        placed[contours.anchors[1:, 1], contours.anchors[1:, 0]] = contours.strengths[1:]
        anchored: np.ndarray = cv2.integral(placed, sdepth=cv2.CV_64F)
        spread: np.ndarray = cv2.integral(strengths * (groups > 0), sdepth=cv2.CV_64F)
        row_counts, by_rows = _runs(groups, 0)
        column_counts, by_columns = _runs(cv2.transpose(groups), len(by_rows))
        runs = np.concatenate([by_rows, by_columns])
        norms = (np.arange(sum(groups.shape) + 1).clip(1) / 2) ** -KAPPA
        self.contours = contours
        self.tables = Tables(anchored, spread, row_counts, column_counts, runs, norms)
        self.extent = np.tile(np.array(groups.shape[::-1], np.int32), 2)  # the largest value of each side

    def scores(self, boxes: np.ndarray, to_beat: float | np.ndarray) -> NDArray[np.float64]:
        """Each box's score, or 0 as soon as it is clear that it will not exceed `to_beat`."""
        return _score(np.ascontiguousarray(boxes), np.full(len(boxes), to_beat), self.contours, self.tables)

    def grown(self, boxes: np.ndarray, margins: int | np.ndarray) -> NDArray[np.int32]:
        wider = np.hstack([boxes[:, :2] - margins, boxes[:, 2:] + margins])
        return wider.clip(0, self.extent).astype(np.int32)

    def isolation(self, boxes: np.ndarray) -> NDArray[np.float64]:
        """The share of the edges in and around each box that are in it: low for a patch of a busy scene."""
        margins = (boxes[:, 2:] - boxes[:, :2]).sum(axis=1, keepdims=True) // 8
        inside = _box_sum(self.tables.spread, *boxes.T)
        return (inside + 1) / (_box_sum(self.tables.spread, *self.grown(boxes, margins).T) + 1)


@njit(cache=True, nogil=True)
def _runs(groups: np.ndarray, before: int) -> tuple[np.ndarray, np.ndarray]:
    counts = np.empty((groups.shape[0], groups.shape[1] + 1), np.int32)
    runs, count = np.empty(groups.size + 1, np.uint32), 0
    for y in range(groups.shape[0]):
        counts[y, 0] = before + count
        for x in range(groups.shape[1]):
            runs[count] = groups[y, x]
            count += groups[y, x] > 0
            counts[y, x + 1] = before + count
    return counts, runs[:count]


@register_jitable(inline="always")
def _box_sum(integral: np.ndarray, x1: Any, y1: Any, x2: Any, y2: Any) -> Any:
    """The sum over one box inside a kernel, or over arrays of boxes outside."""
    return integral[y2, x2] - integral[y1, x2] - integral[y2, x1] + integral[y1, x1]


@njit(cache=True, nogil=True, error_model="numpy")
def _score(boxes: np.ndarray, to_beat: np.ndarray, contours: Contours, tables: Tables) -> np.ndarray:
    _, strengths, anchors, starts, neighbours, affinities = contours
    anchored, spread, row_counts, column_counts, runs, norms = tables
    ties = np.zeros(len(strengths), np.float32)  # how surely each group's contour leaves the box
    tied = np.empty(len(strengths) + 1, np.uint32)
    scores = np.zeros(len(boxes))
    for row in range(len(boxes)):
        x1, y1, x2, y2 = boxes[row, 0], boxes[row, 1], boxes[row, 2], boxes[row, 3]
        if x2 <= x1 or y2 <= y1:
            continue
        # Edges in the middle of a box say little about where its sides should be.
        margin_x, margin_y = (x2 - x1) >> 2, (y2 - y1) >> 2
        middle = _box_sum(spread, x1 + margin_x, y1 + margin_y, x2 - margin_x, y2 - margin_y)
        enclosed = _box_sum(anchored, x1, y1, x2, y2) - middle
        norm = norms[x2 - x1 + y2 - y1]
        needed = to_beat[row] / norm
        if enclosed <= needed:
            continue

        count = 0
        for first, last in (
            (row_counts[y1, x1], row_counts[y1, x2]),
            (row_counts[y2 - 1, x1], row_counts[y2 - 1, x2]),
            (column_counts[x1, y1], column_counts[x1, y2]),
            (column_counts[x2 - 1, y1], column_counts[x2 - 1, y2]),
        ):
            for index in range(np.uint32(first), np.uint32(last)):
                group = runs[index]
                x, y = anchors[group, 0], anchors[group, 1]
                is_new = ties[group] == 0
                ties[group], tied[count] = 1, group
                count += is_new
                enclosed -= strengths[group] * (is_new & (x1 <= x) & (x < x2) & (y1 <= y) & (y < y2))

        # Whatever continues a group that crosses a side belongs to the outside too.
        done = 0
        while done < count and enclosed > needed:
            group = tied[done]
            done += 1
            for index in range(starts[group], starts[group + 1]):
                other, tie = neighbours[index], ties[group] * affinities[index]
                x, y = anchors[other, 0], anchors[other, 1]
                if (tie > max(ties[other], MIN_AFFINITY)) & (x1 <= x) & (x < x2) & (y1 <= y) & (y < y2):
                    enclosed -= (tie - ties[other]) * strengths[other]
                    tied[count] = other
                    count += ties[other] == 0
                    ties[other] = tie
        for position in range(count):
            ties[tied[position]] = 0
        if enclosed > needed:
            scores[row] = enclosed * norm
    return scores
