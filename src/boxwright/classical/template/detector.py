"""Finding every instance of some example pictures, by ZNCC."""

import io
import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageOps

from boxwright.classical.pyramid import Planes, View
from boxwright.classical.sliding import (
    MAX_ZOOM,
    NMS_IOU,
    Hits,
    Model,
    Search,
    SlidingDetector,
    Window,
    peaks,
    require_array,
)
from boxwright.classical.template.matching import require_contrast, score_map
from boxwright.core.card import MAX_SIZE, Card
from boxwright.core.errors import InputError
from boxwright.media.pictures import Source, read_picture

STEP = 2 ** (1 / 8)
THRESHOLD = 0.8


@dataclass(frozen=True, eq=False)
class Template(Model):
    pattern: np.ndarray  # (3, height, width) RGB
    mask: np.ndarray  # (height, width), true where a pixel counts

    def __post_init__(self) -> None:
        shape = self.window.height, self.window.width
        require_array("pattern", self.pattern, np.uint8, (3, *shape))
        require_array("mask", self.mask, np.bool_, shape)
        require_contrast(self.pattern, self.mask)

    @staticmethod
    def describe(view: View, search: Search) -> Planes:
        return view.planes()

    def scan(self, features: Planes, floor: float) -> Hits:
        if features.shape[1] < self.window.height or features.shape[2] < self.window.width:
            return peaks(np.empty((0, 0)), floor)
        return peaks(score_map(features, self.pattern, self.mask, "zncc", per_channel=True), floor)


class TemplateDetector(SlidingDetector):
    """A box's score is its ZNCC."""

    model_type = Template

    def floor(self, threshold: float) -> float:
        return max(threshold, 1e-6)

    def rate(self, boxes: np.ndarray, raw: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, ...]:
        return boxes, raw, labels


def detector_from_templates(
    templates: Source | Sequence[Source] | Mapping[str, Source | Sequence[Source]],
    *,
    scales: tuple[float, float] = (0.7, 1.45),
    aspects: Sequence[float] = (1.0,),
) -> TemplateDetector:
    """A detector that needs no training. Transparent pixels of a template do not count.

    A file's stem names its class, unless `templates` maps names to pictures. Objects are found from
    `scales[0]` to `scales[1]` times a template's size, and with its width stretched by each of `aspects`.
    """
    if not 1 / MAX_ZOOM <= scales[0] <= scales[1] < math.inf:
        raise InputError(f"scales must be a least and a most, from {1 / MAX_ZOOM} up, not {scales}")
    if not aspects or not all(0.1 <= aspect <= 10 for aspect in aspects):
        raise InputError(f"aspects must be from 0.1 to 10, not {aspects}")
    if isinstance(templates, Mapping):
        named = [(str(name), source) for name, group in templates.items() for source in _listed(group)]
    else:
        named = [
            (Path(path).stem if (path := _path(each)) else "template", each) for each in _listed(templates)
        ]
    if not named:
        raise InputError("there is no template to look for")

    names, models = list(dict.fromkeys(name for name, _ in named)), []
    for name, source in named:
        pixels = read_picture(source).pixels
        opaque = _opacity(source, pixels.shape[:2])
        for aspect in aspects:
            width, height = size = max(1, round(pixels.shape[1] * aspect)), len(pixels)
            pattern = np.array(cv2.split(cv2.resize(pixels, size)))
            window = Window(label=names.index(name), width=width, height=height)
            try:
                if max(size) > MAX_SIZE:
                    raise InputError(f"a template may have at most {MAX_SIZE} pixels a side")
                models.append(Template(window, pattern, cv2.resize(opaque, size) >= 128))
            except InputError as error:
                raise InputError(f"{_path(source) or name}: {error}") from error

    # Where the range allows it, one level is the picture itself, so that an exact copy scores 1.
    whole_steps = STEP ** math.floor(-math.log(scales[0], STEP) + 1e-9)
    zoom = min(whole_steps, MAX_ZOOM) if scales[0] <= 1 <= scales[1] else 1 / scales[0]
    card = Card(model="template", names=names, size=MAX_SIZE, threshold=THRESHOLD, nms_iou=NMS_IOU)
    return TemplateDetector(card, Search(zoom=zoom, least_zoom=0.999 / scales[1], step=STEP), models)


def _listed(sources: Source | Sequence[Source]) -> list[Source]:
    return list(sources) if isinstance(sources, list | tuple) else [sources]  # type: ignore[list-item]


def _path(source: Source) -> str | None:
    return os.fspath(source) if isinstance(source, str | os.PathLike) else None


def _opacity(source: Source, shape: tuple[int, ...]) -> np.ndarray:
    """The alpha channel, which `read_picture` leaves out."""
    if isinstance(source, np.ndarray):
        if source.shape[2:] == (4,) and source.dtype == np.uint8:
            return np.ascontiguousarray(source[..., 3])
    elif isinstance(source, Image.Image):
        if source.has_transparency_data:
            return np.asarray(ImageOps.exif_transpose(source).convert("RGBA").getchannel("A"))
    else:
        with Image.open(io.BytesIO(source) if isinstance(source, bytes) else source) as image:
            return _opacity(image, shape)
    return np.full(shape, 255, np.uint8)
