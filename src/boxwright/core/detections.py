"""The one result type."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boxwright.core.errors import InputError


@dataclass(frozen=True, eq=False)
class Detections:
    """What a detector found in one picture. Index it with a mask, a slice or positions to filter it."""

    boxes: NDArray[np.float32]  # (N, 4) x1, y1, x2, y2 in pixels of the upright picture
    scores: NDArray[np.float32]  # (N,)
    labels: NDArray[np.int64]  # (N,) positions in `names`
    names: Sequence[str] = ()
    width: int = 0
    height: int = 0
    image: str | None = None  # the file, if the picture came from one

    def __post_init__(self) -> None:
        object.__setattr__(self, "boxes", np.asarray(self.boxes, np.float32).reshape(-1, 4))
        object.__setattr__(self, "scores", np.asarray(self.scores, np.float32).reshape(-1))
        object.__setattr__(self, "labels", np.asarray(self.labels, np.int64).reshape(-1))
        if not len(self.boxes) == len(self.scores) == len(self.labels):
            raise InputError(
                f"detections need one score and label per box, not {len(self.boxes)} boxes, "
                f"{len(self.scores)} scores and {len(self.labels)} labels"
            )

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, index: Any) -> "Detections":
        return replace(self, boxes=self.boxes[index], scores=self.scores[index], labels=self.labels[index])

    @property
    def class_names(self) -> list[str]:
        """The class name of each box, or its number where there are no names."""
        return [self.names[label] if self.names else str(label) for label in self.labels.tolist()]

    def to_dict(self) -> dict[str, Any]:
        """The record that `predict --json` prints."""
        boxes = self.boxes.astype(np.float64).round(3).tolist()
        scores = self.scores.astype(np.float64).round(7).tolist()
        return {
            "image": self.image,
            "width": self.width,
            "height": self.height,
            "detections": [
                {"box": box, "score": score, "label": name}
                for box, score, name in zip(boxes, scores, self.class_names, strict=True)
            ],
        }
