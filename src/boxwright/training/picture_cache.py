"""Decoded pictures at the training size, kept in memory up to a bound."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from boxwright.core.errors import InputError
from boxwright.core.messages import say
from boxwright.datasets.dataset import Split
from boxwright.media.pictures import Picture, read_picture
from boxwright.media.scaling import scale_picture

CACHE_BYTES = 2 * 2**30


class PictureCache:
    """The first pictures that fit in `limit` bytes are decoded once; the others each time they are used."""

    def __init__(self, split: Split, size: int, limit: int = CACHE_BYTES) -> None:
        self.paths, self.size = split.paths, size
        self.unreadable: set[int] = set()
        needed = np.cumsum(3 * size**2 * split.sizes.min(axis=1) / split.sizes.max(axis=1))
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            kept = pool.map(self._read, range(np.searchsorted(needed, limit, side="right")))
            self._kept: Sequence[Picture | None] = list(kept)

    def __getitem__(self, index: int) -> Picture | None:
        """The picture, or None if it cannot be read, which is said once."""
        return self._kept[index] if index < len(self._kept) else self._read(index)

    def _read(self, index: int) -> Picture | None:
        if index in self.unreadable:
            return None
        try:
            picture = read_picture(self.paths[index], at_least=self.size)
        except InputError as error:
            self.unreadable.add(index)
            say(f"Left out: {error}")
            return None
        return Picture(scale_picture(picture, self.size), picture.width, picture.height, picture.path)
