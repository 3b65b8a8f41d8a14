"""The edge map of edge boxes. It needs no trained model: it is the colour gradient along regions' borders."""

from collections.abc import Callable
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from boxwright.core.compiling import njit
from boxwright.core.threads import in_parallel
from boxwright.media.pictures import Pixels
from boxwright.proposals.segmentation import Labels, segment

Plane = NDArray[np.float32]  # (height, width)

SCALES = (100, 300, 900)  # of the over-segmentations
MIN_REGION = 30
SIGMA = 0.8
CHROMA_WEIGHT = 2  # a step in colour is less often a shadow than a step in lightness is
CLUTTER_WINDOW = 17
CLUTTER_FLOOR = 15  # grey levels a pixel
GAIN = 0.6


class Edges(NamedTuple):
    strengths: Plane  # from 0 to 1, on lines one pixel wide
    normals: Plane  # the angle across the edge, from 0 to pi
    segmentations: list[Labels]


def find_edges(pixels: Pixels) -> Edges:
    lab: np.ndarray = cv2.cvtColor(pixels, cv2.COLOR_RGB2Lab)
    jobs: list[Callable[[], Any]] = [lambda: segment(lab, SCALES, MIN_REGION), lambda: _thin_gradient(lab)]
    segmentations, (strengths, normals) = in_parallel(lambda job: job(), jobs)
    # Texture has steep slopes too, but they lie inside regions. Each segmentation has one vote.
    square = np.ones((3, 3), np.uint8)
    votes = np.zeros(strengths.shape, np.uint8)
    for labels in segmentations:
        votes += cv2.morphologyEx(labels.astype(np.float32), cv2.MORPH_GRADIENT, square) > 0
    return Edges(strengths * votes / np.float32(len(SCALES)), normals, segmentations)


def _thin_gradient(lab: np.ndarray) -> tuple[Plane, Plane]:
    xx, yy, xy = np.zeros((3, *lab.shape[:2]), np.float32)
    for channel, weight in zip(cv2.split(lab), (1, CHROMA_WEIGHT, CHROMA_WEIGHT), strict=True):
        smooth = cv2.GaussianBlur(channel.astype(np.float32), (0, 0), SIGMA)
        across = cv2.Sobel(smooth, cv2.CV_32F, 1, 0, scale=weight / 8)
        down = cv2.Sobel(smooth, cv2.CV_32F, 0, 1, scale=weight / 8)
        cv2.accumulateSquare(across, xx)
        cv2.accumulateSquare(down, yy)
        cv2.accumulateProduct(across, down, xy)
    # This structure tensor gives the direction in which the colour changes fastest, and how fast.
    spread, doubled = cv2.cartToPolar(xx - yy, 2 * xy)
    slopes, normals = np.sqrt((xx + yy + spread) / 2), doubled / 2
    # An edge among many, as in foliage, says less about an object than one on a plain ground.
    clutter = cv2.blur(slopes, (CLUTTER_WINDOW, CLUTTER_WINDOW))
    return np.minimum(GAIN * slopes / (clutter + CLUTTER_FLOOR), 1) * _ridges(slopes, normals), normals


@njit(cache=True, nogil=True)
def _ridges(slopes: np.ndarray, normals: np.ndarray) -> np.ndarray:
    """The pixels that are steeper than both their neighbours across the edge."""
    height, width = slopes.shape
    ridges = np.zeros((height, width), np.bool_)
    for y in range(1, height - 1):
        for x in range(1, width - 1):
            sector = int(normals[y, x] * (4 / np.pi) + 0.5) & 3
            dx, dy = (1, 1, 0, -1)[sector], min(sector, 1)
            ridges[y, x] = (slopes[y, x] > slopes[y - dy, x - dx]) & (slopes[y, x] >= slopes[y + dy, x + dx])
    return ridges
