"""Box conventions and overlap.

Everywhere else a box is `x1, y1, x2, y2` in pixels, with the origin top left and width `x2 - x1`.
"""

from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray

from boxwright.core.errors import InputError, require_choice

Layout = Literal["xyxy", "xywh", "cxcywh"]
Overlap = Literal["iou", "giou", "diou", "ciou"]
_TINY = 1e-12


@dataclass(frozen=True)
class Convention:
    """How four numbers describe a box: corners, corner and size, or centre and size."""

    layout: Layout = "xyxy"
    normalised: bool = False  # fractions of the picture's width and height
    bottom_left: bool = False  # y grows upwards, so the first corner is the lower left one

    @classmethod
    def parse(cls, text: str) -> "Convention":
        """Read a layout with optional qualifiers, such as 'cxcywh normalised' or 'xywh bottom-left'."""
        layout, *qualifiers = text.lower().replace("normalized", "normalised").split() or [""]
        require_choice("box layout", layout, get_args(Layout))
        for qualifier in qualifiers:
            require_choice("box qualifier", qualifier, ("normalised", "bottom-left"))
        return cls(layout, "normalised" in qualifiers, "bottom-left" in qualifiers)  # type: ignore[arg-type]


def as_boxes(boxes: ArrayLike) -> NDArray[np.float64]:
    """Return `boxes` as a float64 array whose last axis has the four numbers."""
    array = np.asarray(boxes, dtype=np.float64)
    if array.size == 0:
        return array.reshape(0, 4)
    if array.ndim == 0 or array.shape[-1] != 4:
        raise InputError(f"boxes must have shape (N, 4), not {array.shape}")
    return array


def convert_boxes(
    boxes: ArrayLike, source: str, target: str = "xyxy", size: ArrayLike | None = None
) -> NDArray[np.float64]:
    """Convert (..., 4) boxes between conventions (see `Convention.parse`).

    `size` is the picture's (width, height), or one such pair per box. Only normalised and bottom-left
    conventions need it.
    """
    old, new = Convention.parse(source), Convention.parse(target)
    array = as_boxes(boxes)
    low, high = array[..., :2], array[..., 2:]
    if old.layout == "xywh":
        high = low + high
    elif old.layout == "cxcywh":
        low, high = low - high / 2, low + high / 2
    corners = np.concatenate([low, high], axis=-1)

    if (old.normalised, old.bottom_left) != (new.normalised, new.bottom_left):
        if size is None:
            raise InputError(f"converting boxes from {source!r} to {target!r} needs the picture's size")
        extent = np.tile(np.asarray(size, dtype=np.float64), 2)
        if old.normalised:
            corners *= extent
        if old.bottom_left != new.bottom_left:
            corners[..., 1::2] = extent[..., 1::2] - corners[..., [3, 1]]
        if new.normalised:
            corners /= extent

    if new.layout != "xyxy":
        corners[..., 2:] -= corners[..., :2]
    if new.layout == "cxcywh":
        corners[..., :2] += corners[..., 2:] / 2
    return corners


def box_area(boxes: Any) -> Any:
    """Areas of (..., 4) boxes, as NumPy arrays or torch tensors."""
    return (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])


def overlap(a: Any, b: Any, kind: Overlap = "iou", xp: Any = np) -> Any:
    """IoU, or its generalised, distance or complete variant, of (..., 4) boxes that broadcast.

    `xp` is `numpy` or `torch`, so that the same formulas serve scoring and differentiable losses.
    """
    ax1, ay1, ax2, ay2 = (a[..., side] for side in range(4))
    bx1, by1, bx2, by2 = (b[..., side] for side in range(4))
    shared_width = (xp.minimum(ax2, bx2) - xp.maximum(ax1, bx1)).clip(0)
    shared = shared_width * (xp.minimum(ay2, by2) - xp.maximum(ay1, by1)).clip(0)
    union = box_area(a) + box_area(b) - shared
    iou = shared / union.clip(_TINY)
    if kind == "iou":
        return iou

    hull_width = xp.maximum(ax2, bx2) - xp.minimum(ax1, bx1)
    hull_height = xp.maximum(ay2, by2) - xp.minimum(ay1, by1)
    if kind == "giou":
        hull = hull_width * hull_height
        return iou - (hull - union) / hull.clip(_TINY)

    centre_gap = ((ax1 + ax2 - bx1 - bx2) ** 2 + (ay1 + ay2 - by1 - by2) ** 2) / 4
    diou = iou - centre_gap / (hull_width**2 + hull_height**2).clip(_TINY)
    if kind == "diou":
        return diou

    shape_gap = (2 / np.pi * (xp.arctan2(ax2 - ax1, ay2 - ay1) - xp.arctan2(bx2 - bx1, by2 - by1))) ** 2
    weight = shape_gap / (1 - iou + shape_gap).clip(1e-7)
    # The paper treats the weight as a constant when differentiating.
    return diou - (weight if xp is np else weight.detach()) * shape_gap


def box_iou(a: ArrayLike, b: ArrayLike, kind: Overlap = "iou") -> NDArray[np.float64]:
    """The (N, M) overlaps of every box in `a` with every box in `b`."""
    require_choice("overlap", kind, get_args(Overlap))
    return overlap(as_boxes(a).reshape(-1, 1, 4), as_boxes(b).reshape(1, -1, 4), kind)
