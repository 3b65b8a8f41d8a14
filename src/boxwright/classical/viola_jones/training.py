"""Growing a cascade: each stage learns to reject the background that fools all stages before it."""

import itertools
from collections.abc import Iterator
from dataclasses import fields, replace

import numpy as np

from boxwright.classical.examples import Examples, stacked
from boxwright.classical.mining import Miner
from boxwright.classical.recipe import Recipe, Round
from boxwright.classical.sliding import Search, Window
from boxwright.classical.viola_jones.boosting import Booster, feature_values, normalised_integrals
from boxwright.classical.viola_jones.cascade import PASSED, Cascade
from boxwright.classical.viola_jones.haar import all_features

OBJECT, HELD_OUT, BACKGROUND = range(3)
DETECTION_RATE, LEAST_DETECTION_RATE = 0.99, 0.96  # of each stage
LEAST_KEPT = 0.75  # of the objects, by all stages together
FALSE_POSITIVE_RATE = 0.4
USELESS = 0.9  # a stage that lets more background through ends the cascade
MOST_STUMPS = 150  # in a stage
CARRY = 0.5
FEATURES = 4096  # drawn anew for each stage from all that the window has
NEGATIVES, LEAST_NEGATIVES = 4000, 200


def learn(examples: Examples) -> Iterator[Round]:
    window, miner = (
        examples.window(np.arange(len(examples.boxes)), unit=1, context=2, least=6),
        Miner(examples),
    )
    rectangles, weights = all_features(window.width, window.height)
    positives, held_out = _fresh_positives(examples, window)
    contrast = float(np.clip(np.quantile(positives[:, 1:-1, 1:-1].std(axis=(1, 2)), 0.01) / 2, 0.5, 10))
    cascade = gate = _open_gate(window, contrast)
    negatives = positives[:0]
    for depth in itertools.count():
        (mined,) = miner.mine([cascade], PASSED, NEGATIVES - len(negatives), hardest=False)
        negatives = stacked([negatives, *mined] if depth else mined, "background")
        if depth and len(negatives) < LEAST_NEGATIVES:
            return

        windows = np.concatenate([positives, negatives])
        kinds = np.concatenate([np.where(held_out, HELD_OUT, OBJECT), np.full(len(negatives), BACKGROUND)])
        tables = normalised_integrals(windows)
        passed, scores = run_stages(cascade, tables)
        windows, kinds = windows[passed], kinds[passed]
        if len(np.unique(kinds)) < 3:
            return
        chosen = examples.random.choice(len(weights), min(FEATURES, len(weights)), replace=False)
        booster = Booster(
            tables.compress(passed, 2),
            kinds != BACKGROUND,
            CARRY * scores[passed],
            rectangles[chosen],
            weights[chosen],
        )
        stage = _train_stage(booster, kinds, gate, depth)
        if depth and stage.pass_rates[0] > USELESS:
            return
        cascade, survivors = (
            _joined(cascade, stage) if depth else stage,
            booster.scores >= stage.thresholds[0],
        )
        figures = {
            "stumps": len(stage.splits),
            "negatives": len(negatives),
            "objects_kept": float(survivors[kinds == HELD_OUT].sum() / held_out.sum()),
            "false_positive_rate": float(stage.pass_rates[0]),
        }
        yield [cascade], figures
        if figures["objects_kept"] < LEAST_KEPT:
            return
        (positives, held_out), negatives = (
            _fresh_positives(examples, window),
            windows[survivors & (kinds == BACKGROUND)],
        )


def _fresh_positives(examples: Examples, window: Window) -> tuple[np.ndarray, np.ndarray]:
    """Windows on objects, jittered anew for each stage, and which of them are held out.

    A stage flatters the objects that it was fitted to, so its threshold is set on others.
    """
    objects = examples.random.permutation(len(examples.boxes))
    groups = np.split(objects, [len(objects) * 3 // 4]) if len(objects) >= 20 else [objects, objects]
    parts = []
    for group, least, most in zip(groups, (2500, 1000), (5000, 2000), strict=True):
        drawn = examples.draw(group, min(least, 40 * len(group)), most)
        parts.append(stacked([patch.planes() for patch in examples.patches(drawn, window, 0.9, 4)], "object"))
    return np.concatenate(parts), np.repeat([False, True], [len(part) for part in parts])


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


def _train_stage(booster: Booster, kinds: np.ndarray, blank: Cascade, depth: int) -> Cascade:
    """Add stumps until one threshold meets both DETECTION_RATE and FALSE_POSITIVE_RATE."""
    stumps = []
    for count in range(1, min(MOST_STUMPS, 30 + 15 * depth) + 1):
        stumps.append(booster.add_stump(fitted=kinds != HELD_OUT))
        objects, background = booster.scores[kinds == HELD_OUT], booster.scores[kinds == BACKGROUND]
        highest = np.quantile(objects, 1 - DETECTION_RATE, method="lower") - 1e-3
        lowest = np.quantile(background, 1 - FALSE_POSITIVE_RATE, method="higher") + 1e-3
        if lowest <= highest and count >= 2 + 3 * depth:
            break
    # Room between the two is shared. If there is none, a few odd objects must not stall the cascade.
    threshold = min(
        (lowest + highest) / 2, np.quantile(objects, 1 - LEAST_DETECTION_RATE, method="lower") - 1e-3
    )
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
