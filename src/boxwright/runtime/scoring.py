"""A newly trained detector's scores and default threshold, for its card."""

from collections.abc import Iterable

import msgspec

from boxwright.core.card import Card
from boxwright.core.errors import InputError
from boxwright.datasets.dataset import Split, none_readable
from boxwright.media.pictures import Picture
from boxwright.metrics.accuracy import Classification
from boxwright.metrics.evaluator import score
from boxwright.runtime.detector import SCORING_THRESHOLD, Detector


def scored_card(
    detector: Detector,
    split: Split,
    pictures: Iterable[Picture | InputError | None],
    classifies: bool = False,
) -> Card:
    """The card with the scores on `split`, and the threshold that gives the best F1 there.

    `pictures` has an item for each of the split's; those that could not be read are left out. A model that
    `classifies` whole pictures is scored by accuracy, and its threshold is 0: it always answers.
    """
    found = {
        index: detector.detect(picture, threshold=0 if classifies else SCORING_THRESHOLD)
        for index, picture in enumerate(pictures)
        if isinstance(picture, Picture)
    }
    if not found:
        raise none_readable(split)
    truth = split.annotations.subset(list(found))
    if classifies:
        answers = Classification(split.names, truth.labels, list(found.values()))
        return msgspec.structs.replace(detector.card, scores=answers.scores, threshold=0.0)
    result = score(truth, list(found.values()), detector.names)
    return msgspec.structs.replace(
        detector.card, scores=dict(result.scores), threshold=float(result.best_threshold)
    )
