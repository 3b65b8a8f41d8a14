"""A network as a `Detector`, whichever engine runs it."""

from collections.abc import Callable

import numpy as np

from boxwright.core.card import MIN_SIZE, Card
from boxwright.core.detections import Detections
from boxwright.media.pictures import Picture
from boxwright.media.scaling import scale_picture
from boxwright.runtime.detector import Detector, best_of

MAX_CANDIDATES = 20_000  # the best ones; an object usually has about ten

# (N, H, W, 3) uint8 pictures to boxes (N, A, 4) and class scores (N, A, C)
Engine = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


# Card settings. Published models such as DETR limit the shorter side of a picture, and the longer one too.
SHORTER_SIDE = "shorter_side"
OWN_SIZE = "own_size"  # the network scales pictures itself, so they are only ever reduced for it


def longer_side(card: Card, width: int, height: int) -> int:
    """What a picture's longer side is scaled to. An exported file's own scaling does the same."""
    if card.settings.get(OWN_SIZE):
        return min(card.size, max(width, height))
    limit = card.settings.get(SHORTER_SIDE)
    if not isinstance(limit, int) or limit < MIN_SIZE:
        return card.size
    return min(card.size, round(limit * max(width, height) / min(width, height)))


class NetworkDetector(Detector):
    def __init__(self, card: Card, engine: Engine) -> None:
        self.card, self.engine = card, engine

    def candidates(self, picture: Picture, threshold: float) -> Detections:
        pixels = scale_picture(picture, longer_side(self.card, picture.width, picture.height))
        boxes, scores = (output[0] for output in self.engine(pixels[None]))
        flat = scores.ravel()
        chosen = np.flatnonzero(flat >= threshold)
        chosen = np.sort(chosen[best_of(flat[chosen], MAX_CANDIDATES)])
        cells, labels = np.divmod(chosen, scores.shape[1])

        extent = np.array([picture.width, picture.height] * 2, np.float32)
        boxes = (boxes[cells] * (extent / np.array(pixels.shape[1::-1] * 2, np.float32))).clip(0, extent)
        real = (boxes[:, 2] > boxes[:, 0]) & (boxes[:, 3] > boxes[:, 1])
        return Detections(
            boxes[real],
            flat[chosen][real],
            labels[real],
            self.names,
            picture.width,
            picture.height,
            picture.path,
        )
