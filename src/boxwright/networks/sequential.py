"""Detection as a sequence (Stewart, Andriluka and Ng, 2016): for crowds, where NMS must fail.

NMS cannot tell two boxes on one object from two objects in one place. Here nothing has to: the picture is
covered with overlapping regions, and in each an LSTM emits the boxes one after another until it says stop.
It remembers what it has emitted, so it does not repeat itself. Objects have no natural order, so the loss
first matches them to the steps, as DETR's would later. An object near a border is emitted by each region
that sees it. Stitching removes those copies by matching neighbouring regions one to one, so a box can cancel
only one box of another region, and never one of its own.
"""

from itertools import accumulate, product
from typing import Annotated

import msgspec
import torch
from torch import Tensor, nn
from torch.nn import functional

from boxwright.core.boxes import overlap
from boxwright.nn.assigners import in_ignored_regions
from boxwright.nn.backbone import SMALL_BACKBONE, Backbone
from boxwright.nn.coders import boxes_around, centres_and_sizes, offsets_from_boxes
from boxwright.nn.grid import Grid, contains, flatten_levels
from boxwright.nn.layers import ClassRows, conv_block, hidden, output, prior_bias
from boxwright.nn.network import Network, Recipe, Targets, Width
from boxwright.nn.permutations import cheapest_matching
from boxwright.nn.scales import Strides

REACH = 0.75  # in cells: a region answers for the objects whose centres lie this near to its own
BOX_WEIGHT = 2.0
NEIGHBOURS = 2  # in cells: how far apart two regions may be and still emit one object
SAME_OBJECT = 0.35  # the least IoU at which boxes of two regions are copies
FAINT = 0.03  # a box that scores less cancels no other
NOBODY = -1

Steps = Annotated[int, msgspec.Meta(ge=1, le=5)]


