"""SSD's way of varying scale (Liu et al., 2016): zooming out, and crops chosen by IoU with an object."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from boxwright.core.boxes import box_iou
from boxwright.training.augmentation import Augmentation

MOST_ZOOM_OUT = 2.0  # half the paper's 4, as a few hundred pictures do not pay for learning all sizes
LEAST_CROP = 0.5  # of each side
OVERLAPS = (0.0, 0.1, 0.3, 0.5, 0.7, 0.9)
_TRIES = 20


class Patch(NamedTuple):
    """The part of a picture, and of the ground around it, that becomes a sample."""

    corner: np.ndarray
    size: np.ndarray


def choose_patch(
    objects: np.ndarray, picture: np.ndarray, room: np.ndarray, change: Augmentation, random: Generator
) -> Patch | None:
    """A patch of a picture with (M, 4) `objects`, or None for neither change. `room` is the usual size."""
    zooms_out, crops = (
        chance > 0 and random.random() < chance for chance in (change.zoomout, change.ioucrop)
    )
    if not (zooms_out or crops):
        return None
    size = room * (random.uniform(1, MOST_ZOOM_OUT) if zooms_out else 1)
    sizes = size * random.uniform(LEAST_CROP if crops else 1, 1, (_TRIES, 2))
    low, high = np.minimum(picture - sizes, 0), np.maximum(picture - sizes, 0)
    if len(objects):  # in a large picture, a patch from anywhere would mostly hold nothing
        aim = random.choice(objects).reshape(2, 2).mean(axis=0)
        low, high = np.clip([aim - sizes, np.broadcast_to(aim, sizes.shape)], low, high)
    corners = random.uniform(low, high)
    best = box_iou(np.hstack([corners, corners + sizes]), objects).max(axis=1, initial=0)
    # Small objects can reach no high IoU. Then any try will do, lest the tightest crop always win.
    chosen = int(np.argmax(best >= random.choice(OVERLAPS))) if crops else 0
    return Patch(corners[chosen], sizes[chosen])
