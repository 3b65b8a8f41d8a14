"""A picture at many scales: whole levels for searching, and patches around objects for training."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from boxwright.media.pictures import Picture

Planes = NDArray[np.uint8]  # (channels, height, width)


class Pyramid:
    """Holds the picture and its halvings. Scales are relative to the full upright picture."""

    def __init__(self, picture: Picture, grey: bool) -> None:
        self.width, self.height = picture.width, picture.height
        pixels = picture.pixels
        self._octaves = [[cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)] if grey else list(cv2.split(pixels))]
        while min(shape := self._octaves[-1][0].shape) >= 16:
            half = (shape[1] + 1) // 2, (shape[0] + 1) // 2
            self._octaves.append([cv2.resize(plane, half) for plane in self._octaves[-1]])

    def source(self, scale: float) -> list[np.ndarray]:
        """The smallest halving with enough detail: from there, bilinear sampling skips no pixel."""
        enough = [planes for planes in self._octaves if planes[0].shape[1] >= round(self.width * scale)]
        return enough[-1] if enough else self._octaves[0]


@dataclass(frozen=True)
class Level:
    """The whole picture at one scale, with its edge pixels repeated `padding` times all round."""

    pyramid: Pyramid
    scale: float
    padding: int = 0

    @property
    def size(self) -> tuple[int, int]:
        """Width and height without the padding."""
        width, height = self.pyramid.width, self.pyramid.height
        return max(1, round(width * self.scale)), max(1, round(height * self.scale))

    def planes(self, magnify: int = 1) -> Planes:
        width, height, pad = (magnify * length for length in (*self.size, self.padding))
        sources = self.pyramid.source(self.scale * magnify)
        planes = np.empty((len(sources), height + 2 * pad, width + 2 * pad), np.uint8)
        for source, plane in zip(sources, planes, strict=True):
            if pad:
                cv2.copyMakeBorder(
                    cv2.resize(source, (width, height)), *[pad] * 4, cv2.BORDER_REPLICATE, plane
                )  # type: ignore[call-overload]
            else:
                cv2.resize(source, (width, height), plane)
        return planes

    def to_picture(self, boxes: np.ndarray) -> np.ndarray:
        """Boxes in the pixels of `planes`, as boxes in the picture."""
        width, height = self.size
        return (boxes - self.padding) * ([self.pyramid.width / width, self.pyramid.height / height] * 2)


@dataclass(frozen=True)
class Patch:
    """`size` pixels at `scale` around a point of the picture, sampled just as a `Level` is."""

    pyramid: Pyramid
    scale: float
    centre: tuple[float, float]
    size: tuple[int, int]
    angle: float = 0.0  # radians
    mirrored: bool = False

    def planes(self, magnify: int = 1) -> Planes:
        size = (self.size[0] * magnify, self.size[1] * magnify)
        sources = self.pyramid.source(self.scale * magnify)
        shrink = np.divide(sources[0].shape[::-1], (self.pyramid.width, self.pyramid.height))
        cos, sin, side = math.cos(self.angle), math.sin(self.angle), -1 if self.mirrored else 1
        turn = np.array([[cos * side, -sin], [sin * side, cos]]) * shrink[:, None] / (self.scale * magnify)
        # OpenCV puts a pixel's centre, not its corner, at whole coordinates.
        shift = shrink * self.centre - 0.5 - turn @ (np.array(size) / 2 - 0.5)
        matrix, flags = np.column_stack([turn, shift]), cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return np.array(
            [cv2.warpAffine(plane, matrix, size, None, flags, cv2.BORDER_REPLICATE) for plane in sources]
        )


View = Level | Patch
