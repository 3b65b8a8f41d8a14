"""How far AP could move on other pictures of the same kind: a bootstrap over pictures."""

from typing import TYPE_CHECKING

import numpy as np

from boxwright.metrics.matching import Integers
from boxwright.metrics.precision import average_precision, defined_mean

if TYPE_CHECKING:
    from boxwright.metrics.evaluation import Evaluation

# Large sets get fewer rounds: they cost more, and their interval is narrow anyway.
MOST_ROUNDS, FEWEST_ROUNDS, WORK = 300, 30, 2_000_000


class Resampler:
    """AP as if each picture occurred some number of times. Matching is per picture, so it is not redone."""

    def __init__(self, evaluation: "Evaluation") -> None:
        self._evaluation = evaluation
        counted = evaluation.matches.object_sizes & 1 == 1
        self._object_pictures = evaluation.truth.picture_of_box[counted]
        self._object_labels = evaluation.truth.labels[counted]
        self._box_pictures = evaluation.found.picture_of_box[evaluation.matches.by_class]

    def ap(self, copies: Integers) -> float | None:
        rules, classes = self._evaluation.protocol, len(self._evaluation.names)
        objects = np.bincount(self._object_labels, copies[self._object_pictures], classes).astype(np.int64)
        ap = average_precision(
            self._evaluation.ranking,
            objects[:, None],
            len(rules.ious),
            rules.recall_points,
            copies.astype(np.int32)[self._box_pictures],
        )
        return defined_mean(ap)


def bootstrap_interval(evaluation: "Evaluation") -> tuple[float, float] | None:
    """AP ± 1.96 standard deviations of seeded resamples; None if there is nothing to resample."""
    pictures, ap = len(evaluation.truth), evaluation.scores["AP"]
    if pictures < 2 or ap is None:
        return None
    resampler, random = Resampler(evaluation), np.random.default_rng(0)
    rounds = np.clip(WORK // (len(evaluation.found.scores) + 1), FEWEST_ROUNDS, MOST_ROUNDS)
    draws = (np.bincount(random.integers(pictures, size=pictures), minlength=pictures) for _ in range(rounds))
    aps = [each for each in map(resampler.ap, draws) if each is not None]
    # Repeated pictures flatter rare classes, so the resamples give the spread but not the centre.
    margin = 1.96 * float(np.std(aps, ddof=1))
    return max(ap - margin, 0.0), min(ap + margin, 1.0)
