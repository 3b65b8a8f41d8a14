"""An attentional cascade, and how its windows vote for boxes."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from boxwright.classical.lanes import WIDTH
from boxwright.classical.pyramid import View
from boxwright.classical.sliding import Hits, Model, Search, SlidingDetector, require_array
from boxwright.classical.viola_jones import kernels
from boxwright.classical.viola_jones.haar import corners_of
from boxwright.core.nms_grid import suppressors_by_grid
from boxwright.runtime.detector import best_of

MAX_AREA = 180 * 180  # a window's sum of squares must fit 31 bits
NEAR_MISS = 0.25  # each stage that a window falls short by multiplies its vote by this
LEAST_VOTE = NEAR_MISS**3
PASSED = 0.5  # the least vote of a window that passes every stage
HALF_SURE = 4  # the votes that give a score of 0.5
SAME_OBJECT = 0.4  # the IoU from which windows vote together
MOST_WINDOWS = 50_000


class Integrals:
    """A level's integral images, laid out as `kernels.fill_tables` describes."""

    def __init__(self, grey: np.ndarray, stride: int) -> None:
        self.grey, self.stride = grey, stride
        self._tables: np.ndarray | None = None

    def tables(self, tilted: bool) -> np.ndarray:
        if self._tables is None or len(self._tables) < 2 + tilted:
            height, width = self.grey.shape
            # The lanes read past the last window. An odd number of cache lines keeps rows from colliding.
            columns = ((width // self.stride + 2 * WIDTH) // WIDTH | 1) * WIDTH
            self._tables = np.zeros((2 + tilted, height + 1, self.stride, columns), np.int32)
            kernels.fill_tables(self.grey, self._tables)
            if tilted:
                turned = cv2.integral3(self.grey, sdepth=cv2.CV_32S)[2]
                for phase in range(self.stride):
                    part = turned[:, phase :: self.stride]
                    self._tables[kernels.TILTED, :, phase, : part.shape[1]] = part
        return self._tables


@dataclass(frozen=True, eq=False)
class Cascade(Model):
    """Stages of nodes. A node compares one Haar feature with its split, and gives one of two votes."""

    rectangles: np.ndarray  # (nodes, 3, 4) x, y, width, height
    weights: np.ndarray  # (nodes, 3)
    tilted: np.ndarray  # (nodes,) turned by 45 degrees
    splits: np.ndarray  # (nodes,) in units of the window's inner area times its standard deviation
    votes: np.ndarray  # (nodes, 2) below the split and from it up; their order is the stump's polarity
    children: np.ndarray  # (nodes, 2) in a tree, the earlier node that votes instead; else -1
    ends: np.ndarray  # (stages,) where each stage's nodes end
    thresholds: np.ndarray  # (stages,) the sum of votes that passes
    carries: np.ndarray  # (stages,) the share of the last stage's sum that a stage starts with
    pass_rates: np.ndarray  # (stages,) the share of background that each let through in training, or 0
    contrast: np.ndarray  # (1,) a window needs a standard deviation above this
    grey = True

    def __post_init__(self) -> None:
        nodes, stages, size = self.splits.size, self.ends.size, (self.window.width, self.window.height)
        for name, dtype, shape in (
            ("rectangles", np.int32, (nodes, 3, 4)),
            ("weights", np.float32, (nodes, 3)),
            ("tilted", np.bool_, (nodes,)),
            ("splits", np.float32, (nodes,)),
            ("votes", np.float32, (nodes, 2)),
            ("children", np.int32, (nodes, 2)),
            ("ends", np.int32, (stages,)),
            ("thresholds", np.float32, (stages,)),
            ("carries", np.float32, (stages,)),
            ("pass_rates", np.float32, (stages,)),
            ("contrast", np.float32, (1,)),
        ):
            require_array(name, getattr(self, name), dtype, shape)
        if min(size) < 3 or size[0] * size[1] > MAX_AREA:
            raise ValueError(f"the window must be from 3x3 to {MAX_AREA:,} pixels, not {size[0]}x{size[1]}")
        if stages == 0 or (np.diff(self.ends, prepend=0) <= 0).any() or self.ends[-1] != nodes:
            raise ValueError("the stages do not divide the features among them")
        if (self.children >= np.arange(nodes)[:, None]).any():
            raise ValueError("a tree refers to a node that it does not have")
        if (self._corners < 0).any() or (self._corners[..., 1:] > size).any():
            raise ValueError("a feature reaches outside the window")

    @cached_property
    def _corners(self) -> np.ndarray:
        # As in OpenCV, the variance is that of the window without its outermost pixels.
        inner = corners_of(np.array([[(1, 1, self.window.width - 2, self.window.height - 2)] * 3]))
        inner[0, 4:, 0] = kernels.SQUARES
        return np.concatenate([corners_of(self.rectangles, self.tilted), inner])

    @cached_property
    def _nodes(self) -> tuple[np.ndarray, ...]:
        roles = np.where((self.children < 0).all(axis=1), kernels.STUMP, kernels.TREE_TOP).astype(np.uint8)
        roles[self.children[self.children >= 0]] = kernels.BRANCH
        return self.weights, self.splits, self.votes, self.children, roles

    @staticmethod
    def describe(view: View, search: Search) -> Integrals:
        # OpenCV's rule: every second pixel, until a level's pixel is two of the picture's.
        return Integrals(view.planes()[0], stride=2 if view.scale > 0.5 else 1)

    def scan(self, features: Integrals, floor: float) -> Hits:
        """A window's raw score is its vote: about 1 if it passes, and far less if it nearly does."""
        (height, width), window, stages = features.grey.shape, self.window, len(self.ends)
        rows = max(0, (height - window.height) // features.stride + 1)
        columns = max(0, (width - window.width) // features.stride + 1)
        # In a short cascade, so much background nearly passes that it would outvote the objects.
        least_depth = stages - min(stages // 3, int(np.log(floor) / np.log(NEAR_MISS) + 1e-6))
        found = np.empty((rows * columns, 4), np.float32)
        count = kernels.run_cascade(
            features.tables(bool(self.tilted.any())),
            rows,
            columns,
            self._corners,
            self._nodes,
            (self.ends, self.thresholds, self.carries),
            float((window.width - 2) * (window.height - 2)),
            float(self.contrast[0]),
            least_depth,
            found,
        )
        depths, margins = found[:count, 2], found[:count, 3]
        votes = np.where(depths == stages, PASSED + np.tanh(margins / 2), NEAR_MISS ** (stages - depths))
        best = best_of(votes, MOST_WINDOWS)
        return found[best, :2].astype(np.int64) * features.stride, votes[best]

    def cut(self, features: Integrals, corners: np.ndarray) -> np.ndarray:
        """The pixels of the windows at `corners`."""
        shape = self.window.height, self.window.width
        return np.lib.stride_tricks.sliding_window_view(features.grey, shape)[corners[:, 1], corners[:, 0]]


class ViolaJones(SlidingDetector):
    """One window says only yes or no, so a box is the mean of a group of them and scores by their votes."""

    model_type = Cascade

    def floor(self, threshold: float) -> float:
        return LEAST_VOTE

    def rate(self, boxes: np.ndarray, raw: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, ...]:
        order = best_of(raw, MOST_WINDOWS)
        order = order[np.argsort(-raw[order], kind="stable")]
        boxes, votes, labels = boxes[order], raw[order].astype(float), labels[order]
        leaders = suppressors_by_grid(boxes, labels, SAME_OBJECT, False, True)
        leads = leaders < 0
        groups = np.where(leads, np.arange(len(votes)), leaders)
        totals, *sides = (np.bincount(groups, votes * each, len(votes))[leads] for each in (1, *boxes.T))
        return np.column_stack(sides) / totals[:, None], totals / (totals + HALF_SURE), labels[leads]
