"""Losses that several detectors share. A loss is a sum, for the caller to normalise."""

from torch import Tensor
from torch.nn import functional


def smooth_l1(predicted: Tensor, wanted: Tensor, beta: float = 1 / 9) -> Tensor:
    """Squared error up to `beta` and absolute error beyond, so that outliers do not dominate."""
    return functional.smooth_l1_loss(predicted.float(), wanted, beta=beta, reduction="sum")


def focal_surprise(wrongness: Tensor, gamma: float = 2.0) -> Tensor:
    """Cross-entropy times (1 - p)^gamma for logits of the wrong answer; p is the right one's probability.

    An example that is right with p = 0.9 counts 1/100 as much, so the sea of easy background no longer
    drowns the objects (Lin et al., 2017).
    """
    return wrongness.sigmoid() ** gamma * functional.softplus(wrongness)


def focal_loss(logits: Tensor, positive: tuple[Tensor, ...], counted: Tensor, alpha: float = 0.25) -> Tensor:
    """`positive` indexes the (N, A, C) `logits` that should be high.

    All others should be low, in the cells where (N, A) `counted` is true.
    """
    logits = logits.float()
    negatives = focal_surprise(logits).index_put_(positive, logits.new_zeros(())).sum(-1) * counted
    return (1 - alpha) * negatives.sum() + alpha * focal_surprise(-logits[positive]).sum()
