"""The search that all classical detectors share: fixed windows slid over every level of a pyramid."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

import cv2
import msgspec
import numpy as np

from boxwright.classical.pyramid import Level, Pyramid, View
from boxwright.core.card import MAX_SIZE, Card
from boxwright.core.detections import Detections
from boxwright.core.threads import in_parallel
from boxwright.media.pictures import Picture
from boxwright.runtime.detector import Detector, best_of

MOST_CANDIDATES = 5000
MAX_ZOOM = 4
NMS_IOU = 0.3  # windows fire all round an object, and do not converge on it as a network's boxes do

Side = Annotated[int, msgspec.Meta(ge=1, le=MAX_SIZE)]
Hits = tuple[np.ndarray, np.ndarray]  # (N, 2) x and y of the windows' top left corners, and (N,) raw scores


class Window(msgspec.Struct, frozen=True, kw_only=True):
    """The pixels that one model looks at. The object is in the middle, inside a margin of context."""

    label: Annotated[int, msgspec.Meta(ge=0)] = 0
    width: Side
    height: Side
    margin_x: Annotated[float, msgspec.Meta(ge=-MAX_SIZE, le=MAX_SIZE)] = 0.0
    margin_y: Annotated[float, msgspec.Meta(ge=-MAX_SIZE, le=MAX_SIZE)] = 0.0
    # Only levels whose longer side is in this range are searched: it stands for the sizes of the objects.
    least_side: int = 0
    most_side: int = MAX_SIZE

    @property
    def object_size(self) -> tuple[float, float]:
        return self.width - 2 * self.margin_x, self.height - 2 * self.margin_y

    def boxes(self, corners: np.ndarray) -> np.ndarray:
        """The objects' boxes for windows at `corners`."""
        first = corners + np.array([self.margin_x, self.margin_y])
        return np.hstack([first, first + self.object_size])


class Search(msgspec.Struct, frozen=True, kw_only=True):
    """Which levels are searched. The first also has a longer side of at most the card's `size`."""

    zoom: Annotated[float, msgspec.Meta(gt=0, le=MAX_ZOOM)] = 1.0  # the largest scale
    least_zoom: Annotated[float, msgspec.Meta(ge=0)] = 0.0
    step: Annotated[float, msgspec.Meta(ge=1.01, le=4)] = 1.1  # between one scale and the next
    padding: Annotated[int, msgspec.Meta(ge=0, le=256)] = 0  # pixels, repeated from the picture's edge
    border: Annotated[int, msgspec.Meta(ge=0, le=32)] = 0  # cells marked as outside; part models only
    noise: Annotated[float, msgspec.Meta(ge=1, le=1e6)] = 16.0  # damps faint blocks; HOG only


@dataclass(frozen=True, eq=False)
class Model(ABC):
    """What one window has learnt. Further fields are arrays, which `__post_init__` must check."""

    window: Window
    grey: ClassVar[bool] = False

    @staticmethod
    @abstractmethod
    def describe(view: View, search: Search) -> Any:
        """The features of a level, which all models of this kind share."""

    @abstractmethod
    def scan(self, features: Any, floor: float) -> Hits:
        """The windows whose raw score is at least `floor`."""


@dataclass(frozen=True)
class Sighting:
    """What one model found in one level."""

    model: int
    boxes: np.ndarray  # in the picture
    scores: np.ndarray
    corners: np.ndarray
    features: Any  # the level's, if they were asked for


