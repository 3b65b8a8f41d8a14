"""A detector's boxes for many pictures, held in columns like the ground truth."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from boxwright.core.detections import Detections


@dataclass(frozen=True, eq=False)
class Predictions:
    """The boxes of picture `i` are rows `offsets[i]:offsets[i + 1]` of each column.

    Boxes and scores are float64: rounding a file's values would make ties and move boxes across thresholds.
    """

    offsets: NDArray[np.int64]  # (pictures + 1,)
    boxes: NDArray[np.float64]  # (N, 4) corners in pixels
    scores: NDArray[np.float64]  # (N,)
    labels: NDArray[np.int64]  # (N,)

    @classmethod
    def from_rows(
        cls, picture_count: int, pictures: ArrayLike, boxes: ArrayLike, scores: ArrayLike, labels: ArrayLike
    ) -> "Predictions":
        """Group rows by picture, keeping their order within each."""
        owner = np.asarray(pictures, np.int64)
        order = np.argsort(owner, kind="stable") if (owner[1:] < owner[:-1]).any() else slice(None)
        return cls(
            np.searchsorted(owner[order], np.arange(picture_count + 1)),
            np.ascontiguousarray(np.asarray(boxes, np.float64).reshape(-1, 4)[order]),
            np.ascontiguousarray(np.asarray(scores, np.float64)[order]),
            np.ascontiguousarray(np.asarray(labels, np.int64)[order]),
        )

    @classmethod
    def from_detections(cls, found: Sequence[Detections]) -> "Predictions":
        return cls(
            np.cumsum([0, *map(len, found)]),
            np.concatenate([np.empty((0, 4)), *(each.boxes for each in found)]),
            np.concatenate([np.empty(0), *(each.scores for each in found)]),
            np.concatenate([np.empty(0, np.int64), *(each.labels for each in found)]),
        )

    def __len__(self) -> int:
        """The number of pictures."""
        return len(self.offsets) - 1

    @cached_property
    def picture_of_box(self) -> NDArray[np.int64]:
        return np.repeat(np.arange(len(self)), np.diff(self.offsets))

    def rows(self, picture: int) -> slice:
        return slice(self.offsets[picture], self.offsets[picture + 1])

    def detections(self, picture: int) -> Detections:
        rows = self.rows(picture)
        return Detections(
            self.boxes[rows].astype(np.float32), self.scores[rows].astype(np.float32), self.labels[rows]
        )
