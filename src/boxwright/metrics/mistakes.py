"""Why a detector loses points. The kinds follow TIDE (Bolya et al., 2020), counted at one score threshold."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from boxwright.core.compiling import njit
from boxwright.metrics.matching import Integers
from boxwright.metrics.neighbours import first_reaching, left_to_right
from boxwright.metrics.precision import Ranking, average_precision, defined_mean

if TYPE_CHECKING:
    from boxwright.metrics.evaluation import Evaluation

KINDS = ("wrong_class", "localisation", "duplicate", "background", "missed")
WRONG_CLASS, LOCALISATION, DUPLICATE, BACKGROUND, MISSED = range(len(KINDS))
NEARBY_IOU = 0.1  # a box that overlaps an object less than this was not aimed at it
NOTHING = -1


class Mistakes:
    """The false alarms that score at least the threshold, and the objects that no such box was aimed at."""

    def __init__(self, evaluation: "Evaluation") -> None:
        self._evaluation = evaluation
        truth, found, matches = evaluation.truth, evaluation.found, evaluation.matches
        kept = matches.by_score[
            (matches.is_counted & (found.scores >= evaluation.threshold))[matches.by_score]
        ]
        self.hits = kept[matches.is_hit[kept]]  # rows of the predictions, best first
        self.false_alarms = rows = kept[~matches.is_hit[kept]]

        # Column 0 is about the closest object of the box's own class, column 1 about any other class.
        closest, ious = np.full((len(rows), 2), NOTHING), np.zeros((len(rows), 2))
        padding = np.array([0, 0, 1, 1]) * evaluation.protocol.inclusive
        is_counted = matches.object_sizes & 1 == 1
        objects = truth.boxes + padding
        _find_closest(
            (found.picture_of_box[rows], found.boxes[rows] + padding, found.labels[rows]),
            (truth.offsets, objects, truth.labels, is_counted, *left_to_right(objects, truth.picture_of_box)),
            closest,
            ious,
        )
        is_on = ious >= evaluation.protocol.ious[0]
        cases = [is_on[:, 0], is_on[:, 1], ious[:, 0] >= NEARBY_IOU]
        self.kinds = np.select(cases, [DUPLICATE, WRONG_CLASS, LOCALISATION], BACKGROUND)  # per false alarm
        self.targets = np.select(cases, [closest[:, 0], closest[:, 1], closest[:, 0]], NOTHING)

        self.is_unfound = is_counted.copy()  # per object
        self.is_unfound[matches.objects[self.hits]] = False
        self.missed = np.setdiff1d(np.flatnonzero(self.is_unfound), self.targets)  # rows of the ground truth

    @cached_property
    def counts(self) -> dict[str, int]:
        return dict(
            zip(KINDS, [*np.bincount(self.kinds, minlength=MISSED).tolist(), len(self.missed)], strict=True)
        )

    @cached_property
    def gains(self) -> dict[str, float | None]:
        """The rise in AP, at the protocol's first IoU, if every mistake of one kind were put right."""
        repair, none = _Repair(self._evaluation), np.empty(0, np.int64)
        before = repair.ap(none, none, none)
        if before is None:
            return dict.fromkeys(KINDS)
        after = []
        for kind in range(MISSED):
            rescuers = self._rescuers(kind)
            places = repair.places[self.false_alarms[rescuers]]
            after.append(repair.ap(self.false_alarms[self.kinds == kind], self.targets[rescuers], places))
        after.append(repair.ap(none, self.missed, np.zeros_like(self.missed)))
        return {name: (ap or 0.0) - before for name, ap in zip(KINDS, after, strict=True)}

    def _rescuers(self, kind: int) -> Integers:
        """Positions in `false_alarms` of the best box of this kind on each object that was not found."""
        aimed = np.flatnonzero((self.kinds == kind) & (self.targets != NOTHING))
        aimed = aimed[self.is_unfound[self.targets[aimed]]]
        return aimed[np.unique(self.targets[aimed], return_index=True)[1]]

    @cached_property
    def confusion(self) -> dict[tuple[str | None, str | None], int]:
        """Counts by (true class, predicted class), with None for no object and for no box.

        Every object and every kept box is counted once. Pairs that never occur are left out.
        """
        labels, true_labels = self._evaluation.found.labels, self._evaluation.truth.labels
        names = [*self._evaluation.names, None]
        confused, none = self._rescuers(WRONG_CLASS), len(names) - 1
        beneath = np.full(len(self.false_alarms), none)
        beneath[confused] = true_labels[self.targets[confused]]
        unseen = np.setdiff1d(np.flatnonzero(self.is_unfound), self.targets[confused])
        true = np.concatenate([labels[self.hits], beneath, true_labels[unseen]])
        predicted = np.concatenate([labels[self.hits], labels[self.false_alarms], np.full(len(unseen), none)])
        pairs, counts = np.unique_counts(true * len(names) + predicted)
        return {
            (names[pair // len(names)], names[pair % len(names)]): count
            for pair, count in zip(pairs.tolist(), counts.tolist(), strict=True)
        }

    @cached_property
    def is_suspect(self) -> NDArray[np.bool_]:
        """For each false alarm, whether the label may be at fault rather than the detector.

        That is a box as confident as a typical hit, on nothing or on an object that only it accounts for.
        """
        scores = self._evaluation.found.scores
        suspect = self.kinds == BACKGROUND
        suspect[self._rescuers(WRONG_CLASS)] = True
        typical = np.median(scores[self.hits]) if len(self.hits) else np.inf
        return suspect & (scores[self.false_alarms] >= typical)

    def suspects(self, most: int = 100) -> list[dict[str, Any]]:
        """The most confident signs of a missing label (`labelled` is None) or a wrong one."""
        names, found, truth = self._evaluation.names, self._evaluation.found, self._evaluation.truth
        chosen = np.flatnonzero(self.is_suspect)[:most]
        return [
            {
                "image": self._evaluation.pictures[found.picture_of_box[row]],
                "box": found.boxes[row].round(3).tolist(),
                "score": float(found.scores[row]),
                "label": names[found.labels[row]],
                "labelled": None if target == NOTHING else names[truth.labels[target]],
            }
            for row, target in zip(self.false_alarms[chosen], self.targets[chosen], strict=True)
        ]

    def to_dict(self) -> dict[str, Any]:
        return {
            "kinds": {kind: {"count": self.counts[kind], "AP_gain": self.gains[kind]} for kind in KINDS},
            "confusion": [
                {"true": true, "predicted": predicted, "count": count}
                for (true, predicted), count in self.confusion.items()
            ],
            "suspect_labels": self.suspects(),
        }


class _Repair:
    """Edits the ranked verdicts and scores them again, which needs no sorting or matching."""

    def __init__(self, evaluation: "Evaluation") -> None:
        self._evaluation, matches = evaluation, evaluation.matches
        self.places = np.empty_like(matches.by_score)  # of each detection among all, best first
        self.places[matches.by_score] = np.arange(len(self.places))
        rows = matches.by_class[matches.is_counted[matches.by_class]]
        self._keys = self._key(evaluation.found.labels[rows], self.places[rows])  # these ascend
        self._rows, self._objects = rows, matches.objects[rows]

    @staticmethod
    def _key(labels: Integers, places: Integers | int) -> Integers:
        return labels << 32 | places

    def ap(self, removed: Integers, rescued: Integers, places: Integers) -> float | None:
        """AP without the `removed` detections, and with the `rescued` objects found at the given places."""
        evaluation = self._evaluation
        # A fainter hit on a rescued object gives way.
        stays = ~np.isin(self._rows, removed, kind="table") & ~np.isin(self._objects, rescued, kind="table")
        keys, added = self._keys[stays], np.sort(self._key(evaluation.truth.labels[rescued], places))
        hits = np.insert(self._objects[stays] >= 0, np.searchsorted(keys, added), True).astype(np.int64)
        firsts = self._key(np.arange(len(evaluation.names) + 1), 0)
        starts = np.searchsorted(keys, firsts) + np.searchsorted(added, firsts)
        ranking = Ranking(starts, hits, np.zeros_like(hits), np.ones(len(hits), np.uint8))
        objects = evaluation.objects[:, :1]
        return defined_mean(average_precision(ranking, objects, 1, evaluation.protocol.recall_points))


@njit(cache=True, nogil=True, error_model="numpy")
def _find_closest(found: Any, truth: Any, closest: Any, ious: Any) -> None:
    """A loop, because the pairs of a crowded picture would not fit in memory as arrays."""
    pictures, boxes, labels = found
    offsets, objects, object_labels, is_counted, order, reach = truth
    for row in range(len(boxes)):
        x1, y1, x2, y2 = boxes[row, 0], boxes[row, 1], boxes[row, 2], boxes[row, 3]
        last = offsets[pictures[row] + 1]
        for position in range(first_reaching(reach, offsets[pictures[row]], last, x1), last):
            index = order[position]
            left, top, right, bottom = (
                objects[index, 0],
                objects[index, 1],
                objects[index, 2],
                objects[index, 3],
            )
            if left > x2:
                break
            shared = max(min(x2, right) - max(x1, left), 0.0) * max(min(y2, bottom) - max(y1, top), 0.0)
            iou = shared / ((x2 - x1) * (y2 - y1) + (right - left) * (bottom - top) - shared)
            column = 0 if object_labels[index] == labels[row] else 1
            is_first_of_equals = iou == ious[row, column] and index < closest[row, column]
            if is_counted[index] and (iou > ious[row, column] or is_first_of_equals):
                closest[row, column], ious[row, column] = index, iou
