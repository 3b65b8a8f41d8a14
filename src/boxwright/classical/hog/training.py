"""Training a HOG window: an SVM against random background, then again and again against its own mistakes."""

from collections.abc import Iterator

import numpy as np

from boxwright.classical.examples import Examples, stacked
from boxwright.classical.hog.detector import LinearWindow
from boxwright.classical.hog.features import CELL, CHANNELS, hog_features
from boxwright.classical.mining import Miner
from boxwright.classical.recipe import Recipe, Round
from boxwright.classical.sliding import Search
from boxwright.classical.svm import Svm

COST = 0.01
NOISE = 5000.0  # keeps a trace of contrast, so that a blank wall's grain does not look like an edge
NEGATIVES = 4000  # mined in each round


def learn(examples: Examples) -> Iterator[Round]:
    objects, miner = np.arange(len(examples.boxes)), Miner(examples)
    window = examples.window(objects, unit=CELL, context=CELL, least=2 * CELL)
    drawn = examples.draw(objects, min(1500, 16 * len(objects)), 4000)
    crops = stacked([patch.planes()[None] for patch in examples.patches(drawn, window, 2, 2)], "object")
    positives = np.array([hog_features(crop, examples.search.noise).ravel() for crop in crops])
    mean_gradient = np.hypot(*np.gradient(crops[:: 1 + len(crops) // 500, 1], axis=(1, 2))).mean(axis=0)
    svm = Svm(np.zeros(positives.shape[1]), COST)

    def current() -> LinearWindow:
        weights = svm.weights.reshape(CHANNELS, window.height // CELL - 1, -1)
        return LinearWindow(
            window, weights, np.array([svm.bias], np.float32), mean_gradient.astype(np.float32)
        )

    # With no weights yet all windows tie, so the first negatives are random.
    mined = [stacked(miner.mine([current()], -1, NEGATIVES, hardest=False)[0], "background")]
    while mined:
        svm.add_negatives(mined)
        svm.fit(positives)
        yield [current()], {"loss": svm.loss, "negatives": len(svm.negatives)}
        (mined,) = miner.mine([current()], -1, NEGATIVES)


RECIPE = Recipe(
    learn=learn, rounds=5, search=Search(step=1.07, padding=2 * CELL, noise=NOISE), sides=(32, 64)
)
