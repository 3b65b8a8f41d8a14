"""Finding the background that a model mistakes for its class."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import cv2
import msgspec
import numpy as np

from boxwright.classical.examples import Examples
from boxwright.classical.pyramid import Pyramid
from boxwright.classical.sliding import sweep
from boxwright.core.boxes import box_area, box_iou
from boxwright.runtime.detector import best_of

BACKGROUND_IOU = 0.3  # a window that overlaps no object by this much is background
MOST_CHECKED = 4000  # windows of one picture that are compared with its boxes
LEAST_PICTURES = 60  # that one call draws on, for variety
CLOSE_UP = (1.9, 2.8)  # how much a crop is enlarged, to mine pieces of its object


class Miner:
    """Goes round the training pictures in random order; each call carries on where the last one stopped."""

    def __init__(self, examples: Examples) -> None:
        self.examples, self.random = examples, examples.random
        truth, self._queue = examples.split.annotations, list[int]()
        self.pictures = np.arange(len(truth))
        empty = np.setdiff1d(self.pictures, truth.picture_of_box[truth.labels == examples.label])
        self.close_ups = examples.whole or (examples.cropped and len(empty) > 0)
        if self.close_ups:
            # Crops have no background, but a model must also learn that a leg is not a person.
            self.pictures = np.union1d(empty, self.random.permutation(examples.pictures)[: len(empty)])

    def mine(
        self, models: Sequence[Any], floor: float, wanted: int, hardest: bool = True
    ) -> list[list[np.ndarray]]:
        """For each model, what it `cut`s from background windows that reach `floor`.

        It stops at `wanted` windows, or after one pass through the pictures. Each picture gives a limited
        share: its `hardest` windows, or else any.
        """
        found: list[list[np.ndarray]] = [[] for _ in models]
        share = math.ceil(wanted / np.clip(len(self.pictures), 1, LEAST_PICTURES))
        for _ in self.pictures:
            self._queue = self._queue or self.random.permutation(self.pictures).tolist()
            for model, vectors in self._mine_picture(self._queue.pop(), models, floor, share, hardest):
                found[model].append(vectors)
                wanted -= len(vectors)
            if wanted <= 0:
                break
        return found

    def _mine_picture(
        self, index: int, models: Sequence[Any], floor: float, share: int, hardest: bool
    ) -> Iterator[tuple[int, np.ndarray]]:
        examples, sample = self.examples, self.examples.split[index]
        if (picture := examples.read(index)) is None:
            return
        own = sample.labels == examples.label
        objects, unsure = sample.boxes[own], sample.ignored[own]
        if examples.mirror and self.random.random() < 0.5:
            picture = replace(picture, pixels=np.asarray(cv2.flip(picture.pixels, 1), np.uint8))
            objects = objects[:, [2, 1, 0, 3]] * [-1, 1, -1, 1] + [picture.width, 0, picture.width, 0]

        # Scales between the usual ones give new windows at each visit.
        between = examples.search.step ** -self.random.random()
        least, most = 0.0, examples.search.zoom * between
        if self.close_ups and len(objects):
            least = most = examples.side / math.sqrt(box_area(objects).max()) * self.random.uniform(*CLOSE_UP)
        search = msgspec.structs.replace(examples.search, least_zoom=least, zoom=most)
        pyramid = Pyramid(picture, examples.recipe.grey)
        found = sweep(pyramid, models, search, examples.most_side * between, floor, keep=True)
        if not found:
            return

        boxes, scores = (
            np.concatenate(each) for each in zip(*((s.boxes, s.scores) for s in found), strict=True)
        )
        ranks = scores if hardest else self.random.random(len(scores))
        chosen = best_of(ranks, MOST_CHECKED)
        chosen = chosen[is_background(boxes[chosen], objects, unsure)]
        chosen = np.sort(chosen[best_of(ranks[chosen], share)])
        starts = np.cumsum([0, *(len(each.scores) for each in found[:-1])])
        for each, start, rows in zip(
            found, starts, np.split(chosen, np.searchsorted(chosen, starts[1:])), strict=True
        ):
            if len(rows):
                yield each.model, models[each.model].cut(each.features, each.corners[rows - start])


def is_background(windows: np.ndarray, objects: np.ndarray, unsure: np.ndarray) -> np.ndarray:
    """Away from every object, and mostly outside the `unsure` ones: crowds and difficult objects."""
    iou, areas = box_iou(windows, objects), box_area(windows)[:, None]
    inside = iou * (areas + box_area(objects)) / (1 + iou) / areas
    return ((iou < BACKGROUND_IOU) & ~(unsure & (inside > 0.5))).all(axis=1)
