"""Scores for a model that gives each picture one class."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boxwright.core.detections import Detections

NO_ANSWER = -1  # also for a class that the data lacks


@dataclass(eq=False)
class Classification:
    """Each picture's true class, and the model's best detection in it."""

    names: Sequence[str]
    truth: NDArray[np.int64]
    found: Sequence[Detections]
    split: str = ""
    pictures: Sequence[str] = ()
    notes: list[str] = field(default_factory=list)
    unreadable: list[str] = field(default_factory=list)

    @cached_property
    def answers(self) -> NDArray[np.int64]:
        return np.array([each.labels[0] if len(each) else NO_ANSWER for each in self.found])

    @property
    def right(self) -> NDArray[np.bool_]:
        return self.answers == self.truth

    @property
    def accuracy(self) -> float:
        return float(self.right.mean())

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's 95% interval, which stays sensible for few pictures and near 100%."""
        share, count, z = self.accuracy, len(self.truth), 1.96
        margin = z * math.sqrt(share * (1 - share) * count + z**2 / 4)
        low, high = ((share * count + z**2 / 2 + sign * margin) / (count + z**2) for sign in (-1, 1))
        return max(low, 0.0), min(high, 1.0)

    @cached_property
    def classes(self) -> dict[str, dict[str, Any]]:
        """For each class: its pictures, the share of them named rightly, and that of its answers."""
        columns = (self.truth, self.truth[self.right], self.answers[self.answers != NO_ANSWER])
        counts = (np.bincount(column, minlength=len(self.names)).tolist() for column in columns)
        return {
            name: {
                "pictures": pictures,
                "accuracy": right / pictures if pictures else None,
                "precision": right / said if said else None,
            }
            for name, pictures, right, said in zip(self.names, *counts, strict=True)
        }

    @property
    def scores(self) -> dict[str, float | None]:
        """In `balanced_accuracy` each class counts equally, however few pictures it has."""
        each = [row["accuracy"] for row in self.classes.values() if row["pictures"]]
        return {"accuracy": self.accuracy, "balanced_accuracy": sum(each) / len(each)}

    @property
    def confusion(self) -> Counter[tuple[str | None, str | None]]:
        """How often each true class got each answer. None stands for `NO_ANSWER`."""
        names = [*self.names, None]
        return Counter(
            (names[true], names[said]) for true, said in zip(self.truth, self.answers, strict=True)
        )

    def to_dict(self) -> dict[str, Any]:
        """What `boxwright evaluate --json` prints."""
        return self.scores | {
            "interval": list(self.interval),
            "pictures": len(self.truth),
            "classes": self.classes,
        }
