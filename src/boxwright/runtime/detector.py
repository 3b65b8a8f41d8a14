"""What every detector is to the rest of the toolkit."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from boxwright.core.card import Card
from boxwright.core.detections import Detections
from boxwright.core.errors import InputError
from boxwright.core.nms import suppress
from boxwright.media.pictures import Picture, Source, read_picture

MAX_DETECTIONS = 1000
SCORING_THRESHOLD = 0.001  # average precision needs the whole curve, so scoring keeps almost every box


def best_of(scores: np.ndarray, count: int) -> np.ndarray:
    """The positions of the `count` highest scores, in no order."""
    return np.argpartition(scores, -count)[-count:] if len(scores) > count else np.arange(len(scores))


class Detector(ABC):
    """A trained model. Subclasses supply `candidates`; reading, thresholds and NMS are shared."""

    card: Card

    @property
    def names(self) -> Sequence[str]:
        return self.card.names

    def read(self, source: Source | Picture) -> Picture:
        """Decode `source` no larger than this detector needs."""
        return source if isinstance(source, Picture) else read_picture(source, at_least=self.card.size)

    @abstractmethod
    def candidates(self, picture: Picture, threshold: float) -> Detections:
        """The boxes that score at least `threshold`, before NMS."""

    def draw_learnt(self) -> bytes | None:
        """A PNG of what the model has learnt, for the report, if that can be seen."""
        return None

    def detect(
        self,
        source: Source | Picture,
        *,
        threshold: float | None = None,
        nms: str = "greedy",
        nms_iou: float | None = None,
        agnostic: bool = False,
        max_detections: int = MAX_DETECTIONS,
    ) -> Detections:
        """Find the objects in a path, bytes, a PIL image or an RGB array; best first.

        `threshold` and `nms_iou` default to the model card's.
        """
        threshold = self.card.threshold if threshold is None else threshold
        if not 0 <= threshold <= 1:
            raise InputError(f"the score threshold must be between 0 and 1, not {threshold}")
        found = self.candidates(self.read(source), threshold)
        iou = self.card.nms_iou if nms_iou is None else nms_iou
        return suppress(found, method=nms, iou=iou, agnostic=agnostic, threshold=threshold)[:max_detections]
