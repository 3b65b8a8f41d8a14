"""Necks: they mix a backbone's levels, so that each has both fine detail and wide context."""

from collections.abc import Sequence

from torch import Tensor, nn
from torch.nn import functional

from boxwright.nn.layers import conv_block, hidden


class FeaturePyramid(nn.Module):
    """FPN (Lin et al., 2017): 1x1 laterals, a top-down path by nearest 2x enlarging, and 3x3 smoothing.

    Without `top_down` the levels stay apart, and are only brought to one width. They run from fine to coarse.
    """

    def __init__(self, channels: Sequence[int], width: int, top_down: bool = True) -> None:
        super().__init__()
        self.top_down = top_down
        self.lateral = nn.ModuleList(hidden(nn.Conv2d(count, width, 1), relu=False) for count in channels)
        self.smooth = nn.ModuleList(hidden(nn.Conv2d(width, width, 3, 1, 1), relu=False) for _ in channels)

    def forward(self, features: Sequence[Tensor]) -> list[Tensor]:
        levels = [lateral(feature) for feature, lateral in zip(features, self.lateral, strict=True)]
        for finer in reversed(range(len(levels) - 1)) if self.top_down else ():
            levels[finer] = levels[finer] + functional.interpolate(levels[finer + 1], scale_factor=2.0)
        return [smooth(level) for level, smooth in zip(levels, self.smooth, strict=True)]


class TopDown(nn.Module):
    """The rising half of an hourglass. Unlike in FPN, each level is mixed before it is passed down."""

    def __init__(self, channels: Sequence[int], width: int) -> None:
        super().__init__()
        self.lateral = nn.ModuleList(conv_block(count, width, 1, relu=False) for count in channels)
        self.top_down = nn.ModuleList(conv_block(width, width) for _ in channels)

    def forward(self, features: Sequence[Tensor]) -> list[Tensor]:
        levels: list[Tensor] = []
        for feature, lateral, mix in reversed(list(zip(features, self.lateral, self.top_down, strict=True))):
            level = lateral(feature)
            if levels:
                level = level + functional.interpolate(levels[0], scale_factor=2.0)
            levels.insert(0, mix(level))
        return levels


class PathAggregation(TopDown):
    """A top-down pass, then a bottom-up one (Liu et al., 2018). Levels run from fine to coarse."""

    def __init__(self, channels: Sequence[int], width: int) -> None:
        super().__init__(channels, width)
        self.shrink = nn.ModuleList(conv_block(width, width, stride=2) for _ in channels[1:])
        self.bottom_up = nn.ModuleList(conv_block(width, width) for _ in channels[1:])

    def forward(self, features: Sequence[Tensor]) -> list[Tensor]:
        levels = super().forward(features)
        for finer, (shrink, mix) in enumerate(zip(self.shrink, self.bottom_up, strict=True)):
            levels[finer + 1] = mix(levels[finer + 1] + shrink(levels[finer]))
        return levels
