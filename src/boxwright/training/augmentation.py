"""How much training pictures are varied, and the `--augment` text that sets it."""

import math
import re
from collections.abc import Sequence
from typing import Annotated

import msgspec
import numpy as np

from boxwright.core.card import Fraction
from boxwright.core.errors import InputError, require_choice
from boxwright.datasets.dataset import Split
from boxwright.datasets.mirroring import mirror_sensitive

FEWEST_SHAPES = 10  # boxes of a class, from which its proportions can be judged


class Augmentation(msgspec.Struct, frozen=True):
    """Zero turns each off."""

    flip: Fraction = 0.5  # chance of a left-right mirror
    vflip: Fraction = 0.0  # chance of an upside-down mirror
    mosaic: Fraction = 0.5  # chance that a sample joins parts of four pictures
    mixup: Fraction = 0.0  # chance that a sample is the mean of two, with the objects of both
    scale: Annotated[float, msgspec.Meta(ge=0, le=4)] = 0.4  # zoom, by up to 1 + scale either way
    stretch: Fraction = 0.0  # change of the ratio of width to height, by up to 1 + stretch either way
    shift: Fraction = 0.1  # movement, as a share of the picture
    colour: Fraction = 0.3  # change of brightness, contrast and saturation
    zoomout: Fraction = 0.0  # chance that the picture is shrunk onto a larger ground, as for SSD
    ioucrop: Fraction = 0.0  # chance of a crop that overlaps an object by a drawn IoU, as for SSD


def parse_augmentation(text: str | None, names: Sequence[str], recipe: str = "") -> Augmentation:
    """Read settings such as 'flip=0,vflip=0.5', 'none' or 'none,flip'. A bare name turns that one on.

    `recipe` has the network's own changes to the usual settings, which `text` overrules.
    """
    usual = msgspec.structs.asdict(Augmentation())
    chosen: dict[str, object] = usual | ({"flip": 0.0} if mirror_sensitive(names) else {})
    for item in re.findall(r"[^,;\s]+", re.sub(r"\s*=\s*", "=", f"{recipe},{text or ''}".lower())):
        name, _, value = item.replace("color", "colour").partition("=")
        if item in ("none", "off"):
            chosen = dict.fromkeys(usual, 0.0)
        elif item != "default":
            require_choice("augmentation", name, usual)
            chosen[name] = value or usual[name] or 0.5
    try:
        return msgspec.convert(
            {name: float(value) for name, value in chosen.items()},  # type: ignore[arg-type]
            Augmentation,
        )
    except ValueError as error:
        raise InputError(f"--augment {text}: {error}") from error


def confused_by_stretching(train: Split, stretch: float) -> tuple[str, str] | None:
    """Two classes, such as round and oval pills, that proportions tell apart until they are stretched."""
    truth = train.annotations
    widths, heights = (truth.boxes[:, 2:] - truth.boxes[:, :2])[~truth.ignored].T
    labels, ratios = truth.labels[~truth.ignored], np.log(widths / heights)
    common = np.flatnonzero(np.bincount(labels) >= FEWEST_SHAPES).tolist()
    for shapes in (ratios, np.abs(ratios)) if common else ():  # the second, for objects that lie either way
        low, middle, high = np.transpose(
            [np.quantile(shapes[labels == each], (0.1, 0.5, 0.9)) for each in common]
        )
        apart, in_reach = high[:, None] < low, middle - middle[:, None] < 2 * math.log1p(stretch)
        for first, second in np.argwhere(apart & in_reach):
            return train.names[common[first]], train.names[common[second]]
    return None
