"""Choosing queries the same way in PyTorch and in ONNX.

RT-DETR and its kin start from the best-scoring cells of the picture. Cells often tie, or differ by rounding
alone; ONNX then takes the first, and PyTorch any.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

_STEPS = 2**14  # logits closer than one part in this many count as tied


class SteadyTopK(TorchFunctionMode):
    """Inside this context, `torch.topk` over (pictures, cells) gives ties to the first cell."""

    def __torch_function__(
        self, function: Callable, types: Any, args: Sequence = (), kwargs: Mapping | None = None
    ) -> Any:
        if function is torch.topk and len(args) == 2 and args[0].ndim == 2 and kwargs == {"dim": 1}:
            return _top_k(*args)
        return function(*args, **kwargs or {})


def _top_k(scores: Tensor, count: int) -> tuple[Tensor, Tensor]:
    coarse = (scores * _STEPS).round()
    if torch.jit.is_tracing():
        cells = coarse.topk(count, dim=1).indices
    else:
        cells = coarse.argsort(dim=1, descending=True, stable=True)[:, :count]
    return scores.gather(1, cells), cells
