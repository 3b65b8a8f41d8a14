"""Decoded pictures at the training size, kept in memory up to a bound."""

import os
import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from boxwright.core.errors import InputError
from boxwright.core.messages import say
from boxwright.datasets.dataset import Split, none_readable
from boxwright.media.pictures import Picture, read_picture
from boxwright.media.scaling import scale_picture

CACHE_BYTES = 2 * 2**30


class PictureCache:
    """The first pictures that fit in `limit` bytes are decoded once; the others each time they are used."""

    def __init__(self, split: Split, size: int, limit: int = CACHE_BYTES) -> None:
        self.paths, self.size = split.paths, size
        self.unreadable: dict[int, str] = {}  # and why
        self.speaks, self._lock = True, threading.Lock()
        needed = np.cumsum(3 * size**2 * split.sizes.min(axis=1) / split.sizes.max(axis=1))
        if needed[-1] > 4 * limit:  # most are decoded again anyway, so memory buys little time
            limit //= 2
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            kept = pool.map(self._read, range(np.searchsorted(needed, limit, side="right")))
            self._kept: Sequence[Picture | None] = list(kept)
        if len(self.unreadable) == len(split):
            raise none_readable(split)
        self.holds_all = len(self._kept) == len(split)

    def __getitem__(self, index: int) -> Picture | None:
        """The picture, or None if it cannot be read, which is said once."""
        return self._kept[index] if index < len(self._kept) else self._read(index)

    def leave_out(self, unreadable: Mapping[int, str]) -> None:
        """Note pictures that could not be read, here or in another process."""
        for index, cause in unreadable.items():
            with self._lock:
                if index not in self.unreadable and self.speaks:
                    say(f"Left out: {cause}")
                self.unreadable[index] = cause

    def _read(self, index: int) -> Picture | None:
        if index in self.unreadable:
            return None
        try:
            picture = read_picture(self.paths[index], at_least=self.size)
        except InputError as error:
            self.leave_out({index: str(error)})
            return None
        return Picture(scale_picture(picture, self.size), picture.width, picture.height, picture.path)
