"""Everything that decides a run, worked out from the data where the user is silent."""

import math
from typing import Annotated

import msgspec
import numpy as np

from boxwright.core.boxes import box_area
from boxwright.core.card import MAX_SIZE, MIN_SIZE
from boxwright.core.request import Request
from boxwright.datasets.dataset import Split
from boxwright.nn.network import Recipe
from boxwright.training.augmentation import Augmentation

SMALLEST_SIZE, USUAL_LARGEST_SIZE, LARGEST_SIZE = 320, 640, 1280
VISIBLE_SIDE = 10  # pixels below which an object is mostly lost
CROP_SIDE = 320
MOST_CROPS = 1.85  # crops aim at objects, so a larger picture mostly adds background that they skip

Side = Annotated[int, msgspec.Meta(ge=MIN_SIZE, le=MAX_SIZE)]  # a checkpoint can ask for anything


class Plan(msgspec.Struct, frozen=True, kw_only=True):
    size: Side  # the longer side that pictures are scaled to
    canvas: tuple[Side, Side]  # width and height of a training sample: a whole picture, or a crop of one
    epochs: int | None  # an epoch takes one sample from each picture
    minutes: float | None  # the length in time instead or, with epochs, the most that they may take
    seed: int
    augmentation: Augmentation
    recipe: Recipe


def make_plan(train: Split, request: Request, augmentation: Augmentation, recipe: Recipe) -> Plan:
    size = request.size or recipe.size or choose_size(train, *recipe.small_objects)
    canvas = choose_canvas(train, size, recipe.crops)
    crops = math.prod(_typical_shape(train, size)) / math.prod(canvas)
    return Plan(
        size=size,
        canvas=canvas,
        epochs=None if request.minutes else request.epochs or choose_epochs(len(train), crops, recipe),
        minutes=request.minutes or request.most_minutes,
        seed=request.seed or 0,
        augmentation=augmentation,
        recipe=recipe,
    )


def _relative_boxes(train: Split) -> tuple[np.ndarray, np.ndarray]:
    """The objects' boxes as shares of their picture's longer side, and their labels."""
    truth = train.annotations
    boxes = truth.boxes / train.sizes.max(axis=1)[truth.picture_of_box, None]
    return boxes[~truth.ignored], truth.labels[~truth.ignored]


def object_sizes(train: Split, size: int) -> np.ndarray:
    """(M, 2) widths and heights of the objects, in pictures scaled to `size`."""
    boxes, _ = _relative_boxes(train)
    return size * (boxes[:, 2:] - boxes[:, :2])


def _typical_shape(train: Split, size: int) -> np.ndarray:
    return size * np.median(train.sizes / train.sizes.max(axis=1, keepdims=True), axis=0)


def small_side(train: Split, share: float = 0.25) -> float:
    """The side that `share` of the objects are under, relative to their pictures' longer side."""
    boxes, labels = _relative_boxes(train)
    # Each class counts equally, as it does in AP.
    weights = 1 / np.bincount(labels)[labels]
    return float(np.quantile(np.sqrt(box_area(boxes)), share, weights=weights, method="inverted_cdf"))


def choose_size(train: Split, share: float, comfortable_side: int) -> int:
    """The smallest input at which all but `share` of the objects have `comfortable_side` pixels."""
    size = np.clip(comfortable_side / small_side(train, share), SMALLEST_SIZE, USUAL_LARGEST_SIZE)
    size = np.clip(VISIBLE_SIDE / small_side(train), size, LARGEST_SIZE)
    # Enlarging adds no detail, but it does give the smallest pictures enough cells.
    native = np.median(train.sizes.max(axis=1))
    return _whole_cells(min(size, max(native, min(2 * native, SMALLEST_SIZE))))


def choose_canvas(train: Split, size: int, crops: bool) -> tuple[int, int]:
    """The typical picture's shape, cut down to a crop where nearly all objects fit in one.

    Most of a large picture is background, so crops teach more for the same arithmetic.
    """
    boxes, labels = _relative_boxes(train)
    sides = size * (boxes[:, 2:] - boxes[:, :2]).max(axis=1)
    # A class of large objects must fit even if it is rare.
    large = max(np.quantile(sides, 0.95), *(np.median(sides[labels == label]) for label in np.unique(labels)))
    width, height = np.minimum(_typical_shape(train, size), max(CROP_SIDE, 1.5 * large) if crops else size)
    return _whole_cells(width), _whole_cells(height)


def choose_epochs(pictures: int, crops_per_picture: float, recipe: Recipe) -> int:
    """Small sets need a least number of steps; large ones need fewer passes; crops need more of them."""
    passes = recipe.epochs * min(1, max(0.12, math.sqrt(500 / pictures)))
    passes *= min(MOST_CROPS, max(1, crops_per_picture))
    return round(max(passes, recipe.fewest_steps / math.ceil(pictures / recipe.batch)))


def _whole_cells(length: float) -> int:
    return max(64, 32 * round(length / 32))
