"""The one matcher: which detections found an object.

A detection is judged at every IoU threshold and for every size range at once. Each such pair is a *lane*,
numbered `size * thresholds + threshold`, and a detection's verdicts are one bit per lane of an integer.
Lane 0, objects of any size at the first threshold, is what counts and mistakes are based on.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boxwright.core.annotations import Annotations
from boxwright.core.compiling import njit
from boxwright.core.ranking import best_first
from boxwright.metrics.neighbours import first_reaching, left_to_right
from boxwright.metrics.predictions import Predictions
from boxwright.metrics.protocols import SIZE_RANGES, Protocol

Integers = NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class Matches:
    """Verdicts on each row of the predictions."""

    by_score: Integers  # the rows, best first
    by_class: Integers  # the rows by class, and best first within each
    class_starts: Integers  # (classes + 1,) where each class begins in `by_class`
    hits: Integers  # the lanes in which it found an object
    excused: Integers  # the lanes in which it matched something that does not count
    sizes: NDArray[np.uint8]  # the size ranges that its own area lies in; none if it is past the cap
    ranks: NDArray[np.int32]  # its place among its class in its picture
    objects: NDArray[np.int32]  # the row of the ground truth that it matched in lane 0, or -1
    object_sizes: NDArray[np.uint8]  # for each row of the ground truth, the size ranges that it counts in

    @cached_property
    def is_hit(self) -> NDArray[np.bool_]:
        return (self.hits & 1).astype(bool)

    @cached_property
    def is_counted(self) -> NDArray[np.bool_]:
        """Hits and false alarms, as opposed to boxes on crowds and boxes past the cap."""
        return self.is_hit | ((self.objects < 0) & (self.sizes & 1).astype(bool))


def match(truth: Annotations, found: Predictions, classes: int, rules: Protocol) -> Matches:
    by_score = best_first(found.scores)
    by_class, class_starts = _regroup(by_score, found.labels, classes)
    by_picture, _ = _regroup(by_class, found.picture_of_box, len(found))
    object_order, reach = left_to_right(truth.boxes, truth.picture_of_box * classes + truth.labels)
    in_range = (truth.areas[:, None] >= SIZE_RANGES[:, 0]) & (truth.areas[:, None] <= SIZE_RANGES[:, 1])
    object_sizes = np.packbits(in_range & ~truth.ignored[:, None], axis=1, bitorder="little").ravel()

    count = len(by_score)
    hits, excused, sizes = np.zeros(count, np.int64), np.zeros(count, np.int64), np.zeros(count, np.uint8)
    ranks, objects = np.zeros(count, np.int32), np.full(count, -1, np.int32)
    _match(
        (found.offsets, by_picture, found.boxes, found.labels),
        (truth.offsets, object_order, truth.boxes[object_order], truth.labels[object_order], reach),
        (object_sizes[object_order], truth.crowd[object_order], truth.ignored[object_order]),
        np.minimum(rules.matched_ious, 1 - 1e-10),  # so that rounding cannot fail a perfect box
        (min(rules.max_detections or count, count), rules.second_choice, float(rules.inclusive)),
        (hits, excused, sizes, ranks, objects),
        np.zeros(len(object_order), np.int64),
        (np.empty(len(object_order)), np.empty(len(object_order), np.int64), np.empty(len(object_order))),
    )
    return Matches(by_score, by_class, class_starts, hits, excused, sizes, ranks, objects, object_sizes)


def _regroup(order: Integers, keys: Integers, key_count: int) -> tuple[Integers, Integers]:
    """`order` regrouped by key with a counting sort, and where each group starts."""
    starts = np.zeros(key_count + 1, np.int64)
    np.cumsum(np.bincount(keys, minlength=key_count), out=starts[1:])
    grouped = np.empty_like(order)
    narrow = keys.astype(np.min_scalar_type(key_count))  # so that the random reads stay in the cache
    _deal(order, narrow[order].astype(np.int64), starts.copy(), grouped)
    return grouped, starts


@njit(cache=True, nogil=True)
def _deal(order: Any, keys: Any, next_free: Any, grouped: Any) -> None:
    for position in range(len(order)):
        grouped[next_free[keys[position]]] = order[position]
        next_free[keys[position]] += 1


@njit(cache=True, nogil=True)
def _side(low: float, high: float) -> float:
    """`high - low`, or the short decimal that gives `high` when added to `low`.

    COCO files state sides, and (0.1 + 32) - 0.1 is not 32: without this a box whose area or IoU is exactly
    on a limit could fall on the other side of it than in pycocotools.
    """
    stated = np.rint((high - low) * 1e6) / 1e6
    return stated if low + stated == high else high - low


@njit(cache=True, nogil=True, error_model="numpy")
def _match(
    found: Any, truth: Any, flags: Any, ious: Any, rules: Any, verdicts: Any, taken: Any, scratch: Any
) -> None:
    """Fill `verdicts`. Detections and objects both come by picture, then class.

    Within those, detections come best first and objects `left_to_right`.
    """
    offsets, order, boxes, labels = found
    object_offsets, object_rows, object_boxes, object_labels, reach = truth
    object_sizes, crowd, ignored = flags
    cap, second_choice, pad = rules
    hits, excused, sizes, ranks, objects = verdicts
    object_areas, near, near_ious = scratch
    lowest_iou = 1.0
    for iou in ious:
        lowest_iou = min(lowest_iou, iou)
    for index in range(len(object_areas)):
        width = _side(object_boxes[index, 0], object_boxes[index, 2]) + pad
        object_areas[index] = width * (_side(object_boxes[index, 1], object_boxes[index, 3]) + pad)

    for picture in range(len(offsets) - 1):
        first = last = object_offsets[picture]
        label, rank = -1, 0
        for position in range(offsets[picture], offsets[picture + 1]):
            row = order[position]
            rank += 1
            if labels[row] != label:
                label, rank = labels[row], 0
                while last < object_offsets[picture + 1] and object_labels[last] <= label:
                    last += 1
                while first < last and object_labels[first] < label:
                    first += 1
            ranks[row] = rank
            if rank >= cap:
                continue
            x1, y1, x2, y2 = boxes[row, 0], boxes[row, 1], boxes[row, 2], boxes[row, 3]
            area = (_side(x1, x2) + pad) * (_side(y1, y2) + pad)
            for size in range(len(SIZE_RANGES)):
                sizes[row] |= ((area >= SIZE_RANGES[size, 0]) & (area <= SIZE_RANGES[size, 1])) << size

            near_count = 0
            for index in range(first_reaching(reach, first, last, x1 - pad), last):
                if object_boxes[index, 0] > x2 + pad:
                    break
                width = min(x2, object_boxes[index, 2]) - max(x1, object_boxes[index, 0]) + pad
                height = min(y2, object_boxes[index, 3]) - max(y1, object_boxes[index, 1]) + pad
                shared = max(width, 0.0) * max(height, 0.0)
                iou = shared / (area if crowd[index] else area + object_areas[index] - shared)
                if iou >= lowest_iou:
                    near[near_count], near_ious[near_count] = index, iou
                    near_count += 1
            if near_count == 0:
                continue

            lane = 1
            for size in range(len(SIZE_RANGES)):
                for threshold in ious:
                    best, best_iou, best_is_preferred = -1, 0.0, False
                    for candidate in range(near_count):
                        index, iou = near[candidate], near_ious[candidate]
                        if iou < threshold or (second_choice and taken[index] & lane):
                            continue
                        # COCO prefers any object that counts, and the last of equals; VOC takes the first
                        # of the closest, difficult or not.
                        preferred = (
                            object_sizes[index] >> size & 1 == 1 if second_choice else not crowd[index]
                        )
                        closer = iou > best_iou or (
                            iou == best_iou and (object_rows[index] > object_rows[best]) == second_choice
                        )
                        if preferred > best_is_preferred or (preferred == best_is_preferred and closer):
                            best, best_iou, best_is_preferred = index, iou, preferred
                    if best >= 0 and not taken[best] & lane:
                        if object_sizes[best] >> size & 1:
                            hits[row] |= lane
                        else:
                            excused[row] |= lane
                        if not ignored[best]:
                            taken[best] |= lane
                        if lane == 1:
                            objects[row] = object_rows[best]
                    lane <<= 1
