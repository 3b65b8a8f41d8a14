"""Ground truth for many pictures, held in columns so that a large set costs no Python object per box."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray


@dataclass(frozen=True, eq=False)
class Annotations:
    """The boxes of picture `i` are rows `offsets[i]:offsets[i + 1]` of each column."""

    offsets: NDArray[np.int64]  # (pictures + 1,)
    boxes: NDArray[np.float64]  # (M, 4) corners in pixels
    labels: NDArray[np.int64]  # (M,) positions in the data set's names
    areas: NDArray[np.float64]  # (M,) COCO's `area` where given, else the box's
    crowd: NDArray[np.bool_]  # (M,) COCO's `iscrowd`
    difficult: NDArray[np.bool_]  # (M,) VOC's `difficult`

    def __len__(self) -> int:
        """The number of pictures."""
        return len(self.offsets) - 1

    @property
    def ignored(self) -> NDArray[np.bool_]:
        """Boxes that count neither as objects to find nor as background."""
        return self.crowd | self.difficult

    @property
    def picture_of_box(self) -> NDArray[np.int64]:
        return np.repeat(np.arange(len(self)), np.diff(self.offsets))

    def rows(self, picture: int) -> slice:
        return slice(self.offsets[picture], self.offsets[picture + 1])

    def subset(self, pictures: ArrayLike) -> "Annotations":
        """The annotations of the given pictures, in the given order."""
        chosen = np.asarray(pictures, dtype=np.int64)
        counts = np.diff(self.offsets)[chosen]
        offsets = np.concatenate([[0], np.cumsum(counts)])
        rows = np.repeat(self.offsets[chosen] - offsets[:-1], counts) + np.arange(offsets[-1])
        columns = (self.boxes, self.labels, self.areas, self.crowd, self.difficult)
        return Annotations(offsets, *(column[rows] for column in columns))
