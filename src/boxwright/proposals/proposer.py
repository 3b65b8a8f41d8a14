"""What every source of object proposals is to the rest of the toolkit."""

from abc import abstractmethod

import numpy as np

from boxwright.core.card import MIN_SIZE, Card
from boxwright.core.detections import Detections
from boxwright.core.errors import InputError
from boxwright.media.pictures import Picture, Pixels, Source
from boxwright.media.scaling import scale_picture
from boxwright.runtime.detector import Detector

TOP = 1000
SIZE = 640  # the methods' settings are in pixels, and were chosen on pictures of this size
LARGEST_SIZE = 4096  # memory grows with the pixels: this keeps it to a few gigabytes


class Proposer(Detector):
    """A detector with one class, 'object', that aims to miss nothing. Subclasses supply `scored_boxes`.

    Pictures whose longer side exceeds `size` are reduced to it first. Of two boxes that overlap by more than
    `nms_iou`, only the better is proposed.
    """

    def __init__(self, name: str, size: int, nms_iou: float) -> None:
        if not MIN_SIZE <= size <= LARGEST_SIZE:
            raise InputError(f"--size must be from {MIN_SIZE} to {LARGEST_SIZE:,}, not {size}")
        self.card = Card(model=name, names=["object"], size=size, threshold=0.0, nms_iou=nms_iou)

    @abstractmethod
    def scored_boxes(self, pixels: Pixels) -> tuple[np.ndarray, np.ndarray]:
        """(N, 4) boxes in `pixels` and their scores from 0 to 1, in any order, duplicates and all."""

    def propose(self, source: Source | Picture, top: int = TOP) -> Detections:
        """At most `top` boxes that may hold an object, best first."""
        require_top(top)
        return self.detect(source, max_detections=top)

    def candidates(self, picture: Picture, threshold: float) -> Detections:
        pixels = scale_picture(picture, min(self.card.size, max(picture.pixels.shape[:2])))
        boxes, scores = self.scored_boxes(np.ascontiguousarray(pixels))
        scale = np.tile(np.divide((picture.width, picture.height), pixels.shape[1::-1]), 2)
        labels = np.zeros(len(scores), np.int64)
        found = Detections(
            boxes * scale, scores, labels, self.names, picture.width, picture.height, picture.path
        )
        return found[found.scores >= threshold]


def require_top(top: int) -> None:
    if top < 1:
        raise InputError(f"--top must be at least 1, not {top}")
