"""Necks: they mix a backbone's levels, so that each has both fine detail and wide context."""

from collections.abc import Sequence

from timm.layers import ConvNormAct
from torch import Tensor, nn
from torch.nn import functional


def conv_block(inputs: int, outputs: int, kernel: int = 3, stride: int = 1, relu: bool = True) -> nn.Module:
    """Convolution, batch norm and ReLU."""
    return ConvNormAct(inputs, outputs, kernel, stride=stride, apply_act=relu)


class PathAggregation(nn.Module):
    """A top-down pass, then a bottom-up one (Liu et al., 2018). Levels run from fine to coarse."""

    def __init__(self, channels: Sequence[int], width: int) -> None:
        super().__init__()
        self.lateral = nn.ModuleList(conv_block(count, width, 1, relu=False) for count in channels)
        self.top_down = nn.ModuleList(conv_block(width, width) for _ in channels)
        self.shrink = nn.ModuleList(conv_block(width, width, stride=2) for _ in channels[1:])
        self.bottom_up = nn.ModuleList(conv_block(width, width) for _ in channels[1:])

    def forward(self, features: Sequence[Tensor]) -> list[Tensor]:
        levels: list[Tensor] = []
        for feature, lateral, mix in reversed(list(zip(features, self.lateral, self.top_down, strict=True))):
            level = lateral(feature)
            if levels:
                level = level + functional.interpolate(levels[0], scale_factor=2.0)
            levels.insert(0, mix(level))
        for finer, (shrink, mix) in enumerate(zip(self.shrink, self.bottom_up, strict=True)):
            levels[finer + 1] = mix(levels[finer + 1] + shrink(levels[finer]))
        return levels
