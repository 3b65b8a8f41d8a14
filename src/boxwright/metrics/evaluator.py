"""Scoring detections: all at once, or a picture at a time from a training loop."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from boxwright.core.annotations import Annotations
from boxwright.core.boxes import as_boxes, box_area
from boxwright.core.card import MAX_CLASSES
from boxwright.core.detections import Detections
from boxwright.core.errors import InputError
from boxwright.metrics.evaluation import Evaluation
from boxwright.metrics.predictions import Predictions
from boxwright.metrics.protocols import COCO_CAP, choose_protocol


def score(
    truth: Annotations,
    found: Sequence[Detections] | Predictions,
    names: Sequence[str],
    protocol: str = "coco",
    *,
    iou: float | None = None,
    max_detections: int | None = None,
    threshold: float | None = None,
    inclusive: bool = False,
) -> Evaluation:
    """Score the detections of each picture of `truth`. The labels of both are positions in `names`.

    Hits and mistakes are counted at the score `threshold`, by default the one with the best F1.
    """
    rules = choose_protocol(protocol, iou, max_detections, inclusive)
    found = found if isinstance(found, Predictions) else Predictions.from_detections(found)
    if len(found) != len(truth):
        raise InputError(f"there are detections for {len(found)} pictures, but labels for {len(truth)}")
    if len(set(names)) != len(names):
        raise InputError("two classes have the same name")
    for labels in (truth.labels, found.labels):
        if labels.size and not 0 <= labels.min() <= labels.max() < len(names):
            stray = labels.min() if labels.min() < 0 else labels.max()
            raise InputError(f"label {stray} names no class: labels run from 0 to {len(names) - 1}")
    if not np.isfinite(truth.boxes).all():
        raise InputError("an object's box is not a finite number")
    if not (np.isfinite(found.scores).all() and np.isfinite(found.boxes).all()):
        raise InputError("a detection's score or box is not a finite number")

    notes = []
    if rules.name == "coco" and max_detections is None:
        busiest = _most_objects(truth, len(names))
        # Twice the objects leaves room for the false alarms that rank among them.
        rules = replace(rules, max_detections=COCO_CAP if busiest <= COCO_CAP else 2 * busiest)
        if busiest > COCO_CAP:
            notes.append(
                f"One picture has {busiest:,} objects of one class, so COCO's cap of {COCO_CAP} detections "
                f"was raised to {rules.max_detections:,}; --max-detections {COCO_CAP} keeps it."
            )
    evaluation = Evaluation(truth, found, names, rules, threshold)
    evaluation.notes += notes
    return evaluation


def _most_objects(truth: Annotations, classes: int) -> int:
    """The most objects of one class in one picture, or 0 if that is plainly within COCO's cap."""
    if np.diff(truth.offsets).max(initial=0) <= COCO_CAP:
        return 0
    groups = (truth.picture_of_box * classes + truth.labels)[~truth.ignored]
    return int(np.unique_counts(groups).counts.max(initial=0))


class Evaluator:
    """Collects one picture at a time, for use in any training loop.

    >>> evaluator = Evaluator(["cat"])
    >>> evaluator.add([[0, 0, 9, 9]], [0.9], [0], true_boxes=[[0, 0, 9, 9]], true_labels=[0])
    >>> evaluator.result().scores["AP"]
    1.0
    """

    def __init__(
        self,
        names: Sequence[str] | None = None,
        protocol: str = "coco",
        *,
        iou: float | None = None,
        max_detections: int | None = None,
    ) -> None:
        """Without `names`, classes are called by their numbers."""
        choose_protocol(protocol, iou, max_detections)  # refuse bad options now, not after an epoch
        self.names, self.protocol, self.iou, self.max_detections = names, protocol, iou, max_detections
        self._pictures: list[tuple[NDArray, ...]] = []

    def add(
        self,
        boxes: ArrayLike,
        scores: ArrayLike,
        labels: ArrayLike,
        true_boxes: ArrayLike,
        true_labels: ArrayLike,
        *,
        crowd: ArrayLike | None = None,
        difficult: ArrayLike | None = None,
        areas: ArrayLike | None = None,
    ) -> None:
        """Add one picture's detections and objects, as lists, arrays or tensors. Boxes are corners."""
        found, true = as_boxes(_copy(boxes)), as_boxes(_copy(true_boxes))
        if found.ndim != 2 or true.ndim != 2:
            raise InputError("add takes one picture at a time, with boxes of shape (N, 4)")
        no_flags = np.zeros(len(true), bool)
        self._pictures.append(
            (
                found,
                _column("scores", scores, found, np.float64),
                _column("labels", labels, found, np.int64),
                true,
                _column("true_labels", true_labels, true, np.int64),
                _column("areas", box_area(true) if areas is None else areas, true, np.float64),
                _column("crowd", no_flags if crowd is None else crowd, true, bool),
                _column("difficult", no_flags if difficult is None else difficult, true, bool),
            )
        )

    def result(self) -> Evaluation:
        """Score all that was added so far."""
        if not self._pictures:
            raise InputError("there is nothing to score: add a picture first")
        columns = list(zip(*self._pictures, strict=True))
        found = Predictions(np.cumsum([0, *map(len, columns[0])]), *map(np.concatenate, columns[:3]))
        truth = Annotations(np.cumsum([0, *map(len, columns[3])]), *map(np.concatenate, columns[3:]))
        names = self.names
        if names is None:
            highest = max(found.labels.max(initial=0), truth.labels.max(initial=0))
            names = [str(label) for label in range(min(highest + 1, MAX_CLASSES))]
        return score(truth, found, names, self.protocol, iou=self.iou, max_detections=self.max_detections)

    def reset(self) -> None:
        self._pictures = []


def _copy(values: Any) -> NDArray[np.float64]:
    """A training loop may reuse its buffers, and its tensors may be on a GPU or carry gradients."""
    try:
        return np.array(
            values.detach().cpu().double().numpy() if hasattr(values, "detach") else values, np.float64
        )
    except (TypeError, ValueError) as error:
        raise InputError(
            f"add takes arrays of numbers, with labels as positions in names ({error})"
        ) from error


def _column(name: str, values: ArrayLike, boxes: NDArray, dtype: type) -> NDArray:
    column: NDArray = _copy(values).astype(dtype).reshape(-1)
    if len(column) != len(boxes):
        raise InputError(f"{name} must have one value per box, not {len(column)} for {len(boxes)} boxes")
    return column
