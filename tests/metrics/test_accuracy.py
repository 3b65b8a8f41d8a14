import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn import metrics

from boxwright.core.detections import Detections
from boxwright.metrics.accuracy import Classification


def classification(truth, answers):
    found = [
        Detections(np.ones((1, 4), np.float32), np.ones(1, np.float32), np.array([label]))[: int(label >= 0)]
        for label in answers
    ]
    return Classification("abcd", np.array(truth), found)


def test_the_scores_agree_with_scikit_learn_and_scipy():
    random = np.random.default_rng(0)
    truth = random.choice(3, 200, p=[0.7, 0.2, 0.1])
    answers = np.where(random.random(200) < 0.6, truth, random.integers(3, size=200))
    result = classification(truth, answers)
    assert result.accuracy == metrics.accuracy_score(truth, answers)
    assert result.scores["balanced_accuracy"] == pytest.approx(
        metrics.balanced_accuracy_score(truth, answers)
    )
    precisions = [result.classes[name]["precision"] for name in "abc"]
    assert precisions == pytest.approx(metrics.precision_score(truth, answers, average=None))
    assert [[result.confusion[a, b] for b in "abc"] for a in "abc"] == metrics.confusion_matrix(
        truth, answers
    ).tolist()
    wilson = binomtest(int((truth == answers).sum()), 200).proportion_ci(method="wilson")
    assert result.interval == pytest.approx(tuple(wilson), abs=1e-4)


def test_no_answer_is_wrong_and_an_absent_class_has_no_score():
    result = classification([0, 3], [0, -1])
    assert result.scores == {"accuracy": 0.5, "balanced_accuracy": 0.5}
    assert result.confusion == {("a", "a"): 1, ("d", None): 1}
    assert result.classes["b"] == {"pictures": 0, "accuracy": None, "precision": None}