def sweep(
    pyramid: Pyramid, models: Sequence[Model], search: Search, size: float, floor: float, keep: bool = False
) -> list[Sighting]:
    """Slide every model over the levels that suit it. `keep` holds on to the features."""
    windows, room = [model.window for model in models], 2 * search.padding + 8 * search.border
    plan, scale = [], min(search.zoom, size / max(pyramid.width, pyramid.height))
    if search.least_zoom and scale >= 1:  # a search around the true size must not step over it
        scale = search.zoom / search.step ** math.ceil(math.log(search.zoom / scale, search.step))
    while scale >= search.least_zoom and min((level := Level(pyramid, scale, search.padding)).size) > 1:
        width, height = level.size
        fitting = [
            index
            for index, window in enumerate(windows)
            if window.width <= min(width + room, 2 * width)
            and window.height <= min(height + room, 2 * height)
        ]
        suited = [i for i in fitting if windows[i].least_side <= max(width, height) <= windows[i].most_side]
        if not fitting:
            break
        if suited:
            plan.append((level, suited))
        scale /= search.step

    def look(job: tuple[Level, list[int]]) -> list[Sighting]:
        level, suited = job
        features, found = models[0].describe(level, search), []
        for index in suited:
            corners, scores = models[index].scan(features, floor)
            if len(scores):
                boxes = level.to_picture(windows[index].boxes(corners))
                found.append(Sighting(index, boxes, scores, corners, features if keep else None))
        return found

    return [sighting for found in in_parallel(look, plan) for sighting in found]


def peaks(scores: np.ndarray, floor: float, stride: int = 1) -> Hits:
    """The local maxima of a score map that reach `floor`."""
    if scores.size == 0 or scores.max() < floor:
        return np.empty((0, 2), np.int64), np.empty(0, np.float32)
    places = np.flatnonzero((scores >= floor) & (scores >= cv2.dilate(scores, np.ones((3, 3), np.uint8))))
    values = scores.ravel()[places]
    best = best_of(values, MOST_CANDIDATES)
    rows, columns = np.divmod(places[best], scores.shape[1])
    return np.column_stack([columns, rows]) * stride, values[best]


def require_array(name: str, array: np.ndarray, dtype: type, shape: tuple[int | None, ...]) -> None:
    """Kernels check no bounds, so a model refuses any array that is not exactly what they expect."""
    fits = array.ndim == len(shape) and all(
        want in (None, has) for want, has in zip(shape, array.shape, strict=True)
    )
    if array.dtype != dtype or not fits or not array.flags.c_contiguous:
        raise ValueError(f"{name} has type {array.dtype} and shape {array.shape}")
    if not (np.abs(array) < 1e9).all():
        raise ValueError(f"{name} holds numbers that are huge or not finite")


class SlidingDetector(Detector):
    """Models of one kind, for one class or several. Raw scores are SVM margins unless a subclass differs."""

    model_type: ClassVar[type[Model]]
    STEEPNESS = 3  # of the logistic curve that takes a margin of -1, 0, 1 to a score of 0.05, 0.5, 0.95

    def __init__(self, card: Card, search: Search, models: Sequence[Model]) -> None:
        self.card, self.search, self.models = card, search, list(models)

    def draw_learnt(self) -> bytes:
        from boxwright.classical.learnt import draw_learnt

        return draw_learnt(self)

    def floor(self, threshold: float) -> float:
        """A raw score under which no window can lead to a score of `threshold`."""
        odds = max(threshold, 1e-30) / max(1 - threshold, 1e-7)
        return math.log(odds) / self.STEEPNESS - 1e-3

    def rate(self, boxes: np.ndarray, raw: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, ...]:
        """Boxes, scores from 0 to 1, and labels, for the windows that were found."""
        return boxes, 0.5 + 0.5 * np.tanh(self.STEEPNESS / 2 * raw.astype(float)), labels

    def candidates(self, picture: Picture, threshold: float) -> Detections:
        pyramid = Pyramid(picture, self.model_type.grey)
        found = sweep(pyramid, self.models, self.search, self.card.size, self.floor(threshold))
        boxes, scores, labels = np.empty((0, 4)), np.empty(0), np.empty(0, np.int64)
        if found:
            boxes, scores, labels = self.rate(
                np.concatenate([each.boxes for each in found]),
                np.concatenate([each.scores for each in found]),
                np.concatenate(
                    [np.full(len(each.scores), self.models[each.model].window.label) for each in found]
                ),
            )
        boxes, scores = boxes.clip(0, [picture.width, picture.height] * 2), scores.astype(np.float32)
        real = np.flatnonzero((scores >= threshold) & (boxes[:, 2:] > boxes[:, :2]).all(axis=1))
        kept = real[best_of(scores[real], MOST_CANDIDATES)]
        size = picture.width, picture.height
        return Detections(boxes[kept], scores[kept], labels[kept], self.names, *size, picture.path)
