"""The region proposal network (Ren et al., 2015): is there any object at this anchor, and where exactly?"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from boxwright.nn.anchors import Anchors
from boxwright.nn.assigners import assign_by_iou
from boxwright.nn.coders import boxes_from_offsets, offsets_from_boxes
from boxwright.nn.grid import Grid, as_rows
from boxwright.nn.layers import hidden, output
from boxwright.nn.losses import smooth_l1
from boxwright.nn.network import Targets
from boxwright.nn.sampling import sample_balanced
from boxwright.nn.selection import best, survives_nms, take

POSITIVE_IOU, NEGATIVE_IOU, SAMPLED = 0.7, 0.3, 256
NMS_IOU = 0.7
_THINNEST = 1e-3

Level = tuple[Tensor, Tensor, Tensor]  # anchors (A, 4), objectness logits (N, A) and offsets (N, A, 4)


class RegionProposalNetwork(nn.Module):
    def __init__(self, width: int, anchors: Anchors) -> None:
        super().__init__()
        self.anchors = anchors
        self.mix = hidden(nn.Conv2d(width, width, 3, padding=1))
        self.classify = output(nn.Conv2d(width, anchors.per_cell, 1))
        self.regress = output(nn.Conv2d(width, 4 * anchors.per_cell, 1))

    def forward(self, levels: Sequence[Tensor], grid: Grid) -> list[Level]:
        mixed = [self.mix(level).relu() for level in levels]
        return [
            (anchors, as_rows(self.classify(level), 1)[..., 0], as_rows(self.regress(level), 4))
            for anchors, level in zip(self.anchors(grid), mixed, strict=True)
        ]


@torch.no_grad()
def best_proposals(
    levels: Sequence[Level], extent: Tensor, per_level: int, count: int
) -> tuple[Tensor, Tensor]:
    """(N, count, 4) boxes within `extent` and their logits, best first. Empty boxes fill up a short list."""
    all_boxes, all_logits = [], []
    for anchors, logits, offsets in levels:
        logits, cells = best(logits, per_level)
        boxes = torch.minimum(boxes_from_offsets(anchors[cells], take(offsets, cells)).relu(), extent)
        kept = survives_nms(boxes, NMS_IOU) & ((boxes[..., 2:] - boxes[..., :2]).amin(2) >= _THINNEST)
        all_boxes.append(boxes * kept[..., None])
        all_logits.append(logits.masked_fill(~kept, -1e4))
    logits, chosen = best(torch.cat(all_logits, dim=1), count)
    return take(torch.cat(all_boxes, dim=1), chosen), logits


def proposal_losses(levels: Sequence[Level], targets: Targets) -> tuple[Tensor, Tensor]:
    """Object or not, on a sample of each picture's anchors that is up to half positive; and their boxes."""
    anchors = torch.cat([level[0] for level in levels])
    logits, offsets = (torch.cat([level[part] for level in levels], dim=1) for part in (1, 2))
    match = assign_by_iou(anchors, targets, len(logits), POSITIVE_IOU, NEGATIVE_IOU)
    picture, anchor = sample_balanced(match, SAMPLED, 0.5).nonzero(as_tuple=True)
    match, sampled = match[picture, anchor], max(1, len(anchor))
    found = match >= 0
    objectness = functional.binary_cross_entropy_with_logits(
        logits[picture, anchor], found.float(), reduction="sum"
    )
    wanted = offsets_from_boxes(anchors[anchor[found]], targets.objects.boxes[match[found]])
    return objectness / sampled, smooth_l1(offsets[picture[found], anchor[found]], wanted) / sampled
