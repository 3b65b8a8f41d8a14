"""Losses that several detectors share. Each returns a sum, for the caller to normalise."""

import torch
from torch import Tensor
from torch.nn import functional


def smooth_l1(predicted: Tensor, wanted: Tensor, beta: float = 1 / 9) -> Tensor:
    """Squared error up to `beta` and absolute error beyond, so that outliers do not dominate."""
    return functional.smooth_l1_loss(predicted.float(), wanted, beta=beta, reduction="sum")


def focal_loss(
    logits: Tensor, positive: tuple[Tensor, ...], counted: Tensor, alpha: float = 0.25, gamma: float = 2.0
) -> Tensor:
    """Cross-entropy times (1 - p)^gamma, where p is the probability of the right answer (Lin et al., 2017).

    An example that is right with p = 0.9 counts 1/100 as much, so the sea of easy background no longer
    drowns the objects. `positive` indexes the (N, A, C) `logits` that should be high; all others should be
    low, in the cells where (N, A) `counted` is true.
    """

    def surprise(wrongness: Tensor) -> Tensor:
        return wrongness.sigmoid() ** gamma * functional.softplus(wrongness)

    logits = logits.float()
    negatives = surprise(logits).index_put_(positive, logits.new_zeros(()))
    return (1 - alpha) * torch.sum(negatives.sum(-1) * counted) + alpha * surprise(-logits[positive]).sum()
