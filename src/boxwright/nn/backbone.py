"""Any timm model as a feature extractor that takes raw pictures."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import pairwise
from typing import Any

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

from boxwright.core.errors import InputError

PADDING_GREY = 114
SMALL_BACKBONE = "mobilenetv4_conv_small.e2400_r224_in1k"  # the default: a CPU can train it


class Backbone(nn.Module):
    """Maps (N, H, W, 3) uint8 pictures to one feature map per stride. Floats from 0 to 255 will do too."""

    mean: Tensor
    inverse_std: Tensor

    def __init__(self, name: str, strides: Sequence[int], pretrained: bool) -> None:
        super().__init__()
        # timm also accepts hub addresses and folders, which a model file must not be able to point it at.
        if ":" in name or not timm.is_model(name):
            raise InputError(f"unknown backbone {name!r}: it must be the name of a timm model")
        require_doubling(strides)
        self.strides = tuple(strides)
        self.pad_with_mean = self.fixed_statistics = False
        self.body = _create_body(name, self.strides, pretrained)
        self.channels: list[int] = self.body.feature_info.channels()
        config = self.body.pretrained_cfg
        self.register_buffer("mean", 255 * torch.tensor(config["mean"]).view(3, 1, 1))
        self.register_buffer("inverse_std", 1 / (255 * torch.tensor(config["std"]).view(3, 1, 1)))

    def freeze_stem(self) -> None:
        """Stop training the first layer: its edge filters suit any data, and its maps are the largest."""
        for kind in (nn.Conv2d, nn.BatchNorm2d):
            first = next((layer for layer in self.body.modules() if isinstance(layer, kind)), nn.Identity())
            first.requires_grad_(False)

    def freeze(self, *parts: str) -> None:
        """Stop training the named parts, or all if none is named, and every batch norm."""
        for name, layer in self.body.named_modules():
            if name in parts or not parts or isinstance(layer, nn.BatchNorm2d):
                layer.requires_grad_(False)
        self.fixed_statistics = True
        self.train(self.training)

    def train(self, mode: bool = True) -> "Backbone":
        return super().train(mode and not self.fixed_statistics)

    def normalised(self, pictures: Tensor) -> Tensor:
        """The (N, 3, H, W) input of `body`."""
        return (pictures.permute(0, 3, 1, 2).float() - self.mean) * self.inverse_std

    def forward(self, pictures: Tensor) -> list[Tensor]:
        # Padding below and to the right makes each level exactly twice the next, and moves no box.
        step = self.strides[-1]
        below, right = ((step - length % step) % step for length in pictures.shape[1:3])
        if self.pad_with_mean:
            return self.body(functional.pad(self.normalised(pictures), (0, right, 0, below)))
        padded = functional.pad(pictures, (0, 0, 0, right, 0, below), value=PADDING_GREY)
        return self.body(self.normalised(padded))


def require_doubling(strides: Sequence[int]) -> None:
    if not strides or any(coarse != 2 * fine for fine, coarse in pairwise(strides)):
        raise InputError(f"each stride must be twice the one before, as in 8,16,32, not {list(strides)}")


def _create_body(name: str, strides: tuple[int, ...], pretrained: bool) -> Any:
    try:
        with torch.device("meta"):
            offered = timm.create_model(name, features_only=True).feature_info.reduction()
    except RuntimeError as error:
        raise InputError(f"backbone {name!r} cannot be used: {error}") from error
    if not set(strides) <= set(offered):
        raise InputError(f"backbone {name!r} has strides {offered}, but this detector needs {list(strides)}")
    last_of_stride = {stride: index for index, stride in enumerate(offered)}
    indices = [last_of_stride[stride] for stride in strides]
    try:
        with _quiet("timm"):  # it warns that the classifier's weights go unused
            return timm.create_model(name, pretrained=pretrained, features_only=True, out_indices=indices)
    except (OSError, RuntimeError) as error:
        raise InputError(
            f"cannot get the pretrained backbone {name!r} from huggingface.co ({type(error).__name__}). "
            "The first training needs a network connection; later ones use the cached copy."
        ) from error


@contextmanager
def _quiet(logger_name: str) -> Iterator[None]:
    logger = logging.getLogger(logger_name)
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)
