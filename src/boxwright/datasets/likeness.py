"""Pictures that are the same, copies of one source, or nearly the same."""

import hashlib
import os
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.typing import NDArray

from boxwright.core.errors import InputError
from boxwright.datasets.inventory import stem_key

_ROBOFLOW = re.compile(r"([_-](jpe?g|png|bmp|tiff?|webp))*\.rf\.[0-9a-z]{6,}")
_CHANGES = (
    r"aug(ment(ed|ation)?)?|[hv]?flip(ped)?([_-]?(h|v|lr|ud|horizontal|vertical))?|mirror(ed)?|rot(ated?|ation)?"
    r"|copy|blur(red)?|nois[ey]|bright(ness|er)?|dark(er)?|contrast|shear(ed)?|zoom(ed)?|crop(ped)?|resized|gr[ae]y"
)
_COPY_SUFFIX = re.compile(rf"([ _.-]+\(?|\(|(?<=\d))({_CHANGES})[ _-]*\(?\d*\)?$")
_COPY_PREFIX = re.compile(
    r"^(copy( \(\d+\))? of |(aug(mented)?|[hv]?flip(ped)?|mirror(ed)?|rot(ated)?)\d*[_-])"
)
_THUMBNAIL = 16
_ALIKE = 0.03  # squared difference of two thumbnails, as a share of their variance
_WINDOW = 2048  # pictures are compared with at least this many that follow them by name
_NEIGHBOURS = 16


def source_name(path: str) -> str:
    """A picture's name without the marks that exports, augmentation and file managers give to copies."""
    name, before = _ROBOFLOW.sub("", stem_key(path)), None
    while name != before:
        before, name = name, _COPY_PREFIX.sub("", _COPY_SUFFIX.sub("", name)) or name
    return name


def _sharing(indices: Iterable[int], key: Callable[[int], Hashable]) -> list[list[int]]:
    """The groups of two or more with one key other than None."""
    groups = defaultdict(list)
    for index in indices:
        groups[key(index)].append(index)
    return [group for value, group in groups.items() if value is not None and len(group) > 1]


def same_source(paths: Sequence[str]) -> list[list[int]]:
    """Groups of pictures whose names say that they are copies of one."""
    names = [source_name(path) for path in paths]
    # Equal names with no such mark, as `0001.jpg` in two folders, are chance.
    groups = _sharing(range(len(paths)), names.__getitem__)
    return [group for group in groups if len({stem_key(paths[index]) for index in group}) > 1]


def identical(paths: Sequence[str]) -> list[list[int]]:
    """Groups of byte-identical files. Only files of equal size are read."""

    def size(index: int) -> int | None:
        return os.path.getsize(paths[index]) if os.path.isfile(paths[index]) else None

    def digest(index: int) -> bytes | None:
        try:
            with open(paths[index], "rb") as file:
                return hashlib.file_digest(file, "sha256").digest()
        except OSError:
            return None

    return [group for sized in _sharing(range(len(paths)), size) for group in _sharing(sized, digest)]


def thumbnails(paths: Sequence[str]) -> tuple[NDArray[np.uint8], dict[int, InputError]]:
    """A tiny copy of each picture, and the error of each that cannot be decoded."""
    import cv2

    from boxwright.media.pictures import read_picture

    small = np.zeros((len(paths), _THUMBNAIL, _THUMBNAIL, 3), dtype=np.uint8)
    failures = {}

    def shrink(indices: range) -> None:
        for index in indices:
            try:
                pixels = read_picture(paths[index], at_least=4 * _THUMBNAIL).pixels
                small[index] = cv2.resize(pixels, (_THUMBNAIL, _THUMBNAIL), interpolation=cv2.INTER_AREA)
            except InputError as error:
                failures[index] = error

    with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
        list(pool.map(shrink, [range(len(paths))[start : start + 16] for start in range(0, len(paths), 16)]))
    return small, dict(sorted(failures.items()))


def near_identical(paths: Sequence[str], small: NDArray[np.uint8]) -> list[tuple[float, int, int]]:
    """Pairs of pictures that look nearly the same, or mirrored, as (difference, one, other), closest first.

    Video frames follow each other by name, so comparing within a window finds them in linear time.
    """
    order = np.array(sorted(range(len(paths)), key=paths.__getitem__), dtype=np.int64)
    order = order[
        np.ptp(small, axis=(1, 2)).any(axis=1)[order]
    ]  # a blank picture says nothing about its scene
    pairs = []
    for start in range(0, len(order), _WINDOW):
        chosen = order[start : start + 2 * _WINDOW]
        block = small[chosen].astype(np.float32)
        block -= block.mean(axis=(1, 2), keepdims=True)
        flat, mirrored = block.reshape(len(block), -1), block[:, :, ::-1].reshape(len(block), -1)
        energy = (flat**2).sum(axis=1)
        agreement = np.maximum(flat[:_WINDOW] @ flat.T, flat[:_WINDOW] @ mirrored.T)
        difference = 1 - 2 * agreement / (energy[:_WINDOW, None] + energy)
        for row, differences in enumerate(difference):
            later = row + 1 + np.flatnonzero(differences[row + 1 :] < _ALIKE)
            nearest = later[np.argsort(differences[later], kind="stable")[:_NEIGHBOURS]]
            pairs += [
                (float(differences[other]), int(chosen[row]), int(chosen[other]))
                for other in {*nearest, *later[:1]}
            ]
    return sorted(pairs)
