"""The one result type."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib.util import find_spec
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boxwright.core.errors import InputError
from boxwright.core.messages import as_unicode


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
    frame: int | None = None  # in a video: the frame's number, from 0
    time: float | None = None  # and the seconds since the first frame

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
            "image": self.image and as_unicode(self.image),
            **({} if self.frame is None else {"frame": self.frame, "time": self.time}),
            "width": self.width,
            "height": self.height,
            "detections": [
                {"box": box, "score": score, "label": name}
                for box, score, name in zip(boxes, scores, self.class_names, strict=True)
            ],
        }

    def to_pandas(self) -> Any:
        """A DataFrame with one row per box. The frames of several pictures can be concatenated."""
        _require_package("pandas")
        import pandas

        place = {"image": self.image} | (
            {} if self.frame is None else {"frame": self.frame, "time": self.time}
        )
        corners = dict(zip(("x1", "y1", "x2", "y2"), self.boxes.T, strict=True))
        labels = pandas.Series(self.class_names, dtype=str)
        return pandas.DataFrame(
            place | corners | {"score": self.scores, "label": labels, "class": self.labels}
        )

    def to_supervision(self) -> Any:
        """A `supervision.Detections`, for its trackers, zones and annotators."""
        _require_package("supervision")
        import supervision

        return supervision.Detections(
            xyxy=self.boxes.copy(),
            confidence=self.scores.copy(),
            class_id=self.labels.copy(),
            data={"class_name": np.array(self.class_names, dtype=str)},
        )

    def _repr_html_(self) -> str:
        from boxwright.media.notebook import notebook_view

        return notebook_view(self)


def _require_package(name: str) -> None:
    if find_spec(name) is None:
        raise InputError(f"converting detections to {name} needs that package: run pip install {name}")
