"""Two ways to keep background from swamping a loss: look at a random few, or at the hardest few."""

import math

import torch
from torch import Tensor

from boxwright.nn.assigners import BACKGROUND


def sample_balanced(match: Tensor, count: int, positive_share: float) -> Tensor:
    """(N, A): `count` random boxes a picture, of which at most `positive_share` are on objects."""
    lots = torch.rand(match.shape).to(match.device)  # the CPU's generator is the one that each step seeds
    positives = _highest(lots, match >= 0, match.new_full((len(match),), math.ceil(count * positive_share)))
    return positives | _highest(lots, match == BACKGROUND, count - positives.sum(1))


def mine_hard_negatives(match: Tensor, losses: Tensor, ratio: int = 3) -> Tensor:
    """(N, A): the positives, and `ratio` times as many negatives, those with the highest `losses`.

    A picture with no object still gives `ratio` negatives, or it would teach nothing.
    """
    positives = match >= 0
    return positives | _highest(losses.detach(), match == BACKGROUND, ratio * positives.sum(1).clamp(min=1))


def _highest(values: Tensor, allowed: Tensor, counts: Tensor) -> Tensor:
    """In each row, the `counts` highest `values` among those `allowed`."""
    most = min(int(counts.max()), values.shape[1])
    _, columns = values.masked_fill(~allowed, -torch.inf).topk(most, dim=1)
    wanted = torch.arange(most, device=values.device) < counts[:, None]
    return torch.zeros_like(allowed).scatter_(1, columns, wanted) & allowed
