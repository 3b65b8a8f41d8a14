"""Selective search (Uijlings, van de Sande, Gevers and Smeulders, 2013).

No one way of grouping regions finds every object, so the boxes of many hierarchies are pooled: one for each
colour space, scale of over-segmentation and measure of similarity.
"""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from boxwright.core.errors import require_choice
from boxwright.core.threads import in_parallel
from boxwright.media.pictures import Pixels
from boxwright.proposals.grouping import Strategy, describe, group, histogram_bins
from boxwright.proposals.proposer import SIZE, Proposer
from boxwright.proposals.segmentation import Labels, segment

Scored = tuple[np.ndarray, np.ndarray]


def _grey(pixels: Pixels) -> np.ndarray:
    return cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)[..., None]


def _chromaticity_and_grey(pixels: Pixels) -> np.ndarray:
    shares = pixels[..., :2] * (np.float32(255) / pixels.sum(axis=2, dtype=np.float32, keepdims=True).clip(1))
    return np.dstack([shares.astype(np.uint8), _grey(pixels)])


COLOUR_SPACES: dict[str, Callable[[Pixels], np.ndarray]] = {
    "HSV": lambda pixels: cv2.cvtColor(pixels, cv2.COLOR_RGB2HSV),
    "Lab": lambda pixels: cv2.cvtColor(pixels, cv2.COLOR_RGB2Lab),
    "rgI": _chromaticity_and_grey,
    "H": lambda pixels: cv2.cvtColor(pixels, cv2.COLOR_RGB2HSV)[..., :1].copy(),
    "I": _grey,
}
_STRATEGIES = (
    Strategy(colour=1, texture=1, size=1, fill=1),
    Strategy(texture=1, size=1, fill=1),
    Strategy(fill=1),
    Strategy(size=1),
)


@dataclass(frozen=True)
class Mode:
    colour_spaces: tuple[str, ...]
    scales: tuple[int, ...]
    strategies: tuple[Strategy, ...]
    nms_iou: float  # more hierarchies repeat each other more, so they are thinned harder


# The paper's colour spaces and strategies, with OpenCV's scales: 12 hierarchies, and 100.
MODES = {
    "fast": Mode(("HSV", "Lab"), (150, 300, 450), _STRATEGIES[:2], 0.75),
    "quality": Mode(tuple(COLOUR_SPACES), (150, 300, 450, 600, 750), _STRATEGIES, 0.65),
}


class SelectiveSearch(Proposer):
    def __init__(self, mode: str = "fast", *, size: int = SIZE) -> None:
        require_choice("mode", mode, MODES)
        super().__init__("selective-search", size, MODES[mode].nms_iou)
        self.mode = MODES[mode]

    def scored_boxes(self, pixels: Pixels) -> Scored:
        def search(colour_space: str) -> list[Scored]:
            channels = COLOUR_SPACES[colour_space](pixels)
            bins = histogram_bins(channels)
            return in_parallel(
                lambda labels: self._hierarchies(labels, bins), segment(channels, self.mode.scales)
            )

        return _pooled([_pooled(parts) for parts in in_parallel(search, self.mode.colour_spaces)])

    def _hierarchies(self, labels: Labels, bins: np.ndarray) -> Scored:
        regions = describe(labels, bins)
        return _pooled([_scored(*group(regions, strategy)) for strategy in self.mode.strategies])


def _scored(boxes: np.ndarray, sizes: np.ndarray) -> Scored:
    """Late mergers come first, as in the paper. Where it shuffles them, we prefer solid, compact regions."""
    sides = boxes[:, 2:] - boxes[:, :2]
    depth = np.arange(len(boxes), 0, -1)
    fill, squareness = sizes / sides.prod(axis=1), sides.min(axis=1) / sides.max(axis=1)
    return boxes, fill * np.sqrt(squareness / depth)


def _pooled(parts: list[Scored]) -> Scored:
    boxes, scores = zip(*parts, strict=True)
    return np.concatenate(boxes), np.concatenate(scores)
