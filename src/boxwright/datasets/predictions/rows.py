"""Predictions as a file states them, before their pictures and classes are looked up."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import NDArray

Key = int | str


class Keys(dict[Key, int]):
    """Numbers each id or name in order of appearance, so that a row holds no Python object."""

    def __missing__(self, key: Key) -> int:
        self[key] = len(self)
        return len(self) - 1

    def number(self, keys: Iterable[Key]) -> NDArray[np.int64]:
        return np.fromiter(map(self.__getitem__, keys), np.int64)


@dataclass(eq=False)
class PredictionRows:
    source: str
    picture_keys: Keys
    class_keys: Keys
    pictures: NDArray[np.int64]  # (N,) positions in `picture_keys`
    classes: NDArray[np.int64]  # (N,) positions in `class_keys`
    boxes: NDArray[np.float64]  # (N, 4) corners
    scores: NDArray[np.float64]  # (N,)
    # COCO results use the label file's ids; other formats use file names, and class names or positions.
    refers_by: Literal["id", "name"] = "name"
    in_fractions: bool = False
    sizes: dict[Key, tuple[int, int]] = field(default_factory=dict)  # of the pictures, where stated
    notes: list[str] = field(default_factory=list)
