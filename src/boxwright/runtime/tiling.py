"""Finding small objects in large pictures: overlapping tiles, and one look at the whole.

Each tile, and the whole picture, is a view. Boxes of one view are never merged with each other. Boxes of two
views are one object if they agree inside the region that both views see, which holds for the two halves of an
object on a seam, and not for a small object inside a large one.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boxwright.core.boxes import overlap
from boxwright.core.card import MIN_SIZE
from boxwright.core.detections import Detections
from boxwright.core.errors import InputError
from boxwright.media.pictures import Picture, Source, read_picture
from boxwright.runtime.detector import MAX_DETECTIONS, Detector

OVERLAP = 0.2  # neighbouring tiles share at least this much of their side
_AGREEMENT = 0.5  # the IoU, inside the shared region, from which two boxes are one object
_SEAM_MARGIN = 0.01  # a box this near a seam, as a share of the tile, counts as cut
_CREDIBLE = 0.5  # a box shapes its object only with this share of the best box's score


class TiledDetector(Detector):
    """`detector`, run on square tiles of `tile` pixels and on the whole picture."""

    def __init__(self, detector: Detector, tile: int) -> None:
        if tile < MIN_SIZE:
            raise InputError(f"a tile must be at least {MIN_SIZE} pixels wide, not {tile}")
        self.detector, self.tile, self.card = detector, tile, detector.card

    def read(self, source: Source | Picture) -> Picture:
        return source if isinstance(source, Picture) else read_picture(source)

    def candidates(self, picture: Picture, threshold: float) -> Detections:
        """Views can only be joined once each has had its NMS, so these boxes have had the card's."""
        return self.detect(picture, threshold=threshold)

    def detect(
        self, source: Source | Picture, *, max_detections: int | None = None, **options: Any
    ) -> Detections:
        """As `Detector.detect`, but the default limit on boxes holds for each tile, not for the picture."""
        picture = self.read(source)
        options["max_detections"] = max(max_detections or 0, MAX_DETECTIONS)
        whole = self.detector.detect(picture, **options)
        if max(picture.width, picture.height) <= self.tile:
            return whole[:max_detections]
        tiles = tile_windows(picture.width, picture.height, self.tile)
        views = [whole, *(self.detector.detect(_crop(picture, tile), **options) for tile in tiles)]
        windows = np.array([(0, 0, picture.width, picture.height), *tiles], np.float32)
        return _join(views, windows, options.get("agnostic", False))[:max_detections]


def tiled(detector: Detector, tile: int | None = None) -> Detector:
    """`detector` with tiles of `tile` pixels: by default those that it learnt from, if any; none for 0."""
    if tile is None and isinstance(detector, TiledDetector):
        return detector
    plain = detector.detector if isinstance(detector, TiledDetector) else detector
    tile = plain.card.tile if tile is None else tile
    return TiledDetector(plain, tile) if tile else plain


def tile_windows(width: int, height: int, tile: int) -> list[tuple[int, int, int, int]]:
    """Evenly spread tiles that cover the picture and never reach outside it."""

    def starts(length: int) -> list[int]:
        spare = max(length - tile, 0)
        return np.linspace(0, spare, math.ceil(spare / (tile * (1 - OVERLAP))) + 1).astype(int).tolist()

    return [
        (x, y, min(x + tile, width), min(y + tile, height)) for y in starts(height) for x in starts(width)
    ]


def _crop(picture: Picture, window: tuple[int, int, int, int]) -> Picture:
    x1, y1, x2, y2 = window
    scale = picture.pixels.shape[1] / picture.width  # the pixels may be a reduced copy
    pixels = picture.pixels[int(y1 * scale) : math.ceil(y2 * scale), int(x1 * scale) : math.ceil(x2 * scale)]
    return Picture(np.ascontiguousarray(pixels), x2 - x1, y2 - y1)