class Sequential(Network):
    recipe = Recipe(epochs=25, fewest_steps=600, checks=(0.5, 0.8))
    nms_iou = 1.0
    typical_size: Tensor

    def __init__(
        self,
        classes: int,
        pretrained: bool,
        backbone: str = SMALL_BACKBONE,
        strides: Strides = (8, 16, 32),
        width: Width = 96,
        steps: Steps = 4,
    ) -> None:
        """Regions lie on the middle one of `strides`, and each emits at most `steps` boxes."""
        super().__init__()
        self.remember(locals())
        self.backbone = Backbone(backbone, strides, pretrained)
        self.backbone.freeze_stem()
        self.stride, self.steps = strides[len(strides) // 2], steps
        self.lateral = nn.ModuleList(
            conv_block(
                count, width, max(1, 2 * self.stride // stride - 1), max(1, self.stride // stride), False
            )
            for count, stride in zip(self.backbone.channels, strides, strict=True)
        )
        self.encode = nn.Sequential(conv_block(width, width), conv_block(width, width))
        self.from_region = hidden(nn.Linear(width, 4 * width), relu=False)
        self.from_memory = hidden(nn.Linear(width, 4 * width, bias=False), relu=False)
        self.locate = output(nn.Linear(width, 4))
        self.go_on = output(nn.Linear(width, 1), prior_bias())
        self.classify = output(nn.Linear(width, classes), classes=ClassRows())
        self.register_buffer("typical_size", torch.full((2,), 2.0 * self.stride))

    def prepare(self, sizes: Tensor) -> None:
        self.typical_size.copy_(sizes.median(0).values.clamp(min=1))

    def unroll(self, pictures: Tensor) -> tuple[Grid, Tensor]:
        """The R regions, and the LSTM's output at each of its K steps there: (N, R, K, width)."""
        levels = []
        for features, lateral, stride in zip(
            self.backbone(pictures), self.lateral, self.backbone.strides, strict=True
        ):
            level = lateral(features)
            levels.append(
                functional.interpolate(level, scale_factor=stride / self.stride)
                if stride > self.stride
                else level
            )
        regions = self.encode(sum(levels[1:], levels[0]))

        seen = self.from_region(flatten_levels([regions]))  # every step sees the same features
        said: list[Tensor] = []
        memory: Tensor | float = 0.0
        for _ in range(self.steps):
            write, keep, show, new = (seen + self.from_memory(said[-1]) if said else seen).chunk(4, dim=-1)
            memory = keep.sigmoid() * memory + write.sigmoid() * new.tanh()
            said.append(show.sigmoid() * memory.tanh())
        return Grid([regions], [self.stride]), torch.stack(said, dim=2)

    def decode(self, said: Tensor, centres: Tensor) -> Tensor:
        """(..., K, 4) boxes from the (..., K, width) outputs of regions at (..., 2) `centres`."""
        shift, stretch = self.locate(said).float().chunk(2, dim=-1)
        return boxes_around(
            centres[..., None, :] + shift * self.stride, self.typical_size * stretch.clamp(-6, 6).exp()
        )

    def forward(self, pictures: Tensor) -> tuple[Tensor, Tensor]:
        grid, said = self.unroll(pictures)
        boxes = self.decode(said, grid.centres)
        # A box scores no more than those before it, so any threshold stops a region at its first doubt.
        confidence = torch.cat(list(accumulate(self.go_on(said).sigmoid().unbind(2), torch.minimum)), dim=2)
        confidence = confidence * ~copies(boxes, confidence, grid, self.steps)
        scores = confidence[..., None] * self.classify(said).softmax(-1)
        return boxes.flatten(1, 2), scores.flatten(1, 2)

    def loss(self, pictures: Tensor, targets: Targets) -> Tensor:
        grid, said = self.unroll(pictures)
        objects, logits = targets.objects, self.go_on(said)[..., 0].float()
        picture, region, members = objects_by_region(grid, objects, self.steps)
        said = said[picture, region]
        boxes = self.decode(said, grid.centres[region])
        row, member, step = match_steps(objects.boxes[members], members != NOBODY, boxes).nonzero(
            as_tuple=True
        )
        target = members[row, member]

        wanted = torch.zeros_like(logits)
        wanted[picture[row], region[row], step] = 1
        counted = wanted.bool() | ~in_ignored_regions(grid.centres, targets, len(pictures))[..., None]
        stop_loss = functional.binary_cross_entropy_with_logits(
            logits, wanted, counted.float(), reduction="sum"
        )
        classes = self.classify(said[row, step]).float()
        class_loss = functional.cross_entropy(classes, objects.labels[target], reduction="sum")
        box_loss = distance(objects.boxes[target], boxes[row, step]).sum()
        return (stop_loss + class_loss + BOX_WEIGHT * box_loss) / max(1, len(target))


def objects_by_region(grid: Grid, objects: Targets, most: int) -> tuple[Tensor, Tensor, Tensor]:
    """The P regions that hold objects: their pictures, their cells, and (P, most) rows of `objects`.

    A region with too many keeps the nearest, and one with fewer is filled up with `NOBODY`.
    """
    centres, _ = centres_and_sizes(objects.boxes)
    cells, exist = grid.cells_around(centres, 1)
    away = (grid.centres[cells] - centres[:, None]).abs().amax(-1) / grid.level_strides[0]
    target, place = (exist & (away <= REACH)).nonzero(as_tuple=True)
    regions = objects.picture[target] * len(grid.centres) + cells[target, place]
    nearest_first = away[target, place].argsort(stable=True)
    order = nearest_first[regions[nearest_first].argsort(stable=True)]
    regions, row, counts = regions[order].unique_consecutive(return_inverse=True, return_counts=True)
    rank = torch.arange(len(row), device=row.device) - (counts.cumsum(0) - counts)[row]
    members, fits = regions.new_full((len(regions), most), NOBODY), rank < most
    members[row[fits], rank[fits]] = target[order][fits]
    return regions // len(grid.centres), regions % len(grid.centres), members


def distance(truth: Tensor, boxes: Tensor) -> Tensor:
    """The L1 distance between boxes, with the true one as the unit of length."""
    centres, sizes = centres_and_sizes(truth)
    return offsets_from_boxes(boxes_around(centres, sizes.clamp(min=2)), boxes).abs().sum(-1)


@torch.no_grad()
def match_steps(truth: Tensor, present: Tensor, boxes: Tensor) -> Tensor:
    """The Hungarian matching of (P, K, 4) objects, where `present`, to the steps' boxes: a (P, K, K) mask.

    Three costs count, each only where those before it tie: whether the box's centre misses the object, how
    late the step is, and the distance. So the LSTM may choose its order, but must not stop early.
    """
    steps = boxes.shape[1]
    truth, boxes = truth[:, :, None], boxes[:, None]
    misses = ~contains(truth, centres_and_sizes(boxes)[0])
    rank = torch.arange(steps, device=boxes.device)
    near = distance(truth, boxes).clamp(max=10) / (10 * steps)  # all together are worth less than one rank
    costs = (misses * steps**2 + rank + near) * present[..., None]
    return cheapest_matching(costs, steps) & present[..., None]


def copies(boxes: Tensor, scores: Tensor, grid: Grid, steps: int) -> Tensor:
    """Stitching: which of the (N, R, K) boxes are matched to a better one in a region nearby."""
    rows, columns = grid.shapes[0]
    own = torch.cat([boxes, scores[..., None]], dim=-1)
    padded = functional.pad(own.view(-1, rows, columns, steps, 5), (0, 0, 0, 0, *[NEIGHBOURS] * 4))
    shifts = [shift for shift in product(range(2 * NEIGHBOURS + 1), repeat=2) if shift != (NEIGHBOURS,) * 2]
    around = torch.stack([padded[:, y : y + rows, x : x + columns].flatten(1, 2) for y, x in shifts])
    mine, theirs = own[..., :, None, :], around[..., None, :, :]

    likeness = (overlap(mine, theirs, xp=torch) - SAME_OBJECT).clamp(min=0)
    matched = cheapest_matching(-likeness * mine[..., 4] * theirs[..., 4], steps) & (likeness > 0)
    # Near ties go to the earlier region, so that rounding does not decide them.
    head_start = scores.new_tensor([1e-3 if shift < (NEIGHBOURS,) * 2 else -1e-3 for shift in shifts])
    beaten = (theirs[..., 4] + head_start.view(-1, 1, 1, 1, 1) > mine[..., 4]) & (theirs[..., 4] > FAINT)
    return (matched & beaten).float().sum((0, -1)) > 0
