"""What a looser or stricter NMS would do to precision and recall."""

from collections.abc import Sequence
from dataclasses import replace

from boxwright.core.detections import Detections
from boxwright.core.nms import suppress
from boxwright.metrics.evaluation import Evaluation
from boxwright.metrics.precision import Counts
from boxwright.metrics.predictions import Predictions

IOUS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
MOST_PICTURES = 300  # enough for the shape of the curve


def sweep_nms(
    evaluation: Evaluation,
    candidates: Sequence[Detections],
    method: str = "greedy",
    agnostic: bool = False,
) -> dict[float, Counts]:
    """The counts for each NMS limit, on the first pictures of `evaluation`: those that have `candidates`."""
    if not candidates:
        return {}
    truth = evaluation.truth.subset(range(len(candidates)))
    threshold = evaluation.threshold
    rules = replace(evaluation.protocol, ious=evaluation.protocol.ious[:1])
    confident = [found[found.scores >= threshold] for found in candidates]
    counts = {}
    for iou in IOUS:
        kept = Predictions.from_detections(
            [suppress(each, method, iou, agnostic, threshold) for each in confident]
        )
        counts[iou] = Evaluation(truth, kept, evaluation.names, rules, threshold).counts
    return counts
