"""Gentle AdaBoost over stumps, each a Haar feature with a split and a vote for either side of it."""

from dataclasses import dataclass

import numpy as np

from boxwright.classical.lanes import kernel
from boxwright.classical.viola_jones.haar import corners_of
from boxwright.core.threads import THREADS, in_parallel

LEVELS = 64  # the splits that are tried for a feature
TRIMMED = 0.02  # examples that together hold this share of the weight are left out of the search


def integral_image(values: np.ndarray) -> np.ndarray:
    """The sum of each value and all that lie above and to the left of it, over the first two axes."""
    return values.cumsum(axis=0, dtype=np.float64).cumsum(axis=1)


def normalised_integrals(windows: np.ndarray) -> np.ndarray:
    """(height + 1, width + 1, N) tables of (N, height, width) windows, in the units of a cascade's splits."""
    pixels = np.ascontiguousarray(windows.transpose(1, 2, 0), np.float32)
    inner = pixels[1:-1, 1:-1]
    norms = inner.std(axis=(0, 1)).clip(1e-3) * inner.shape[0] * inner.shape[1]
    tables = np.zeros((pixels.shape[0] + 1, pixels.shape[1] + 1, len(windows)), np.float32)
    # Haar features ignore the mean, and without it the sums stay small and precise.
    tables[1:, 1:] = integral_image((pixels - inner.mean(axis=(0, 1))) / norms)
    return tables


def feature_values(tables: np.ndarray, rectangles: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(features, N) values."""
    values = np.zeros((len(weights), tables.shape[2]), np.float32)
    _sum_rectangles(tables, corners_of(rectangles), weights, values)
    return values


@kernel
def _sum_rectangles(tables: np.ndarray, corners: np.ndarray, weights: np.ndarray, values: np.ndarray) -> None:
    for feature in range(len(weights)):
        for corner in range(12 if weights[feature, 2] else 8):
            row = tables[corners[feature, corner, 2], corners[feature, corner, 1]]
            weight = weights[feature, corner // 4] * np.float32(1 if corner % 4 in (0, 3) else -1)
            for example in range(len(row)):
                values[feature, example] += weight * row[example]


@kernel
def _quantise(
    values: np.ndarray, lows: np.ndarray, steps: np.ndarray, offsets: np.ndarray, codes: np.ndarray
) -> None:
    for feature in range(len(values)):
        low, rate = lows[feature], np.float32(1) / steps[feature]
        for example in range(values.shape[1]):
            level = min(max((values[feature, example] - low) * rate, np.float32(0)), np.float32(LEVELS - 1))
            codes[example, feature] = np.int32(level) + offsets[example]


@kernel
def _best_split(codes: np.ndarray, examples: np.ndarray, weights: np.ndarray) -> tuple[float, int, int]:
    """The gain, feature and level of the stump with the least weighted squared error.

    `codes` is (N, features): each value's level, plus LEVELS for a positive example.
    """
    count = codes.shape[1]
    histograms = np.zeros((count, 2 * LEVELS), np.float32)
    for example in examples:
        row, weight = codes[example], weights[example]
        for feature in range(count):
            histograms[feature, row[feature]] += weight
    best = -1.0, 0, 0
    for feature in range(count):
        negative, positive = histograms[feature, :LEVELS], histograms[feature, LEVELS:]
        total, balance = positive.sum() + negative.sum(), positive.sum() - negative.sum()
        below = below_balance = 0.0
        for level in range(LEVELS - 1):
            below += positive[level] + negative[level]
            below_balance += positive[level] - negative[level]
            gain = below_balance**2 / (below + 1e-4) + (balance - below_balance) ** 2 / (total - below + 1e-4)
            if gain > best[0]:
                best = gain, feature, level + 1
    return best


@dataclass(frozen=True)
class Stump:
    feature: int  # a position in the booster's features
    split: float
    votes: tuple[float, float]


class Booster:
    """Adds one stump at a time to `scores`, which start from what earlier stages carry over."""

    GROUP = 64  # features searched together, whose histograms fit the fastest cache

    def __init__(
        self,
        tables: np.ndarray,
        positive: np.ndarray,
        scores: np.ndarray,
        rectangles: np.ndarray,
        weights: np.ndarray,
    ) -> None:
        self.tables, self.positive, self.scores = tables, positive, scores
        self.rectangles, self.weights = rectangles, weights
        self.groups = in_parallel(self._coded, range(0, len(weights), self.GROUP))

    def _values(self, features: slice) -> np.ndarray:
        return feature_values(self.tables, self.rectangles[features], self.weights[features])

    def _coded(self, start: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        values = self._values(slice(start, start + self.GROUP))
        sample = values[:, :: 1 + values.shape[1] // 500]
        reach = 3 * sample.std(axis=1) + 1e-6
        lows, steps, codes = (
            sample.mean(axis=1) - reach,
            2 * reach / LEVELS,
            np.empty(values.shape[::-1], np.uint8),
        )
        _quantise(values, lows, steps, self.positive.astype(np.int32) * LEVELS, codes)
        return codes, lows, steps

    def add_stump(self, fitted: np.ndarray) -> Stump:
        """Fit the examples where `fitted` is true, and score all."""
        signs = np.where(self.positive, 1, -1)
        weights = np.exp(np.clip(-signs * self.scores, -30, 30)) * fitted
        for side in (self.positive, ~self.positive):
            weights[side] /= 2 * weights[side].sum()
        order = np.argsort(weights, kind="stable")
        heavy, single = np.sort(order[weights[order].cumsum() > TRIMMED]), weights.astype(np.float32)

        def search(start: int) -> tuple[tuple[float, int, int], int]:
            numbers = range(start, len(self.groups), THREADS)
            return max((_best_split(self.groups[number][0], heavy, single), number) for number in numbers)

        (_, member, level), number = max(in_parallel(search, range(min(THREADS, len(self.groups)))))
        _, lows, steps = self.groups[number]
        feature, split = number * self.GROUP + member, float(lows[member] + level * steps[member])
        above = (self._values(slice(feature, feature + 1))[0] >= split).astype(np.intp)
        votes = np.bincount(above, weights * signs, 2) / (np.bincount(above, weights, 2) + 1e-4)
        self.scores = self.scores + votes[above]
        return Stump(feature, split, tuple(votes.tolist()))
