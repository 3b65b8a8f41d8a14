"""A star of parts around a root filter. A mixture is several of these for one class."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from boxwright.classical.dpm.deformation import REACH, add_best_placements, penalties
from boxwright.classical.dpm.features import CELL, CHANNELS, TwoResolutions
from boxwright.classical.filters import correlate, cut_windows
from boxwright.classical.pyramid import View
from boxwright.classical.sliding import Hits, Model, Search, SlidingDetector, peaks, require_array
from boxwright.media.pictures import Picture, Source, read_picture


@dataclass(frozen=True, eq=False)
class Component(Model):
    root: np.ndarray  # (32, rows, columns)
    parts: np.ndarray  # (parts, 32, height, width), in cells of half the size
    anchors: np.ndarray  # (parts, 2) x and y of each part at rest, in those cells
    costs: np.ndarray  # (parts, 4) what dx², dx, dy² and dy take from the score
    biases: np.ndarray  # (2,) in the pyramid's first octave, and in the others

    def __post_init__(self) -> None:
        rows, columns = self.window.height // CELL, self.window.width // CELL
        require_array("root", self.root, np.float32, (CHANNELS, rows, columns))
        require_array("parts", self.parts, np.float32, (None, CHANNELS, None, None))
        require_array("anchors", self.anchors, np.int32, (len(self.parts), 2))
        require_array("costs", self.costs, np.float32, (len(self.parts), 4))
        require_array("biases", self.biases, np.float32, (2,))
        if min(rows, columns, *self.parts.shape[2:]) < 1:
            raise ValueError("a filter has no cells")
        if (self.anchors < 0).any() or (
            self.anchors + self.parts.shape[:1:-1] > (2 * columns, 2 * rows)
        ).any():
            raise ValueError("a part is anchored outside its root")

    @cached_property
    def _penalties(self) -> np.ndarray:
        return penalties(self.costs)

    @staticmethod
    def describe(view: View, search: Search) -> TwoResolutions:
        return TwoResolutions(view, search.border, first_octave=view.scale > 0.5001 * search.zoom)

    def score_map(self, features: TwoResolutions) -> np.ndarray:
        """For each place of the root, the score with every part at its best."""
        totals = correlate(features.roots, self.root) + self.biases[0 if features.first_octave else 1]
        if totals.size:
            for part, (left, top), penalty in zip(
                self.parts, self.anchors.tolist(), self._penalties, strict=True
            ):
                scores = np.ascontiguousarray(correlate(features.parts, part))
                add_best_placements(scores, penalty, left, top, totals)
        return totals

    def scan(self, features: TwoResolutions, floor: float) -> Hits:
        corners, scores = peaks(self.score_map(features), floor, CELL)
        return corners - features.border * CELL, scores

    def cut(self, features: TwoResolutions, corners: np.ndarray) -> np.ndarray:
        """For each window, the vector whose product with root, parts and costs end to end is its score."""
        cells = corners // CELL + features.border
        looks, moves = [cut_windows(features.roots, cells, self.root.shape)], []
        for part, anchor, penalty in zip(self.parts, self.anchors, self._penalties, strict=True):
            rests = 2 * cells + anchor
            shifts = np.array([_best_shift(features.parts, part, penalty, *rest) for rest in rests.tolist()])
            looks.append(cut_windows(features.parts, rests + shifts, part.shape))
            moves.append(-(shifts[:, [0, 0, 1, 1]] ** [2, 1, 2, 1]))
        return np.concatenate(looks + moves, axis=1, dtype=np.float32)


def _best_shift(
    features: np.ndarray, part: np.ndarray, penalty: np.ndarray, x: int, y: int
) -> tuple[int, int]:
    left, top = min(x, REACH), min(y, REACH)
    around = features[:, y - top : y + REACH + part.shape[1], x - left : x + REACH + part.shape[2]]
    scores = correlate(np.ascontiguousarray(around), part)
    rows, columns = scores.shape
    best = (scores - penalty[0, REACH - left :][:columns] - penalty[1, REACH - top :][:rows, None]).argmax()
    return int(best % columns) - left, int(best // columns) - top


class Dpm(SlidingDetector):
    model_type = Component

    def read(self, source: Source | Picture) -> Picture:
        """Parts see twice the detail that roots do."""
        return source if isinstance(source, Picture) else read_picture(source, at_least=2 * self.card.size)
