"""What a reader hands on: labels as the files give them, not yet paired with pictures or repaired."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike, NDArray

from boxwright.datasets.dataset import Finding

# A box is a row of these. `fractions` is 1 where the corners are shares of the picture's size.
BOX_COLUMNS = ("entry", "label", "x1", "y1", "x2", "y2", "area", "crowd", "difficult", "fractions", "line")
ENTRY, LABEL, X1, Y1, X2, Y2, AREA, CROWD, DIFFICULT, FRACTIONS, LINE = range(len(BOX_COLUMNS))
LARGEST = 1e15  # beyond it a coordinate is as good as infinite, since areas and float32 overflow
CORNERS = slice(X1, Y2 + 1)
EMBEDDED = "it exists only as `imageData` inside the LabelMe file, and must be saved as a file beside it"


@dataclass(eq=False)
class Draft:
    """An entry is what one label file says about one picture."""

    as_written: bool = False  # a COCO file used for scoring: one split, with its images and boxes as they are
    files: list[str] = field(default_factory=list)  # each entry's label file
    references: list[str] = field(default_factory=list)  # its picture's name, if the file gives one
    ids: list[int | str | None] = field(default_factory=list)
    widths: list[float] = field(default_factory=list)  # as declared; 0 if not
    heights: list[float] = field(default_factory=list)
    stated_splits: dict[int, str] = field(default_factory=dict)  # by entry, where a file names the split
    classes: dict[str, int] = field(default_factory=dict)  # name to label
    class_ids: dict[str, dict[str, int | str]] = field(default_factory=dict)  # by file that declares classes
    embedded: set[int] = field(default_factory=set)  # entries whose label file holds the picture itself
    damaged: set[int] = field(default_factory=set)  # entries of which a box could not be read
    broken_files: list[str] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    _values: list[float] = field(default_factory=list)
    _blocks: list[NDArray[np.float64]] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.files)

    def add_entry(self, file: str, reference: str = "", width: float = 0, height: float = 0) -> int:
        self.files.append(file)
        self.references.append(reference)
        self.ids.append(None)
        self.widths.append(width)
        self.heights.append(height)
        return len(self.files) - 1

    def label(self, name: str) -> int:
        return self.classes.setdefault(name, len(self.classes))

    def add_box(
        self,
        entry: int,
        name: str,
        corners: Sequence[float],
        line: int | None = None,
        *,
        crowd: bool = False,
        difficult: bool = False,
        fractions: bool = False,
    ) -> None:
        label = self.classes.setdefault(name, len(self.classes))
        self._values += (entry, label, *corners, np.nan, crowd, difficult, fractions, line or 0)

    def add_boxes(
        self, entries: ArrayLike, labels: ArrayLike, corners: NDArray[np.float64]
    ) -> NDArray[np.float64]:
        """Add many boxes at once. The rows are returned for the caller to fill in further columns."""
        block = np.zeros((len(corners), len(BOX_COLUMNS)), order="F")
        block[:, ENTRY], block[:, LABEL], block[:, CORNERS], block[:, AREA] = entries, labels, corners, np.nan
        self._blocks.append(block)
        return block

    def keep_last_boxes(self, kept: NDArray[np.bool_]) -> None:
        """Take back some of the boxes that `add_boxes` added last."""
        self._blocks[-1] = self._blocks[-1][kept]

    def boxes(self) -> NDArray[np.float64]:
        """Every box, as a row of `BOX_COLUMNS`."""
        if len(self._blocks) == 1 and not self._values:
            return self._blocks[0]
        singles = np.array(self._values, dtype=np.float64).reshape(-1, len(BOX_COLUMNS))
        return np.asfortranarray(np.concatenate([*self._blocks, singles]))

    def enclose(
        self, xs: Sequence[float], ys: Sequence[float], shape: str, file: str, line: int | None = None
    ) -> tuple[float, float, float, float]:
        """The box around the points of a shape that is no upright box, with a finding."""
        self.note(file, "enclosed-shape", f"a {shape} became its enclosing box", line)
        return min(xs), min(ys), max(xs), max(ys)

    def enclose_turned(
        self, corners: Sequence[float], degrees: float, file: str, line: int | None = None
    ) -> tuple[float, float, float, float]:
        """The box around a box that is turned about its centre, with a finding."""
        x1, y1, x2, y2 = corners
        turned = rotated_corners(corners, degrees, ((x1 + x2) / 2, (y1 + y2) / 2))
        return self.enclose(*turned, "rotated box", file, line)

    def note(self, file: str, kind: str, message: str, line: int | None = None) -> None:
        self.findings.append(Finding(file, kind, message, line))

    def bad_row(self, file: str, cause: object, line: int | None = None, entry: int | None = None) -> None:
        if entry is not None:
            self.damaged.add(entry)
        self.findings.append(Finding(file, "bad-row", f"{cause}; left out", line, error=True))

    def bad_file(self, file: str, cause: str, line: int | None = None) -> None:
        self.broken_files.append(file)
        self.findings.append(Finding(file, "bad-file", cause, line, error=True))


@np.errstate(over="ignore", invalid="ignore")  # boxes that are not finite are left out later
def rotated_corners(
    corners: Sequence[float], degrees: float, pivot: tuple[float, float]
) -> tuple[list[float], list[float]]:
    """The xs and ys of a box's four corners, turned clockwise on the screen about `pivot`."""
    x1, y1, x2, y2 = corners
    centre = complex(*pivot)
    points = np.array([complex(x1, y1), complex(x2, y1), complex(x2, y2), complex(x1, y2)])
    turned = centre + (points - centre) * np.exp(1j * np.radians(degrees))
    return turned.real.tolist(), turned.imag.tolist()
