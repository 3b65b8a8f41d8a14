"""The result of scoring. What is not needed for the headline numbers is worked out when first asked for."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from boxwright.core.annotations import Annotations
from boxwright.metrics.interval import bootstrap_interval
from boxwright.metrics.matching import Integers, match
from boxwright.metrics.mistakes import Mistakes
from boxwright.metrics.precision import (
    FALLBACK_THRESHOLD,
    Counts,
    Curve,
    Floats,
    Ranking,
    average_precision,
    defined_mean,
)
from boxwright.metrics.predictions import Predictions
from boxwright.metrics.protocols import SIZE_RANGES, Protocol


class Evaluation:
    """How well `found` agrees with `truth`. Scores are fractions, and None where undefined."""

    def __init__(
        self,
        truth: Annotations,
        found: Predictions,
        names: Sequence[str],
        protocol: Protocol,
        threshold: float | None = None,
    ) -> None:
        self.truth, self.found, self.names, self.protocol = truth, found, names, protocol
        self._threshold = threshold
        self.split: str | None = None
        self.pictures: Sequence[str] | range = range(len(truth))  # their files, where known
        self.notes: list[str] = []  # what a reader of the scores should know
        self.unknown: dict[str, dict[str, int]] = {}  # predictions for pictures and classes not in the data
        self.unreadable: list[str] = []  # a message for each picture that could not be scored

        self.matches = matches = match(truth, found, len(names), protocol)
        order = matches.by_class
        self.ranking = Ranking(
            matches.class_starts, matches.hits[order], matches.excused[order], matches.sizes[order]
        )
        in_size = [matches.object_sizes >> size & 1 == 1 for size in range(len(SIZE_RANGES))]
        # (classes, sizes)
        self.objects = np.stack(
            [np.bincount(truth.labels[rows], minlength=len(names)) for rows in in_size], 1
        )
        self._ap = average_precision(
            self.ranking, self.objects, len(protocol.matched_ious), protocol.recall_points
        )
        self.scores = self._summarise(self._ap) | self._average_recalls()

    def __repr__(self) -> str:
        shown = (f"{name}={value:.3f}" for name, value in self.scores.items() if value is not None)
        return f"Evaluation({', '.join(shown)})"

    def _summarise(self, ap: Floats) -> dict[str, float | None]:
        averaged, ious = len(self.protocol.ious), self.protocol.matched_ious
        return {
            "AP": defined_mean(ap[..., 0, :averaged]),
            "AP50": defined_mean(ap[..., 0, ious.index(0.5)]),
            "AP75": defined_mean(ap[..., 0, ious.index(0.75)]),
        } | {f"AP{letter}": defined_mean(ap[..., size, :averaged]) for size, letter in enumerate("sml", 1)}

    def _average_recalls(self) -> dict[str, float | None]:
        averaged, lanes = len(self.protocol.ious), len(self.protocol.matched_ious)
        rows = np.flatnonzero(self.matches.hits != 0)
        hits, labels, ranks = self.matches.hits[rows], self.found.labels[rows], self.matches.ranks[rows]

        def recall(size: int, most: float = np.inf) -> float | None:
            found = np.bitwise_count(hits >> (size * lanes) & (2**averaged - 1)) * (ranks < most)
            objects = np.where(self.objects[:, size], self.objects[:, size], np.nan)
            return defined_mean(np.bincount(labels, found, len(self.names)) / averaged / objects)

        by_size = {f"AR{letter}": recall(size) for size, letter in enumerate("sml", 1)}
        return {"AR1": recall(0, 1), "AR10": recall(0, 10), "AR100": recall(0)} | by_size

    @cached_property
    def curve(self) -> Curve:
        """The precision-recall curve of all classes together, at the protocol's first IoU."""
        return self._curve(self.matches.by_score, self.objects[:, 0].sum())

    @cached_property
    def curves(self) -> dict[str, Curve]:
        """The precision-recall curve of each class."""
        groups = np.split(self.matches.by_class, self.matches.class_starts[1:-1])
        return {
            name: self._curve(groups[label], self.objects[label, 0]) for label, name in enumerate(self.names)
        }

    def _curve(self, rows: Integers, objects: int) -> Curve:
        rows = rows[self.matches.is_counted[rows]]
        return Curve(self.found.scores[rows], np.cumsum(self.matches.is_hit[rows]), int(objects))

    @cached_property
    def best_threshold(self) -> float:
        """The score threshold with the best F1 over all classes."""
        best = self.curve.best_threshold
        return FALLBACK_THRESHOLD if best is None else best

    @property
    def threshold(self) -> float:
        """The score threshold at which hits and mistakes are counted: the given one, else the best."""
        return self.best_threshold if self._threshold is None else self._threshold

    @property
    def counts(self) -> Counts:
        return self.curve.at(self.threshold)

    @cached_property
    def classes(self) -> dict[str, dict[str, Any]]:
        """For each class: its objects, its APs, its counts at `threshold`, and its own best threshold."""
        return {
            name: {"objects": curve.objects}
            | self._summarise(self._ap[label : label + 1])
            | curve.at(self.threshold).to_dict()
            | {"best_threshold": curve.best_threshold}
            for label, (name, curve) in enumerate(self.curves.items())
        }

    @cached_property
    def mistakes(self) -> Mistakes:
        """What went wrong at `threshold`, and what fixing each kind of mistake would gain."""
        return Mistakes(self)

    @cached_property
    def interval(self) -> tuple[float, float] | None:
        """Where AP would lie, 19 times in 20, on other pictures of the same kind."""
        return bootstrap_interval(self)

    def to_dict(self) -> dict[str, Any]:
        """What `evaluate --json` prints."""
        return {
            **self.scores,
            "classes": self.classes,
            "protocol": self.protocol.name,
            "iou": [round(iou, 10) for iou in self.protocol.ious],
            "max_detections": self.protocol.max_detections,
            "split": self.split,
            "images": len(self.truth),
            "threshold": self.threshold,
            "best_threshold": self.best_threshold,
            **self.counts.to_dict(),
            "AP_interval": self.interval and list(self.interval),
            "mistakes": self.mistakes.to_dict(),
            "unknown": self.unknown,
            "unreadable": self.unreadable,
            "notes": self.notes,
        }
