"""Growing a cascade: each stage learns to reject the background that fools all stages before it."""

from collections.abc import Iterator
from dataclasses import fields, replace

import numpy as np

from boxwright.classical.examples import Examples, NothingToLearn, stacked
from boxwright.classical.recipe import Recipe, Round
from boxwright.classical.sliding import Search, Window
from boxwright.classical.viola_jones.boosting import Booster, feature_values, normalised_integrals
from boxwright.classical.viola_jones.cascade import PASSED, Cascade
from boxwright.classical.viola_jones.haar import all_features

DETECTION_RATE = 0.995  # of each stage
FALSE_POSITIVE_RATE = 0.35
MOST_STUMPS = 200  # in a stage
CARRY = 0.5
FEATURES = 4096  # drawn anew for each stage from all that the window has
NEGATIVES, LEAST_NEGATIVES = 4000, 200


def learn(examples: Examples) -> Iterator[Round]:
    objects = np.arange(len(examples.boxes))
    window = examples.window(objects, unit=1, context=2, least=6)
    pool = all_features(window.width, window.height)

    def fresh_positives() -> np.ndarray:
        """Jittered anew for each stage, so that no stage sees the very windows that the last one fitted."""
        drawn = examples.draw(objects, min(2500, 50 * len(objects)), 5000)
        return stacked([patch.planes() for patch in examples.patches(drawn, window, 0.9, 4)], "object")

    positives = fresh_positives()
    contrast = float(np.clip(np.quantile(positives[:, 1:-1, 1:-1].std(axis=(1, 2)), 0.01) / 2, 0.5, 10))
    cascade, opening = None, _open_gate(window, contrast)
    negatives = positives[:0]
    while True:
        (mined,) = examples.mine([cascade or opening], PASSED, NEGATIVES - len(negatives), hardest=False)
        negatives = stacked([negatives, *mined], "background")
        if cascade is None and not len(negatives):
            raise NothingToLearn("the training pictures show no background with any contrast")
        if cascade and len(negatives) < LEAST_NEGATIVES:
            return

        windows = np.concatenate([positives, negatives])
        tables, positive = normalised_integrals(windows), np.arange(len(windows)) < len(positives)
        scores = np.zeros(len(windows))
        if cascade:
            passed, scores = run_stages(cascade, tables)
            tables, positive, scores, windows = (
                tables.compress(passed, 2),
                positive[passed],
                scores[passed],
                windows[passed],
            )
            if positive.all() or not positive.any():
                return
        chosen = examples.random.choice(len(pool[1]), min(FEATURES, len(pool[1])), replace=False)
        booster = Booster(tables, positive, CARRY * scores, pool[0][chosen], pool[1][chosen])
        stage = _train_stage(booster, opening, least_stumps=2 + 3 * (len(cascade.ends) if cascade else 0))
        cascade = _joined(cascade, stage) if cascade else stage
        survivors = booster.scores >= stage.thresholds[0]
        yield (
            [cascade],
            {
                "stumps": len(stage.splits),
                "negatives": len(negatives),
                "detection_rate": float(survivors[positive].sum() / len(positives)),
                "false_positive_rate": float(stage.pass_rates[0]),
            },
        )
        if stage.pass_rates[0] > 0.9:  # Haar features can tell these apart no further
            return
        positives, negatives = fresh_positives(), windows[survivors & ~positive]


def run_stages(cascade: Cascade, tables: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which of the windows pass a cascade of upright stumps, and their last stage's sums."""
    passed, scores, start = np.ones(tables.shape[2], bool), np.zeros(tables.shape[2]), 0
    for end, threshold, carry in zip(cascade.ends, cascade.thresholds, cascade.carries, strict=True):
        stage = slice(start, start := end)
        below = (
            feature_values(tables, cascade.rectangles[stage], cascade.weights[stage])
            < cascade.splits[stage, None]
        )
        scores = carry * scores + np.where(below, cascade.votes[stage, :1], cascade.votes[stage, 1:]).sum(
            axis=0
        )
        passed &= scores >= threshold
    return passed, scores


def _open_gate(window: Window, contrast: float) -> Cascade:
    """A stage that lets every window with enough contrast through, for mining the first negatives."""
    one = np.zeros(1, np.float32)
    return Cascade(
        window,
        rectangles=np.zeros((1, 3, 4), np.int32),
        weights=np.zeros((1, 3), np.float32),
        tilted=np.zeros(1, bool),
        splits=one,
        votes=np.zeros((1, 2), np.float32),
        children=np.full((1, 2), -1, np.int32),
        ends=np.ones(1, np.int32),
        thresholds=one,
        carries=one + CARRY,
        pass_rates=one,
        contrast=one + contrast,
    )


def _train_stage(booster: Booster, blank: Cascade, least_stumps: int) -> Cascade:
    """Add stumps until one threshold meets both DETECTION_RATE and FALSE_POSITIVE_RATE."""
    stumps = []
    for count in range(1, MOST_STUMPS + 1):
        stumps.append(booster.add_stump())
        objects, background = booster.scores[booster.positive], booster.scores[~booster.positive]
        highest = np.quantile(objects, 1 - DETECTION_RATE, method="lower") - 1e-3
        lowest = np.quantile(background, 1 - FALSE_POSITIVE_RATE, method="higher") + 1e-3
        if lowest <= highest and count >= least_stumps:
            break
    # Where there is room between the two, leave half of it for objects unlike those seen.
    threshold = min(highest, (lowest + highest) / 2)
    features = [stump.feature for stump in stumps]
    return replace(
        blank,
        rectangles=booster.rectangles[features],
        weights=booster.weights[features],
        tilted=np.zeros(count, bool),
        splits=np.array([stump.split for stump in stumps], np.float32),
        votes=np.array([stump.votes for stump in stumps], np.float32),
        children=np.full((count, 2), -1, np.int32),
        ends=np.array([count], np.int32),
        thresholds=np.array([threshold], np.float32),
        pass_rates=np.array([(background >= threshold).mean()], np.float32),
    )


def _joined(cascade: Cascade, stage: Cascade) -> Cascade:
    names = [field.name for field in fields(Cascade) if field.name not in ("window", "contrast")]
    arrays = {name: np.concatenate([getattr(cascade, name), getattr(stage, name)]) for name in names}
    arrays["ends"][-1] += len(cascade.splits)
    return replace(cascade, **arrays)  # type: ignore[arg-type]


RECIPE = Recipe(learn=learn, rounds=25, search=Search(step=1.1, padding=4), sides=(20, 24), grey=True)
