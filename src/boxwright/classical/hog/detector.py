"""A linear classifier over the HOG blocks of a window."""

from dataclasses import dataclass

import numpy as np

from boxwright.classical.filters import correlate, cut_windows
from boxwright.classical.hog.features import CELL, CHANNELS, hog_features
from boxwright.classical.pyramid import View
from boxwright.classical.sliding import Hits, Model, Search, SlidingDetector, peaks, require_array


@dataclass(frozen=True, eq=False)
class LinearWindow(Model):
    weights: np.ndarray  # (36, rows, columns) of blocks
    bias: np.ndarray  # (1,)
    mean_gradient: np.ndarray  # (height, width) of the positives; only for showing

    def __post_init__(self) -> None:
        height, width = self.window.height, self.window.width
        if min(height, width) < 2 * CELL:
            raise ValueError("the window is smaller than one block")
        require_array("weights", self.weights, np.float32, (CHANNELS, height // CELL - 1, width // CELL - 1))
        require_array("bias", self.bias, np.float32, (1,))
        require_array("mean_gradient", self.mean_gradient, np.float32, (height, width))

    @staticmethod
    def describe(view: View, search: Search) -> np.ndarray:
        return hog_features(view.planes(), search.noise)

    def scan(self, features: np.ndarray, floor: float) -> Hits:
        return peaks(correlate(features, self.weights) + self.bias, floor, CELL)

    def cut(self, features: np.ndarray, corners: np.ndarray) -> np.ndarray:
        return cut_windows(features, corners // CELL, self.weights.shape)


class Hog(SlidingDetector):
    model_type = LinearWindow
