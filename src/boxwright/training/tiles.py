"""Very large pictures with tiny objects, cut into the tiles that prediction will look at."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from boxwright.core.annotations import Annotations
from boxwright.core.boxes import box_area
from boxwright.core.errors import InputError
from boxwright.core.files import atomic_path
from boxwright.core.messages import say
from boxwright.core.threads import in_parallel
from boxwright.datasets.dataset import Sample, Split, none_readable
from boxwright.media.pictures import read_picture
from boxwright.runtime.tiling import tile_windows
from boxwright.training.batches import LEAST_VISIBLE
from boxwright.training.plan import LARGEST_SIZE, USUAL_LARGEST_SIZE, VISIBLE_SIDE, small_side

TILED_SIDE = 20  # pixels that the smaller objects get in a tile, if they have that many
EMPTY_TILES = 0.15  # for each tile with objects; most tiles are empty, and would fill the run

Tile = tuple[int, tuple[int, int, int, int]]  # a picture's position, and a window of it


def choose_tile(train: Split) -> int | None:
    """A tile's side in the pictures' pixels, if even the largest input would lose objects that they show."""
    small, native = small_side(train), float(np.median(train.sizes.max(axis=1)))
    if small * LARGEST_SIZE >= VISIBLE_SIDE or native < 1.5 * LARGEST_SIZE:
        return None
    return 32 * round(USUAL_LARGEST_SIZE * max(1, small * native / TILED_SIDE) / 32)


def training_tiles(split: Split, tile: int, folder: Path, seed: int) -> Split:
    """The tiles with objects and a few without; and whole pictures that have objects too large for a tile."""
    tiles = _all_tiles(split, tile)
    busy = np.array([not _seen(split[index], window)[2].all() for index, window in tiles])
    empty = np.random.default_rng(seed).permutation(np.flatnonzero(~busy))
    busy[empty[: round(EMPTY_TILES * busy.sum())]] = True
    truth = split.annotations
    large = ((truth.boxes[:, 2:] - truth.boxes[:, :2]).max(axis=1) > tile / 2) & ~truth.ignored
    whole: list[Any] = [
        (index, (0, 0, *split.sizes[index].tolist()))
        for index in np.unique(truth.picture_of_box[large]).tolist()
    ]
    return _cut(
        split, sorted({*(each for each, kept in zip(tiles, busy, strict=True) if kept), *whole}), tile, folder
    )


def sample_tiles(split: Split, tile: int, folder: Path, most: int) -> Split:
    """At most `most` tiles for scoring: at random, except that up to half of them surely have objects."""
    tiles = _all_tiles(split, tile)
    order = np.random.default_rng(0).permutation(len(tiles)).tolist()
    if len(tiles) > most:
        busy = [each for each in order if not _seen(split[tiles[each][0]], tiles[each][1])[2].all()]
        order = list(dict.fromkeys([*busy[: most // 2], *order]))
    return _cut(split, sorted(tiles[each] for each in order[:most]), tile, folder)


def _all_tiles(split: Split, tile: int) -> list[Tile]:
    sizes = enumerate(split.sizes.tolist())
    return [
        (index, window) for index, (width, height) in sizes for window in tile_windows(width, height, tile)
    ]


def _seen(sample: Sample, window: tuple[int, int, int, int], least: float = 0) -> tuple[np.ndarray, ...]:
    """The boxes in `window`, their labels, and which to ignore: mostly cut off, or under `least` pixels."""
    corner = np.tile(window[:2], 2)
    boxes = sample.boxes.clip(corner, np.tile(window[2:], 2)) - corner
    area = box_area(boxes)
    ignored = sample.ignored | (area < LEAST_VISIBLE * box_area(sample.boxes)) | (area < least**2)
    return boxes[area > 0], sample.labels[area > 0], ignored[area > 0]


def _cut(split: Split, tiles: Iterable[Tile], tile: int, folder: Path) -> Split:
    """Write the tiles into `folder`, so that no large picture is decoded twice."""
    windows: dict[int, list[tuple[int, int, int, int]]] = {}
    for index, window in tiles:
        windows.setdefault(index, []).append(window)

    def write(index: int) -> list[tuple]:
        try:
            pixels = read_picture(split.paths[index]).pixels
        except InputError as error:
            say(f"Left out: {error}")
            return []
        rows = []
        for x1, y1, x2, y2 in windows[index]:
            path, longer = folder / f"{split.name}-{index}-{x1}-{y1}-{x2}-{y2}.jpg", max(x2 - x1, y2 - y1)
            with atomic_path(path) as scratch:
                Image.fromarray(pixels[y1:y2, x1:x2]).save(scratch, "JPEG", quality=98, subsampling=0)
            # In a whole picture, only what is large for a tile is worth learning.
            seen = _seen(split[index], (x1, y1, x2, y2), tile / 8 if longer > tile else 0)
            rows.append((str(path), (x2 - x1, y2 - y1), *seen))
        return rows

    rows = [row for part in in_parallel(write, windows) for row in part]
    if not rows:
        raise none_readable(split)
    paths, sizes, *columns = zip(*rows, strict=True)
    boxes, labels, ignored = map(np.concatenate, columns)
    offsets = np.cumsum([0, *map(len, columns[0])])
    truth = Annotations(offsets, boxes, labels, box_area(boxes), ignored, np.zeros_like(ignored))
    return replace(split, paths=paths, ids=range(len(paths)), sizes=np.array(sizes), annotations=truth)
