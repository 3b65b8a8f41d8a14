"""The rules of scoring: COCO, VOC and VOC07 differ only in the values here."""

from dataclasses import dataclass, replace

import numpy as np

from boxwright.core.errors import InputError, require_choice

# The areas that count as all, small, medium and large. As in COCO, both ends belong to a range.
SIZE_RANGES = np.array([[0, 1e10], [0, 32**2], [32**2, 96**2], [96**2, 1e10]])
COCO_CAP = 100


@dataclass(frozen=True)
class Protocol:
    name: str
    ious: tuple[float, ...]  # AP is the mean over these; counts and mistakes use the first
    recall_points: int  # where precision is read off the curve; 0 takes the whole area under it
    second_choice: bool  # a box whose best object is taken may match another one
    max_detections: int | None = None  # for each class in each picture
    inclusive: bool = False  # corners are pixel numbers, so a side is `x2 - x1 + 1`

    @property
    def matched_ious(self) -> tuple[float, ...]:
        """`ious`, followed by those that AP50 and AP75 need."""
        return tuple(dict.fromkeys([*self.ious, 0.5, 0.75]))

    def describe(self) -> str:
        span = "0.5 to 0.95" if len(self.ious) > 1 else f"{self.ious[0]:g}"
        return f"{self.name.upper()} AP at IoU {span}"


PROTOCOLS = {
    "coco": Protocol("coco", tuple(np.linspace(0.5, 0.95, 10).tolist()), 101, second_choice=True),
    "voc": Protocol("voc", (0.5,), 0, second_choice=False),
    "voc07": Protocol("voc07", (0.5,), 11, second_choice=False),
}


def choose_protocol(
    name: str, iou: float | None = None, max_detections: int | None = None, inclusive: bool = False
) -> Protocol:
    require_choice("protocol", name.lower(), PROTOCOLS)
    if iou is not None and not 0 < iou <= 1:
        raise InputError(f"the IoU threshold must be above 0 and at most 1, not {iou}")
    if max_detections is not None and max_detections < 1:
        raise InputError(f"the most detections to score must be at least 1, not {max_detections}")
    rules = PROTOCOLS[name.lower()]
    ious = rules.ious if iou is None else (float(iou),)
    return replace(rules, ious=ious, max_detections=max_detections, inclusive=inclusive)
