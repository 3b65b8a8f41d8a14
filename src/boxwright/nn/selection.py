"""Choosing among candidates inside a network, for a whole batch at once and in ways that export."""

from typing import Any

import torch
from torch import Tensor
from torchvision.ops import nms


def best(scores: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The `count` highest of (N, A) scores, or all if there are fewer, and their positions; best first."""
    length: Any = scores.shape[1]  # while tracing it is a tensor, and Python's `min` would fix its value
    length = length.clamp(max=count) if isinstance(length, Tensor) else min(length, count)
    return scores.topk(length, dim=1)


def take(rows: Tensor, positions: Tensor) -> Tensor:
    """(N, K, D) from (N, A, D) `rows` at (N, K) `positions`."""
    return rows.gather(1, positions[..., None].expand(-1, -1, rows.shape[2]))


def best_pairs(values: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The `count` best pairs of cell and class in (N, A, C) `values`, found without ranking them all.

    Returns the (N, K) cells that hold them, and their (N, K, C) values, very low for the other classes.
    """
    _, cells = best(values.amax(2), count)
    chosen = take(values, cells)
    least = best(chosen.flatten(1), count)[0][:, -1:, None]
    return cells, chosen.masked_fill(chosen < least, -1e4)


def survives_nms(boxes: Tensor, iou: float) -> Tensor:
    """(N, K): which of each picture's (N, K, 4) boxes, ranked best first, greedy NMS keeps."""
    scores = 1 / torch.ones_like(boxes[..., 0]).cumsum(1)
    kept = _Nms.apply(boxes, scores[:, None], iou)
    flags = torch.zeros_like(scores).flatten().scatter(0, kept[:, 0] * boxes.shape[1] + kept[:, 2], 1.0)
    return flags.view_as(scores) > 0


class _Nms(torch.autograd.Function):
    """ONNX's NonMaxSuppression, which unlike torchvision's takes a batch: rows of picture, 0 and box."""

    @staticmethod
    def forward(context: Any, boxes: Tensor, scores: Tensor, iou: float) -> Tensor:
        kept = [nms(boxes[picture], scores[picture, 0], iou) for picture in range(len(boxes))]
        pictures = torch.cat([torch.full_like(rows, picture) for picture, rows in enumerate(kept)])
        return torch.stack([pictures, torch.zeros_like(pictures), torch.cat(kept)], dim=1)

    @staticmethod
    def symbolic(graph: Any, boxes: Any, scores: Any, iou: float) -> Any:
        limits = (graph.op("Constant", value_t=torch.tensor([value])) for value in (100_000, iou))
        return graph.op("NonMaxSuppression", boxes, scores, *limits)
