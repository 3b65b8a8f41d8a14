"""A classifier behind a spatial transformer (Jaderberg et al., 2015): localisation learnt with no boxes.

The classifier sees the picture only through a window, which a small network moves, zooms and turns. Sampling
is differentiable, so the classifier's own loss teaches the window to find what decides the class.
That window is the box of the one detection.

Two additions let it learn in hundreds of steps. The localiser also guesses the class from the places that it
weighs most, which draws it to the object before the classifier can ask for it. And a window pays for straying
from a ninth of the picture, so it neither stays wide nor collapses.
"""

from typing import Annotated

import msgspec
import torch
from torch import Tensor, nn
from torch.nn import functional

from boxwright.nn.backbone import PADDING_GREY, SMALL_BACKBONE, Backbone
from boxwright.nn.layers import ClassRows, conv_block, output
from boxwright.nn.network import Network, Recipe, Targets, Width
from boxwright.nn.scales import extent
from boxwright.nn.spatial_transformer import (
    Localiser,
    Motion,
    SpatialTransformer,
    window_areas,
    window_boxes,
)

GUESS_WEIGHT = 1.0
LIKELY_AREA, AREA_WEIGHT = 1 / 9, 0.2
SMOOTHING = 0.1
LEAST_SIDE = 64
NEVER = -1.0  # the score of the other classes: under every threshold, so that a picture has one answer

Transformers = Annotated[int, msgspec.Meta(ge=0, le=8)]
Chain = Annotated[int, msgspec.Meta(ge=1, le=4)]
Side = Annotated[int, msgspec.Meta(ge=0, le=1024)]


class Features(nn.Module):
    """A backbone's maps at one stride, from (N, 3, H, W) views in which zero is the padding's grey."""

    def __init__(self, backbone: str, stride: int, pretrained: bool) -> None:
        super().__init__()
        self.backbone = Backbone(backbone, (stride,), pretrained)
        self.backbone.freeze_stem()
        self.channels = self.backbone.channels[0]

    def forward(self, views: Tensor) -> Tensor:
        return self.backbone(views.permute(0, 2, 3, 1) + PADDING_GREY)[0]


class AttentiveClassifier(Network):
    recipe = Recipe(
        crops=False, augment="mosaic=0,scale=0.2", batch=32, epochs=10, fewest_steps=600, checks=(0.5, 0.8)
    )
    nms_iou = 1.0
    classifies = True

    def __init__(
        self,
        classes: int,
        pretrained: bool,
        backbone: str = SMALL_BACKBONE,
        transformers: Transformers = 1,
        chain: Chain = 1,
        motion: Motion = "rotate",
        side: Side = 0,
        width: Width = 64,
    ) -> None:
        """`transformers` windows look in parallel, and `chain` localisers in a row choose each.

        A window is sampled at `side` pixels; 0 stands for half the input size.
        """
        super().__init__()
        self.remember(locals())
        localisers = []
        for count in [transformers, *[1] * (chain - 1)] if transformers else []:
            early = Features(backbone, 8, pretrained)
            body = nn.Sequential(early, conv_block(early.channels, width), conv_block(width, width))
            localisers.append(Localiser(body, width, count, classes, motion))
        self.attend = SpatialTransformer(localisers, side or LEAST_SIDE)
        self.features = Features(backbone, 32, pretrained)
        self.views = max(1, transformers)
        self.classify = output(nn.Linear(self.views * self.features.channels, classes), classes=ClassRows())

    def prepare(self, sizes: Tensor) -> None:
        """Each box is a whole picture."""
        if not self.settings["side"]:
            self.settings["side"] = self.attend.side = max(LEAST_SIDE, 32 * round(sizes.max().item() / 64))

    def look(self, pictures: Tensor) -> tuple[Tensor, Tensor, list[Tensor]]:
        """The (N, C) logits, the (N, K, 2, 3) windows, and each localiser's (N, K, C) guess."""
        views, windows, seen = self.attend(pictures.permute(0, 3, 1, 2).float() - PADDING_GREY)
        pooled = self.features(views).mean((2, 3)).view(-1, self.classify.in_features)
        return self.classify(pooled).float(), windows, seen

    def forward(self, pictures: Tensor) -> tuple[Tensor, Tensor]:
        logits, windows, _ = self.look(pictures)
        size = extent(pictures)[:2]
        boxes = window_boxes(windows, size)
        # A window may have left a narrow picture, but its box must not, or the answer would go with it.
        starts = torch.minimum(boxes[..., :2].amin(1), size - 1).clamp(min=0)
        ends = torch.maximum(torch.minimum(boxes[..., 2:].amax(1), size), starts + 1)
        chosen = torch.arange(logits.shape[1], device=logits.device) == logits.argmax(1, keepdim=True)
        return torch.cat([starts, ends], dim=1)[:, None], logits.softmax(1).where(chosen, NEVER)[:, None]

    def loss(self, pictures: Tensor, targets: Targets) -> Tensor:
        logits, windows, seen = self.look(pictures)
        objects = targets.objects  # one for each picture that could be read

        def surprise(logits: Tensor) -> Tensor:
            chosen = logits[objects.picture].float()
            total = functional.cross_entropy(
                chosen, objects.labels, reduction="sum", label_smoothing=SMOOTHING
            )
            return total / max(1, len(chosen))

        guesses = sum(surprise(guess.mean(1)) for guess in seen)
        area = (window_areas(windows) / LIKELY_AREA).log().square().mean() if seen else 0.0
        return surprise(logits) + GUESS_WEIGHT * guesses + AREA_WEIGHT * area
