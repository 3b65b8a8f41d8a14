"""An exported file as a `Detector`, whichever runtime runs it."""

import msgspec

from boxwright.core.card import MIN_SIZE, Card
from boxwright.core.detections import Detections
from boxwright.media.pictures import Picture
from boxwright.runtime.network_detector import NetworkDetector

# A card setting. Published models such as DETR limit the shorter side of a picture, and the longer one too.
SHORTER_SIDE = "shorter_side"


def longer_side(card: Card, width: int, height: int) -> int:
    """What a picture's longer side is scaled to. The file's own scaling does the same."""
    limit = card.settings.get(SHORTER_SIDE)
    if not isinstance(limit, int) or limit < MIN_SIZE:
        return card.size
    return min(card.size, round(limit * max(width, height) / min(width, height)))


class ExportedDetector(NetworkDetector):
    def candidates(self, picture: Picture, threshold: float) -> Detections:
        card = msgspec.structs.replace(self.card, size=longer_side(self.card, picture.width, picture.height))
        return NetworkDetector(card, self.engine).candidates(picture, threshold)