def _join(views: list[Detections], windows: NDArray[np.float32], agnostic: bool) -> Detections:
    """One box per object, best first, from views whose boxes are relative to their own windows."""
    view_of = np.repeat(np.arange(len(views)), [len(view) for view in views])
    window = windows[view_of]
    found = replace(
        views[0],
        boxes=np.concatenate([view.boxes for view in views]) + window[:, [0, 1, 0, 1]],
        scores=np.concatenate([view.scores for view in views]),
        labels=np.concatenate([view.labels for view in views]),
    )
    margin = 1 + _SEAM_MARGIN * (windows[1, 2:] - windows[1, :2]).max()
    gaps = (found.boxes - window) * [1, 1, -1, -1]
    cut = ((gaps <= margin) & (window != windows[0])).any(axis=1)

    boxes, keep = found.boxes.copy(), np.ones(len(found), bool)
    for group in _objects(_matches(found, view_of, windows, agnostic), view_of.tolist()):
        members = np.array(group)[np.argsort(-found.scores[group], kind="stable")]
        best = members[0]
        keep[members[1:]] = False
        credible = members[found.scores[members] >= _CREDIBLE * found.scores[best]]
        if cut[credible].all():
            pieces = found.boxes[credible]
            boxes[best] = *pieces[:, :2].min(axis=0), *pieces[:, 2:].max(axis=0)
        else:
            boxes[best] = found.boxes[credible[~cut[credible]][0]]
    joined = replace(found, boxes=boxes)[keep]
    return joined[np.argsort(-joined.scores, kind="stable")]


def _matches(
    found: Detections, view_of: NDArray[np.int64], windows: NDArray[np.float32], agnostic: bool
) -> list[tuple[float, int, int]]:
    """(strength, box, box) for the pairs from different views that agree where both views see."""
    starts = np.searchsorted(view_of, np.arange(len(windows) + 1))

    def seen_in(view: int, region: NDArray[np.float32]) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
        clipped = found.boxes[starts[view] : starts[view + 1]].clip(
            region[[0, 1, 0, 1]], region[[2, 3, 2, 3]]
        )
        rows = np.flatnonzero((clipped[:, 2:] > clipped[:, :2]).all(axis=1))
        return rows + starts[view], clipped[rows]

    matches: list[tuple[float, int, int]] = []
    for one, other, region in _shared_regions(windows, np.unique(view_of)):
        (rows, boxes), (columns, other_boxes) = seen_in(one, region), seen_in(other, region)
        agreement = overlap(boxes[:, None], other_boxes[None])
        if not agnostic:
            agreement *= found.labels[rows, None] == found.labels[columns]
        row, column = np.nonzero(agreement >= _AGREEMENT)
        first, second = rows[row], columns[column]
        strength = agreement[row, column] * found.scores[first] * found.scores[second]
        matches += zip(strength.tolist(), first.tolist(), second.tolist(), strict=True)
    return matches


def _shared_regions(
    windows: NDArray[np.float32], views: NDArray[np.int64]
) -> Iterator[tuple[int, int, NDArray[np.float32]]]:
    """Each pair of `views` whose windows overlap, and the overlap."""
    for position, view in enumerate(views.tolist()):
        later = views[position + 1 :]
        regions = windows[later].clip(windows[view, [0, 1, 0, 1]], windows[view, [2, 3, 2, 3]])
        for index in np.flatnonzero((regions[:, 2:] > regions[:, :2]).all(axis=1)):
            yield view, later[index], regions[index]


def _objects(matches: list[tuple[float, int, int]], view_of: list[int]) -> list[list[int]]:
    """Group matched boxes, strongest match first, never putting two boxes of one view together."""
    group_of: dict[int, dict[int, int]] = {}  # for each box, its group as {view: box}
    for _, first, second in sorted(matches, reverse=True):
        one, other = (group_of.get(box) or {view_of[box]: box} for box in (first, second))
        if one.keys().isdisjoint(other):
            one.update(other)
            group_of.update(dict.fromkeys(one.values(), one))
    return [sorted(group.values()) for box, group in group_of.items() if box == min(group.values())]
