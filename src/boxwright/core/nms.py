"""Non-maximum suppression: of the boxes that cover one object, keep the best.

Overlap is always computed in float64, so the input's type cannot overflow or round a box away.
Equal scores go to the lower index, and an IoU exactly at the limit does not suppress.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from boxwright.core.boxes import as_boxes, overlap
from boxwright.core.detections import Detections
from boxwright.core.errors import InputError, require_choice
from boxwright.core.ranking import best_first

METHODS = ("greedy", "one-pass", "soft", "merge", "none")

Boxes = NDArray[np.float64]
Indices = NDArray[np.int64]

# Loading Numba takes longer than a whole one-picture prediction, and doubles its memory. So `suppress`
# compares boxes in a plain table, until large tables have cost about as much time as the loading would.
_TABLE_CHEAP_BOXES, _TABLE_MAX_BOXES = 300, 1000
_table_cells_left = 100_000_000


def nms(boxes: ArrayLike, scores: ArrayLike, iou: float = 0.5, labels: ArrayLike | None = None) -> Indices:
    """The indices that greedy NMS keeps, best first. With `labels`, classes never suppress each other.

    Boxes with a NaN score or a coordinate that is not finite are dropped.
    """
    from boxwright.core.nms_grid import suppressors_by_grid

    order, ranked, classes = _rank(boxes, scores, labels, iou)
    if iou == 1 or len(order) < 2:
        return order
    return order[suppressors_by_grid(ranked, classes, float(iou), False, False) < 0]


def suppress(
    found: Detections,
    method: str = "greedy",
    iou: float = 0.5,
    agnostic: bool = False,
    threshold: float = 0.0,
) -> Detections:
    """Remove duplicates from `found`, and boxes that score under `threshold`; best first.

    - greedy: a box goes if a better box that was kept overlaps it by more than `iou`.
    - one-pass: a box goes if any better box does, kept or not.
    - soft: the box stays, with its score multiplied by one minus the overlap.
    - merge: as greedy, and each kept box becomes the score-weighted mean of those it stands for.
    - none: only sort.
    """
    require_choice("kind of NMS", method, METHODS)
    order, boxes, classes = _rank(found.boxes, found.scores, None if agnostic else found.labels, iou)
    count = np.count_nonzero(found.scores[order] >= threshold)
    order, boxes, classes = order[:count], boxes[:count], classes[:count]
    if method == "none" or iou == 1 or count < 2:
        return found[order]

    if method == "soft":
        from boxwright.core.nms_grid import soften

        ranks, scores = soften(
            boxes, classes, float(iou), found.scores[order].astype(float), float(threshold)
        )
        return replace(found[order[ranks]], scores=scores)

    suppressors = _suppressors(boxes, classes, iou, one_pass=method == "one-pass", best=method == "merge")
    kept = suppressors < 0
    if method != "merge":
        return found[order[kept]]
    groups = np.where(kept, np.arange(count), suppressors)
    weights = found.scores[order].astype(float).clip(1e-30, 1e30)
    sums = np.stack([np.bincount(groups, weights * side, count)[kept] for side in boxes.T], axis=1)
    totals = np.bincount(groups, weights, count)[kept]
    return replace(found[order[kept]], boxes=(sums / totals[:, None]).astype(np.float32))


def _rank(boxes: Any, scores: Any, labels: Any, iou: float) -> tuple[Indices, Boxes, Indices]:
    """Check the input. Return the usable rows best first, with their boxes and classes in that order."""
    if not 0 <= iou <= 1:
        raise InputError(f"the IoU limit of NMS must be between 0 and 1, not {iou}")
    boxes, scores = as_boxes(boxes), np.asarray(scores, np.float64)
    classes = np.zeros(scores.shape, np.int64) if labels is None else np.asarray(labels)
    if boxes.ndim != 2 or not scores.shape == classes.shape == (len(boxes),):
        shapes = f"{boxes.shape} and {scores.shape}" + (
            "" if labels is None else f", with labels {classes.shape}"
        )
        raise InputError(f"NMS needs boxes of shape (N, 4) and one score and label for each, not {shapes}")
    if classes.dtype.kind not in "iu":
        classes = np.unique(classes, return_inverse=True)[1]

    order = best_first(scores)
    if np.isnan(scores).any() or not np.isfinite(boxes).all():
        order = order[(np.isfinite(boxes).all(axis=1) & ~np.isnan(scores))[order]]
    return order, boxes.take(order, axis=0), classes.take(order).astype(np.int64, copy=False)


def _suppressors(boxes: Boxes, classes: Indices, iou: float, one_pass: bool, best: bool) -> Indices:
    """For each ranked box, the rank of a box that suppresses it (the best one if `best`), or -1."""
    global _table_cells_left
    count = len(boxes)
    if count > _TABLE_CHEAP_BOXES:
        _table_cells_left = _table_cells_left - count * count if count <= _TABLE_MAX_BOXES else 0
    if _table_cells_left > 0:
        return _suppressors_by_table(boxes, classes, iou, one_pass)

    from boxwright.core.nms_grid import suppressors_by_grid

    return suppressors_by_grid(boxes, classes, float(iou), one_pass, best)


def _suppressors_by_table(boxes: Boxes, classes: Indices, iou: float, one_pass: bool) -> Indices:
    count = len(boxes)
    x1, y1, x2, y2 = boxes.T.copy()
    # Cheap comparisons leave few pairs that touch, and only those need an IoU.
    starts_before = (x1[:, None] < x2) & (y1[:, None] < y2) & (classes[:, None] == classes)
    better, worse = np.divmod(np.flatnonzero(starts_before & starts_before.T), count)
    ordered = better < worse
    better, worse = better[ordered], worse[ordered]
    with np.errstate(all="ignore"):
        close = overlap(boxes.take(better, axis=0), boxes.take(worse, axis=0)) > iou

    suppressors = [-1] * count
    for first, second in zip(better[close].tolist(), worse[close].tolist(), strict=True):
        if suppressors[second] < 0 and (one_pass or suppressors[first] < 0):
            suppressors[second] = first
    return np.array(suppressors)
