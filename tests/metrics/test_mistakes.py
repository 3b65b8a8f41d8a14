"""The kinds of mistake, their cost, and the interval on AP."""

import numpy as np
import pytest

from boxwright import Evaluator
from boxwright.metrics.evaluator import score
from boxwright.metrics.interval import Resampler

NAMES = ["cat", "dog"]
CAT, DOG = 0, 1


def at(x):
    return [x, 0, x + 10, 10]


OBJECTS = [(at(0), CAT), (at(100), CAT), (at(200), CAT), (at(300), DOG), (at(400), DOG), (at(500), CAT)]
FOUND = {
    "hit": (at(0), 0.8, CAT),
    "duplicate": (at(1), 0.7, CAT),
    "localisation": (at(106), 0.75, CAT),
    "wrong_class": (at(200), 0.9, DOG),
    "background": (at(900), 0.95, CAT),
    "other hit": (at(300), 0.6, DOG),
    "late hit": (at(500), 0.55, CAT),
    "faint hit": (at(400), 0.1, DOG),  # under the threshold, so its object is missed
    "faint alarm": (at(800), 0.2, DOG),
}


def scored(found):
    evaluator = Evaluator(NAMES)
    evaluator.add(*zip(*found.values(), strict=True), *zip(*OBJECTS, strict=True))
    result = evaluator.result()
    return score(result.truth, result.found, NAMES, threshold=0.5)


def test_each_kind_is_told_apart():
    mistakes = scored(FOUND).mistakes
    assert mistakes.counts == dict.fromkeys(mistakes.counts, 1)
    kinds = [list(mistakes.counts)[kind] for kind in mistakes.kinds]
    assert kinds == [list(FOUND)[row] for row in mistakes.false_alarms]


@pytest.mark.parametrize(
    ("kind", "repair"),
    [
        ("duplicate", {"duplicate": None}),
        ("background", {"background": None}),
        ("localisation", {"localisation": (at(100), 0.75, CAT)}),
        ("wrong_class", {"wrong_class": (at(200), 0.9, CAT)}),
        ("missed", {"faint hit": (at(400), 1.0, DOG)}),
    ],
)
def test_a_gain_is_what_repairing_the_predictions_gives(kind, repair):
    before, after = scored(FOUND), scored({name: row for name, row in (FOUND | repair).items() if row})
    assert before.mistakes.gains[kind] == pytest.approx(after.scores["AP50"] - before.scores["AP50"])
    assert before.mistakes.gains[kind] > 0


def test_the_confusion_matrix_counts_every_object_and_box_once():
    assert scored(FOUND).mistakes.confusion == {
        ("cat", "cat"): 2,
        ("cat", "dog"): 1,
        ("cat", None): 1,
        ("dog", "dog"): 1,
        ("dog", None): 1,
        (None, "cat"): 3,
    }


def test_only_confident_disagreements_cast_doubt_on_labels():
    suspects = scored(FOUND | {"timid": (at(700), 0.52, CAT)}).mistakes.suspects()
    assert [(each["box"], each["label"], each["labelled"]) for each in suspects] == [
        (at(900), "cat", None),
        (at(200), "dog", "cat"),
    ]


def noisy_pictures(random, count):
    pictures = []
    for _ in range(count):
        objects, labels = np.array([at(50 * i) for i in range(4)]), random.integers(2, size=4)
        boxes = np.tile(objects, (2, 1)) + random.normal(0, 1.2, (8, 4))
        pictures.append((boxes, random.random(8), np.tile(labels, 2), objects, labels))
    return pictures


def result_of(pictures):
    evaluator = Evaluator(NAMES)
    for picture in pictures:
        evaluator.add(*picture)
    return evaluator.result()


def test_a_resample_equals_scoring_repeated_pictures():
    pictures, copies = noisy_pictures(np.random.default_rng(0), 6), np.array([2, 0, 1, 3, 0, 1])
    repeated = result_of([pictures[index] for index in np.repeat(range(6), copies)])
    assert Resampler(result_of(pictures)).ap(copies) == pytest.approx(repeated.scores["AP"])


def test_the_interval_is_as_wide_as_the_spread_of_fresh_test_sets():
    random = np.random.default_rng(1)
    results = [result_of(noisy_pictures(random, 40)) for _ in range(60)]
    spread = np.std([result.scores["AP"] for result in results])
    widths = [np.diff(result.interval) for result in results[:8]]
    assert np.mean(widths) == pytest.approx(2 * 1.96 * spread, rel=0.25)
    assert result_of(noisy_pictures(random, 1)).interval is None
