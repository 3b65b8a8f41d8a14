"""A labelled data set in memory: labels and file names, never pixels."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from boxwright.core.annotations import Annotations
from boxwright.core.errors import InputError
from boxwright.core.messages import as_unicode


@dataclass(frozen=True)
class Finding:
    """Something that was repaired in, or is suspect about, a data set."""

    file: str
    kind: str
    message: str
    line: int | None = None
    error: bool = False  # a row, label file or picture could not be read, and was left out

    @classmethod
    def unreadable(cls, picture: str, error: Exception) -> "Finding":
        return cls(picture, "unreadable-picture", str(error).removeprefix(f"{picture}: "), error=True)

    def __str__(self) -> str:
        return f"{self.file}{f', line {self.line}' if self.line else ''}: {self.message}"

    def to_dict(self) -> dict[str, object]:
        message = f"line {self.line}: {self.message}" if self.line else self.message
        return vars(self) | {"file": as_unicode(self.file), "message": as_unicode(message)}


@dataclass(frozen=True, eq=False)
class Sample:
    """One picture and its objects."""

    path: str
    width: int
    height: int
    boxes: NDArray[np.float64]
    labels: NDArray[np.int64]
    ignored: NDArray[np.bool_]  # crowd regions and difficult objects


@dataclass(frozen=True, eq=False)
class Split:
    """A sequence of `Sample`s, held in columns."""

    name: str
    names: Sequence[str]  # the classes of the whole data set
    paths: Sequence[str]  # picture files
    ids: Sequence[int | str]  # COCO's image id where there is one, else the file's stem
    sizes: NDArray[np.int64]  # (N, 2) width and height of the upright picture
    annotations: Annotations
    class_ids: Sequence[int | str] = ()  # each class's id in this split's label files, if it was read

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> Sample:
        index = range(len(self))[index]
        truth, rows = self.annotations, self.annotations.rows(index)
        width, height = self.sizes[index].tolist()
        ignored = truth.crowd[rows] | truth.difficult[rows]
        return Sample(self.paths[index], width, height, truth.boxes[rows], truth.labels[rows], ignored)

    def __iter__(self) -> Iterator[Sample]:
        return (self[index] for index in range(len(self)))

    def subset(self, pictures: ArrayLike, name: str | None = None) -> "Split":
        chosen = np.asarray(pictures, dtype=np.int64)
        return replace(
            self,
            name=name or self.name,
            paths=[self.paths[index] for index in chosen.tolist()],
            ids=[self.ids[index] for index in chosen.tolist()],
            sizes=self.sizes[chosen],
            annotations=self.annotations.subset(chosen),
        )


@dataclass(frozen=True, eq=False)
class Dataset(Mapping[str, Split]):
    """The splits, by the names `train`, `val` and `test`. A set that is not split is all `train`."""

    root: Path
    format: str
    names: Sequence[str]
    class_ids: Sequence[int | str]  # each class's id in the label files
    splits: dict[str, Split]
    findings: list[Finding] = field(default_factory=list)

    @property
    def errors(self) -> list[Finding]:
        """The findings about what could not be read."""
        return [finding for finding in self.findings if finding.error]

    def __getitem__(self, name: str) -> Split:
        return self.splits[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.splits)

    def __len__(self) -> int:
        return len(self.splits)


def none_readable(split: Split) -> InputError:
    return InputError(f"no {split.name} picture can be read, starting with {split.paths[0]}")
