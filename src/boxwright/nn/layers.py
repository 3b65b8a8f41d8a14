"""Small layers that many networks share, and marks that tell the training code what a layer is for."""

import math
from typing import Literal, NamedTuple, TypeVar

from timm.layers import BatchNormAct2d, ConvNormAct
from torch import Tensor, nn

Layer = TypeVar("Layer", nn.Conv2d, nn.Linear)
Norm = Literal["batch", "group", "none"]


class ClassRows(NamedTuple):
    """An output layer's rows as groups x (leading + classes) x any, so that fine-tuning can pick some."""

    groups: int = 1  # such as a cell's anchors
    leading: int = 0  # such as the background


def conv_block(inputs: int, outputs: int, kernel: int = 3, stride: int = 1, relu: bool = True) -> nn.Module:
    """Convolution, batch norm and ReLU."""
    return ConvNormAct(inputs, outputs, kernel, stride=stride, apply_act=relu)


def hidden(layer: Layer, relu: bool = True) -> Layer:
    """Initialise a layer that no norm follows, and mark it for Muon, which otherwise skips biased layers."""
    nn.init.kaiming_normal_(layer.weight, nonlinearity="relu" if relu else "linear")
    if layer.bias is not None:
        nn.init.zeros_(layer.bias)
    layer.is_hidden = True  # type: ignore[assignment]
    return layer


def output(layer: Layer, bias: float = 0.0, classes: ClassRows | None = None, std: float = 0.01) -> Layer:
    """Initialise a last layer to give almost `bias` everywhere. `classes` is for one with rows per class."""
    nn.init.normal_(layer.weight, std=std)
    nn.init.constant_(layer.bias, bias)  # type: ignore[arg-type]
    layer.class_rows = classes  # type: ignore[assignment]
    return layer


def prior_bias(probability: float = 0.01) -> float:
    """The logit that scores start at: low, or the first steps only learn that background is common."""
    return math.log(probability / (1 - probability))


class Subnet(nn.Module):
    """3x3 convolutions with ReLU, whose weights all levels of a pyramid share.

    The levels' statistics differ, so each has batch norms of its own. Unlike group norm, they cost nothing
    once exported.
    """

    def __init__(self, width: int, depth: int, levels: int, norm: Norm) -> None:
        super().__init__()
        self.convolutions = nn.ModuleList(
            hidden(nn.Conv2d(width, width, 3, padding=1, bias=norm != "batch")) for _ in range(depth)
        )
        self.per_level = norm == "batch"
        self.norms = nn.ModuleList(
            nn.ModuleList(_norm_and_relu(norm, width) for _ in range(levels if self.per_level else 1))
            for _ in range(depth)
        )

    def forward(self, features: Tensor, level: int) -> Tensor:
        for convolution, norms in zip(self.convolutions, self.norms, strict=True):
            features = norms[level if self.per_level else 0](convolution(features))  # type: ignore[index]
        return features


def _norm_and_relu(norm: Norm, width: int) -> nn.Module:
    if norm == "group":
        return nn.Sequential(nn.GroupNorm(math.gcd(32, width), width), nn.ReLU(inplace=True))
    return BatchNormAct2d(width) if norm == "batch" else nn.ReLU(inplace=True)
