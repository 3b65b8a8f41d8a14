"""A linear SVM that learns from a growing cache of hard negatives."""

import numpy as np
from scipy.optimize import Bounds, minimize

CACHE_BYTES = 400 * 2**20
EASY = -1.1  # a negative that scores under this is well outside the margin, and makes room for harder ones


class Svm:
    """Minimises |w|² / 2 + cost * sum(max(0, 1 - y * score)²), by SciPy's L-BFGS-B.

    Unlike liblinear, that starts from the last solution, takes dense float32 without a fourfold copy, and
    has the bounds that keep a part's deformation cost positive.
    """

    def __init__(self, weights: np.ndarray, cost: float, least: np.ndarray | None = None) -> None:
        self.weights, self.bias, self.cost, self.loss = weights.astype(np.float32), 0.0, cost, np.inf
        self._bounds = None if least is None else Bounds(np.append(least, -np.inf), np.inf)
        self.capacity = CACHE_BYTES // (4 * len(weights))
        self.negatives = np.empty((0, len(weights)), np.float32)

    def add_negatives(self, vectors: list[np.ndarray]) -> None:
        scores = self.negatives @ self.weights + self.bias
        room = max(0, self.capacity - sum(map(len, vectors)))
        kept = np.argsort(-scores, kind="stable")[: min(room, np.count_nonzero(scores > EASY))]
        self.negatives = np.concatenate([self.negatives[kept], *vectors])

    def fit(self, positives: np.ndarray, positive_weight: float = 1.0, steps: int = 60) -> None:
        groups = (positives, 1, self.cost * positive_weight), (self.negatives, -1, self.cost)
        # Features are all positive. Measuring them from their mean lets the solver converge in few steps.
        mean = sum(group.sum(axis=0) for group, _, _ in groups) / (len(positives) + len(self.negatives))

        def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
            weights = point[:-1].astype(np.float32)
            bias = np.float32(point[-1] - mean @ weights)
            loss, slope = point[:-1] @ point[:-1] / 2, np.append(point[:-1], 0)
            for vectors, sign, cost in groups:
                slack = np.maximum(0, 1 - sign * (vectors @ weights + bias))
                loss += cost * np.square(slack, dtype=float).sum()
                slope -= 2 * cost * sign * np.append(slack @ vectors - slack.sum() * mean, slack.sum())
            return loss, slope

        start = np.append(self.weights, self.bias + mean @ self.weights).astype(float)
        options = {"maxiter": steps, "ftol": 1e-4}
        result = minimize(objective, start, method="L-BFGS-B", jac=True, bounds=self._bounds, options=options)
        self.weights, self.loss = result.x[:-1].astype(np.float32), float(result.fun)
        self.bias = float(result.x[-1] - mean @ self.weights)
