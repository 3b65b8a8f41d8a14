"""The answers to objects of many sizes, behind one interface.

- image-pyramid: one feature map, and the picture is shown at several sizes when predicting.
- hierarchy: the backbone's own maps. The fine ones have the detail, but know little.
- fpn: those maps, with what the coarse ones know passed down to the fine ones.
- single: one map and one size, as a baseline.
"""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Annotated, Any, Literal

import msgspec
import torch
from torch import Tensor, nn
from torch.nn import functional

from boxwright.core.errors import InputError
from boxwright.nn.anchors import Anchors
from boxwright.nn.backbone import Backbone, require_doubling
from boxwright.nn.grid import Grid
from boxwright.nn.layers import hidden
from boxwright.nn.necks import FeaturePyramid
from boxwright.nn.network import Network, Recipe

Scale = Literal["fpn", "hierarchy", "image-pyramid", "single"]
Strides = Annotated[Sequence[Annotated[int, msgspec.Meta(ge=2, le=256)]], msgspec.Meta(min_length=1)]
Side = Annotated[int, msgspec.Meta(ge=32, le=4096)]
Candidates = tuple[Tensor, Tensor]

SINGLE_STRIDE, COARSEST_BACKBONE_STRIDE = 16, 32
ZOOMS = (0.6, 1.0, 1.6)  # of the image pyramid

# Published weights need only a nudge, and have no batch statistics to keep large steps safe.
_FINE_TUNING = Recipe(batch=4, epochs=12, fewest_steps=400, muon=False, rate=2e-4, backbone_rate=5e-5)


def stretched(pictures: Tensor, height: Any, width: Any) -> Tensor:
    """(N, H, W, 3) pictures at another size, as floats."""
    planes = functional.interpolate(pictures.permute(0, 3, 1, 2).float(), (height, width), mode="bilinear")
    return planes.permute(0, 2, 3, 1)


def at_size(detect: Callable[[Tensor], Candidates], pictures: Tensor, height: Any, width: Any) -> Candidates:
    """What `detect` finds in `pictures` stretched to another size, in their own pixels."""
    shown = stretched(pictures, height, width)
    boxes, scores = detect(shown)
    return boxes * (extent(pictures) / extent(shown)), scores


def over_zooms(
    detect: Callable[[Tensor], Candidates], pictures: Tensor, zooms: Sequence[float]
) -> Candidates:
    """The candidates of an image pyramid: of `pictures` enlarged by each of `zooms`."""
    found = [
        detect(pictures)
        if zoom == 1
        else at_size(detect, pictures, *(side * round(100 * zoom) // 100 + 1 for side in pictures.shape[1:3]))
        for zoom in zooms
    ]
    boxes, scores = zip(*found, strict=True)
    return torch.cat(boxes, dim=1), torch.cat(scores, dim=1)


def extent(pictures: Tensor) -> Tensor:
    """Width, height, width and height of (N, H, W, 3) pictures, in a way that tracing does not fix."""
    height, width = (_as_tensor(side) for side in pictures.shape[1:3])
    return torch.stack([width, height, width, height]).float().to(pictures.device)


def _as_tensor(side: Any) -> Tensor:
    return side if isinstance(side, Tensor) else torch.tensor(side)


class PyramidNetwork(Network):
    """A network that predicts from `width` channels at each of `strides`, however it comes by them.

    `torchvision` keeps that library's conventions, for weights that it trained: frozen early layers and
    batch norms, its padding and its placing of anchors. With `own_size`, pictures arrive unscaled, and the
    network brings their shorter side to the first number, unless the longer would pass the second.
    """

    def __init__(
        self,
        backbone: Backbone,
        scale: Scale,
        strides: Sequence[int],
        width: int,
        torchvision: bool = False,
        own_size: Sequence[int] = (),
        subsample: bool = False,
    ) -> None:
        super().__init__()
        self.backbone, self.torchvision, self.own_size = backbone, torchvision, own_size
        self.zooms = ZOOMS if scale == "image-pyramid" else (1.0,)
        self.strides = _strides_used(scale, strides)
        self.neck = FeaturePyramid(backbone.channels, width, top_down=scale == "fpn")
        self.coarser = nn.ModuleList(
            nn.MaxPool2d(1, 2) if subsample else hidden(nn.Conv2d(width, width, 3, 2, 1), relu=False)
            for _ in self.strides[len(backbone.strides) :]
        )
        backbone.freeze_stem()
        if torchvision:
            self.recipe, backbone.pad_with_mean = _FINE_TUNING, True
            backbone.freeze("conv1", "layer1")

    def prepare(self, sizes: Tensor) -> None:
        for layer in self.modules():
            if isinstance(layer, Anchors) and layer.choice == "fitted":
                layer.fit(sizes)

    def levels(self, pictures: Tensor) -> tuple[list[Tensor], Grid]:
        levels = self.neck(self.backbone(pictures))
        for number, shrink in enumerate(self.coarser):
            levels.append(shrink(levels[-1].relu() if number else levels[-1]))
        return levels, Grid(levels, self.strides, self.torchvision)

    @abstractmethod
    def detect(self, pictures: Tensor) -> Candidates:
        """What `forward` gives for pictures at one size."""

    def forward(self, pictures: Tensor) -> Candidates:
        return self.at_its_sizes(self.detect, pictures)

    def at_its_sizes(self, detect: Callable[[Tensor], Candidates], pictures: Tensor) -> Candidates:
        if not self.own_size:
            return over_zooms(detect, pictures, self.zooms)
        sides = torch.stack([_as_tensor(side) for side in pictures.shape[1:3]]).double()
        limits = torch.tensor([self.own_size[0], self.own_size[-1]], dtype=torch.float64)
        # No step is a scalar: the exporter would make it float32, which can round the other way.
        zoom = (limits / sides.sort()[0]).sort()[0][:1]
        return at_size(detect, pictures, *(sides * zoom).long().clamp(min=1))


def backbone_for(name: str, pretrained: bool, scale: Scale, strides: Sequence[int]) -> Backbone:
    """The backbone of a `PyramidNetwork`: it gives the levels that are fine enough for it to have."""
    own = [stride for stride in _strides_used(scale, strides) if stride <= COARSEST_BACKBONE_STRIDE]
    return Backbone(name, own, pretrained)


def _strides_used(scale: Scale, strides: Sequence[int]) -> list[int]:
    if scale in ("single", "image-pyramid"):
        return [SINGLE_STRIDE]
    if strides[0] > COARSEST_BACKBONE_STRIDE:
        raise InputError(f"strides must start at {COARSEST_BACKBONE_STRIDE} or less, not at {strides[0]}")
    require_doubling(strides)
    return list(strides)
