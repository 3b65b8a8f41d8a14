"""From verdicts to average precision, and to precision and recall at each score threshold."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boxwright.core.compiling import njit
from boxwright.metrics.matching import Integers

Floats = NDArray[np.float64]
FALLBACK_THRESHOLD = 0.25  # for a detector that found nothing, where every threshold is as bad


@dataclass(frozen=True, eq=False)
class Ranking:
    """Verdicts (see `Matches`) by class, and best first within each."""

    class_starts: Integers
    hits: Integers
    excused: Integers
    sizes: NDArray[np.uint8]


def average_precision(
    ranking: Ranking, objects: Integers, thresholds: int, recall_points: int, copies: Any = None
) -> Floats:
    """AP as (classes, sizes, thresholds), NaN where there is nothing to find.

    `objects` is (classes, sizes). Each detection counts `copies` times, once by default.
    """
    copies = np.ones(len(ranking.hits), np.int32) if copies is None else np.asarray(copies, np.int32)
    longest = np.diff(ranking.class_starts).max(initial=0)
    result = np.full((*objects.shape, thresholds), np.nan)
    _average_precision(
        (ranking.class_starts, ranking.hits, ranking.excused, ranking.sizes, copies),
        np.ascontiguousarray(objects, np.int64),
        np.linspace(0, 1, recall_points),
        (np.empty(longest, np.int64), np.empty(longest, np.int64), np.empty(objects.max(initial=0))),
        result,
    )
    return result


@njit(cache=True, nogil=True, error_model="numpy")
def _average_precision(ranking: Any, objects: Any, points: Any, scratch: Any, result: Any) -> None:
    class_starts, hits, excused, sizes, copies = ranking
    matched, false_before, precisions = scratch
    classes, size_count, thresholds = result.shape
    for label in range(classes):
        for size in range(size_count):
            total = objects[label, size]
            if total == 0:
                continue
            # Most detections match nothing at any threshold, so they are counted once for all of them.
            matched_count = false = 0
            for row in range(class_starts[label], class_starts[label + 1]):
                if hits[row] | excused[row]:
                    matched[matched_count], false_before[matched_count] = row, false
                    matched_count += 1
                else:
                    false += copies[row] * (sizes[row] >> size & 1)

            for threshold in range(thresholds):
                lane = 1 << (size * thresholds + threshold)
                found = false = 0
                for position in range(matched_count):
                    row = matched[position]
                    if hits[row] & lane:
                        for _ in range(copies[row]):
                            precisions[found] = (found + 1) / (found + 1 + false + false_before[position])
                            found += 1
                    elif not excused[row] & lane:
                        false += copies[row] * (sizes[row] >> size & 1)

                # Walk back along the curve, carrying the best precision at this recall or beyond.
                best = area = 0.0
                point = len(points) - 1
                while point >= 0 and points[point] > found / total:
                    point -= 1
                for hit in range(found - 1, -1, -1):
                    best = max(best, precisions[hit])
                    if len(points) == 0:
                        area += best
                    while point >= 0 and (hit == 0 or points[point] > hit / total):
                        area += best
                        point -= 1
                result[label, size, threshold] = area / (len(points) if len(points) else total)


def defined_mean(values: Floats) -> float | None:
    defined = values[~np.isnan(values)]
    return float(defined.mean()) if defined.size else None


@dataclass(frozen=True)
class Counts:
    """Objects found (true positives), false alarms (false positives) and misses (false negatives)."""

    found: int
    false: int
    missed: int

    @property
    def precision(self) -> float | None:
        return self.found / (self.found + self.false) if self.found + self.false else None

    @property
    def recall(self) -> float | None:
        return self.found / (self.found + self.missed) if self.found + self.missed else None

    @property
    def f1(self) -> float | None:
        return (
            2 * self.found / (2 * self.found + self.false + self.missed) if self.recall is not None else None
        )

    def to_dict(self) -> dict[str, float | None]:
        counts = {"TP": self.found, "FP": self.false, "FN": self.missed}
        return {**counts, "precision": self.precision, "recall": self.recall, "F1": self.f1}


@dataclass(frozen=True, eq=False)
class Curve:
    """Precision and recall after each detection, best first."""

    scores: Floats
    found: Integers  # the objects found so far
    objects: int

    @property
    def precision(self) -> Floats:
        return self.found / np.arange(1, len(self.found) + 1)

    @property
    def recall(self) -> Floats:
        return self.found / max(self.objects, 1)

    def at(self, threshold: float) -> Counts:
        """The outcome of keeping the detections that score at least `threshold`."""
        kept = len(self.scores) - int(np.searchsorted(self.scores[::-1], threshold))
        found = int(self.found[kept - 1]) if kept else 0
        return Counts(found, kept - found, self.objects - found)

    @property
    def best_threshold(self) -> float | None:
        """The threshold with the best F1, midway between two scores so that rounding cannot change it."""
        if not self.found.any():
            return None
        lowest = self.scores[-1]
        next_scores = np.append(self.scores[1:], 0 if lowest > 0 else lowest - 1)
        f1 = 2 * self.found / (np.arange(1, len(self.found) + 1) + self.objects)
        best = np.argmax(np.where(self.scores > next_scores, f1, -1))  # no threshold parts tied scores
        threshold = float(self.scores[best] + next_scores[best]) / 2
        return max(threshold, 0.0) if lowest >= 0 else threshold
