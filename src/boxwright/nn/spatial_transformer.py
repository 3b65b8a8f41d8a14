"""Spatial transformers (Jaderberg et al., 2015): a network learns by gradient where to look.

A window is a 2x3 affine matrix. It maps the square of its own view, from -1 to 1, into the square that just
holds the picture, so the identity shows the whole picture, undistorted. A localisation net predicts the
matrix, a grid carries each pixel of the view through it, and a bilinear sampler reads the picture there.
"""

from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from boxwright.nn.layers import ClassRows, hidden, output
from boxwright.nn.scales import extent

Motion = Literal["zoom", "rotate", "affine"]  # what a window may do besides moving; each includes the former
SHAPE_GAIN = 0.1  # slows zoom and angle, lest the window run away before the classifier can use it
DAMPING = 0.01


def square_grid(side: int, device: torch.device) -> Tensor:
    """(side * side, 2): x and y of a square's pixel centres, row by row, between -1 and 1."""
    steps = (2 * torch.arange(side, device=device) + 1) / side - 1
    return torch.stack(torch.meshgrid(steps, steps, indexing="ij")[::-1], dim=-1).view(-1, 2)


def carry(windows: Tensor, points: Tensor) -> Tensor:
    """(P, 2) points of a view, in the picture: (..., P, 2) for (..., 2, 3) windows."""
    across, down, centre = windows[..., None, :, :].unbind(-1)
    return points[:, :1] * across + points[:, 1:] * down + centre  # autocast would round a matrix product


def compose(outer: Tensor, inner: Tensor) -> Tensor:
    """The window that shows what `inner` shows of the view through `outer`."""
    linear = outer[..., :1] * inner[..., :1, :] + outer[..., 1:2] * inner[..., 1:, :]
    return linear + functional.pad(outer[..., 2:], (2, 0))


def sample(maps: Tensor, windows: Tensor, side: int) -> Tensor:
    """The (N * K, C, side, side) views of (N, C, H, W) maps through (N, K, 2, 3) windows; zero outside."""
    size = extent(maps.permute(0, 2, 3, 1))[:2]
    grid = carry(windows, square_grid(side, maps.device)) * (size.max() / size)
    views = functional.grid_sample(maps.float(), grid, align_corners=False)
    return views.transpose(1, 2).reshape(-1, maps.shape[1], side, side)


def window_boxes(windows: Tensor, size: Tensor) -> Tensor:
    """(..., 4): the upright box around each window, in the pixels of a picture of `size`."""
    centres, reach = windows[..., 2], windows[..., :2].abs().sum(-1)
    return torch.cat([size + size.max() * (centres + sign * reach) for sign in (-1, 1)], dim=-1) / 2


def window_areas(windows: Tensor) -> Tensor:
    """Each window's area, as a share of the whole view's."""
    return (windows[..., 0, 0] * windows[..., 1, 1] - windows[..., 0, 1] * windows[..., 1, 0]).abs()


class Localiser(nn.Module):
    """A localisation net for `count` windows, which start as the identity.

    `body` turns a view into `width` maps. For each window, every cell of them scores some `cues`, and is
    weighed by its evidence for any. The weighted mean of the cells' places is the window's centre, and that
    of their features gives its shape. Unlike a dense layer, this need not learn each place anew.
    """

    def __init__(
        self, body: nn.Module, width: int, count: int = 1, cues: int = 1, motion: Motion = "rotate"
    ) -> None:
        super().__init__()
        self.body, self.count, self.cues, self.motion = body, count, cues, motion
        self.score = output(nn.Conv2d(width, count * cues, 1), classes=ClassRows(groups=count), std=0)
        self.think = nn.Sequential(nn.LayerNorm(width), hidden(nn.Linear(width, width)), nn.ReLU())
        self.shape = output(nn.Conv2d(count * width, count * 4, 1, groups=count), std=0)

    def forward(self, views: Tensor) -> tuple[Tensor, Tensor]:
        """(N, count, 2, 3) windows on square views, and (N, count, cues) logits of what drew them."""
        maps = self.body(views).float()
        with torch.autocast(maps.device.type, enabled=False):
            evidence = self.score(maps).view(maps.shape[0], self.count, self.cues, -1)
            weights = _damped(evidence).logsumexp(2).softmax(-1)
            centres = weights @ square_grid(int(maps.shape[2]), maps.device)
            features = weights @ _damped(maps).flatten(2).transpose(1, 2)
            shapes = self.shape(self.think(features).flatten(1)[..., None, None]).view(-1, self.count, 4)
        allowed = {"zoom": [1, 0, 0, 0], "rotate": [1, 1, 0, 0], "affine": [1, 1, 1, 1]}[self.motion]
        zoom, angle, stretch, shear = (SHAPE_GAIN * shapes * shapes.new_tensor(allowed)).unbind(-1)
        across = (zoom + stretch).exp()[..., None] * torch.stack([angle.cos(), angle.sin()], dim=-1)
        down = (zoom - stretch).exp()[..., None] * torch.stack([-angle.sin(), angle.cos()], dim=-1)
        down = down + shear[..., None] * across
        return torch.stack([across, down, centres], dim=-1), evidence.logsumexp(3)


def _damped(values: Tensor) -> Tensor:
    """`values`, passing back a share of the gradient: a sampler's is noisy, and would drown any other."""
    return values.detach().lerp(values, DAMPING) if values.requires_grad else values


class SpatialTransformer(nn.Module):
    """Views of `side` pixels through learnt windows. With no localiser, the one view is the whole picture.

    A localiser with several windows looks at several places in parallel. Several localisers form a chain:
    each sees the views so far and refines them. Windows are composed, so no view is sampled from another.
    """

    def __init__(self, localisers: Sequence[Localiser], side: int) -> None:
        super().__init__()
        self.localisers, self.side = nn.ModuleList(localisers), side

    def forward(self, maps: Tensor) -> tuple[Tensor, Tensor, list[Tensor]]:
        """(N * K, C, side, side) views, their (N, K, 2, 3) windows, and each localiser's logits."""
        windows = torch.eye(2, 3, device=maps.device).expand(maps.shape[0], 1, 2, 3)
        cues = []
        for localiser in self.localisers:
            inner, seen = localiser(sample(maps, windows, self.side))
            windows = compose(windows.reshape(-1, 1, 2, 3), inner).view(maps.shape[0], -1, 2, 3)
            cues.append(seen.view(maps.shape[0], -1, seen.shape[2]))
        return sample(maps, windows, self.side), windows, cues
