"""A newly trained detector's scores and default threshold, for its card."""

from collections.abc import Iterable

import msgspec

from boxwright.core.card import Card
from boxwright.core.errors import InputError
from boxwright.datasets.dataset import Split
from boxwright.media.pictures import Picture
from boxwright.metrics.evaluator import score
from boxwright.runtime.detector import SCORING_THRESHOLD, Detector


def scored_card(detector: Detector, split: Split, pictures: Iterable[Picture | InputError | None]) -> Card:
    """The card with the scores on `split`, and the threshold that gives the best F1 there.

    `pictures` has an item for each of the split's; those that could not be read are left out.
    """
    found = {
        index: detector.detect(picture, threshold=SCORING_THRESHOLD)
        for index, picture in enumerate(pictures)
        if isinstance(picture, Picture)
    }
    if not found:
        raise InputError(f"no validation picture can be read, starting with {split.paths[0]}")
    result = score(split.annotations.subset(list(found)), list(found.values()), detector.names)
    return msgspec.structs.replace(
        detector.card, scores=dict(result.scores), threshold=float(result.best_threshold)
    )
