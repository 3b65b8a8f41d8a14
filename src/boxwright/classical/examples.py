"""One class's training examples: windows that suit its boxes, and patches of its objects."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache

import msgspec
import numpy as np

from boxwright.classical.pyramid import Patch, Pyramid
from boxwright.classical.recipe import Recipe
from boxwright.classical.sliding import MAX_ZOOM, Window
from boxwright.core.boxes import box_area
from boxwright.core.card import MAX_SIZE, MIN_SIZE
from boxwright.core.errors import InputError
from boxwright.datasets.dataset import Split
from boxwright.media.pictures import Picture, read_picture
from boxwright.media.scaling import scale_picture

CACHE_BYTES = 2**30
MOST_ELONGATED = 6
WHOLE = 0.95  # a box with this share of its picture's side leaves no background
CROP_SIDE = 256  # pictures up to this size that are mostly object are crops with some context


class Examples:
    """`size` is the user's --size. The messages of pictures that cannot be read collect in `unreadable`."""

    def __init__(
        self,
        split: Split,
        label: int,
        recipe: Recipe,
        random: np.random.Generator,
        mirror: bool,
        size: int | None,
    ) -> None:
        self.split, self.label, self.recipe, self.random, self.mirror = split, label, recipe, random, mirror
        self.unreadable: set[str] = set()
        truth = split.annotations
        own = (truth.labels == label) & ~truth.ignored
        self.boxes, self.pictures = truth.boxes[own], truth.picture_of_box[own]
        self.shapes = self.boxes[:, 2:] - self.boxes[:, :2]
        lengths = np.sqrt(box_area(self.boxes))
        self.side = float(np.clip(np.quantile(lengths, 0.2), *recipe.sides))

        # Boxes that fill their pictures are crops, which say nothing about how large objects will appear.
        sizes = split.sizes[self.pictures]
        filled = np.median(lengths / np.sqrt(sizes.prod(axis=1)))
        self.whole = bool(filled > WHOLE)
        self.cropped = self.whole or bool(filled > 0.5 and np.median(sizes.max(axis=1)) <= CROP_SIDE)
        if self.cropped:
            zoom = np.clip(self.side / np.quantile(lengths, 0.2), 1, MAX_ZOOM)
            least, most = 0, MAX_SIZE
        else:
            small, large = np.quantile(lengths / sizes.max(axis=1), [0.03, 0.99])
            zoom, least, most = 2, self.side / large / 1.5, self.side / small * 1.15
        self.most_side = size or int(np.clip(most, MIN_SIZE, MAX_SIZE))
        self.least_side = int(min(least, self.most_side / 2))
        self.search = msgspec.structs.replace(recipe.search, zoom=float(zoom))

        longer = self.most_side * recipe.detail
        pixels = split.sizes.prod(axis=1) * np.minimum(1, 2 * longer / split.sizes.max(axis=1)) ** 2
        self.read = lru_cache(int(CACHE_BYTES / (3 * pixels.mean())))(
            lambda index: self._decode(index, longer)
        )

    def _decode(self, index: int, longer: int) -> Picture | None:
        try:
            picture = read_picture(self.split.paths[index], at_least=longer)
        except InputError as error:
            self.unreadable.add(str(error))
            return None
        if max(picture.pixels.shape) > 2 * longer:
            return replace(picture, pixels=scale_picture(picture, 2 * longer))
        return picture

    def shape_groups(self, most: int, least_objects: int) -> list[np.ndarray]:
        """The objects, split by aspect ratio as far as one window cannot fit them all."""
        aspects = np.log(self.shapes[:, 0] / self.shapes[:, 1])
        span = np.ptp(np.quantile(aspects, [0.1, 0.9]))
        count = max(1, min(most, len(aspects) // least_objects, math.ceil(span / math.log(2))))
        return np.array_split(np.argsort(aspects, kind="stable"), count)

    def window(self, objects: np.ndarray, unit: int, context: float, least: int) -> Window:
        """A window of whole `unit`s and `least` pixels a side, shaped like the median of `objects`."""
        shapes, boxes = self.shapes[objects], self.boxes[objects]
        aspect = np.clip(np.median(shapes[:, 0] / shapes[:, 1]), 1 / MOST_ELONGATED, MOST_ELONGATED)
        inner = self.side * aspect ** np.array([0.5, -0.5])
        # Context that most pictures do not have would be made up, and a giveaway.
        room = np.minimum(boxes[:, :2], self.split.sizes[self.pictures[objects]] - boxes[:, 2:])
        margins = np.clip(np.median(room * inner / shapes, axis=0), 0, context)
        width, height = np.maximum(least, np.round((inner + 2 * margins) / unit) * unit).astype(int).tolist()
        return Window(
            label=self.label,
            width=width,
            height=height,
            margin_x=float(width - inner[0]) / 2,
            margin_y=float(height - inner[1]) / 2,
            least_side=self.least_side,
            most_side=self.most_side,
        )

    def draw(self, objects: np.ndarray, least: int, most: int) -> np.ndarray:
        """From `least` to `most` of `objects`, each about equally often, in their pictures' order."""
        count = int(np.clip(len(objects), least, most))
        return np.sort(np.resize(self.random.permutation(objects), count))

    def patches(
        self, objects: np.ndarray, window: Window, shift: float = 0, turn: float = 0
    ) -> Iterator[Patch]:
        """A window on each object, mirrored at random.

        With `shift`, it is off by as much as the search will be: up to that many pixels, and half a step
        in scale. `turn` is the standard deviation of its rotation, in degrees.
        """
        inner = np.array(window.object_size)
        trust = inner**2 / (inner**2).sum()  # the longer side tells the scale best: a walker's width varies
        current, pyramid = -1, None
        for index in objects.tolist():
            if self.pictures[index] != current:
                picture = self.read(current := int(self.pictures[index]))
                pyramid = None if picture is None else Pyramid(picture, self.recipe.grey)
            if pyramid is None:
                continue
            dx, dy, zoom, side = self.random.uniform(-1, 1, 4).tolist()
            scale = float(np.prod((inner / self.shapes[index]) ** trust))
            scale *= self.search.step ** (zoom / 2 if shift else 0)
            x, y = (self.boxes[index, :2] + self.shapes[index] / 2).tolist()
            centre, angle = (x + dx * shift / scale, y + dy * shift / scale), self.random.normal(0, turn)
            size = window.width, window.height
            yield Patch(pyramid, scale, centre, size, math.radians(angle), self.mirror and side < 0)


class NothingToLearn(Exception):
    """The pictures hold no readable object of a class, or no background to tell it from."""


def stacked(examples: Sequence[np.ndarray], what: str) -> np.ndarray:
    if not len(examples):
        raise NothingToLearn(f"the training pictures show no usable {what}")
    return np.concatenate(examples)
