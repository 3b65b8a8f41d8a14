"""Any timm model as a feature extractor that takes raw pictures."""

import logging
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import pairwise
from typing import Any

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

from boxwright.core.errors import InputError

PADDING_GREY = 114
# What transformers need to take pictures of any size. Other models know none of these.
_ANY_SIZE: tuple[dict[str, bool], ...] = (
    {"dynamic_img_size": True, "dynamic_img_pad": True},
    {"strict_img_size": False},
)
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
        self.body, self.sources = _create_body(name, self.strides, pretrained)
        self.channels: list[int] = [self.body.feature_info.channels()[source] for source in self.sources]
        config = self.body.pretrained_cfg
        self.register_buffer("mean", 255 * torch.tensor(config["mean"]).view(3, 1, 1))
        self.register_buffer("inverse_std", 1 / (255 * torch.tensor(config["std"]).view(3, 1, 1)))

    def freeze_stem(self) -> None:
        """Stop training the first layer: its edge filters suit any data, and its maps are the largest."""
        for kind in (nn.Conv2d, nn.BatchNorm2d):
            first = next((layer for layer in self.body.modules() if isinstance(layer, kind)), nn.Identity())
            first.requires_grad_(False)

    def drop_widening(self) -> None:
        """Leave out the last 1x1 layer of a mobile network, which only widens the map for its classifier."""
        stages = getattr(self.body, "blocks", None)
        if not isinstance(stages, nn.Sequential):
            return
        # By name, since timm keeps the class in a private module.
        if [type(block).__name__ for block in stages[-1].children()] == ["ConvBnAct"]:
            wide, narrow = next(stages[-1].parameters()).shape[:2]
            self.channels = [narrow if count == wide else count for count in self.channels]
            stages[-1] = nn.Identity()

    def freeze(self, *parts: str) -> None:
        """Stop training the named parts, or all if none is named, and every batch norm."""
        for name, layer in self.body.named_modules():
            if name in parts or not parts or isinstance(layer, nn.BatchNorm2d):
                layer.requires_grad_(False)
        self.fixed_statistics = True
        self.train(self.training)

    def train(self, mode: bool = True) -> "Backbone":
        super().train(mode)
        self.body.train(mode and not self.fixed_statistics)
        return self

    def normalised(self, pictures: Tensor) -> Tensor:
        """The (N, 3, H, W) input of `features`."""
        if not self.training:
            return (pictures.permute(0, 3, 1, 2).float() - self.mean) * self.inverse_std
        # PyTorch is three times as fast along whole rows as along three channels.
        mean, inverse_std = (
            each.flatten().repeat(pictures.shape[2]) for each in (self.mean, self.inverse_std)
        )
        return ((pictures.flatten(2) - mean) * inverse_std).view(pictures.shape).permute(0, 3, 1, 2)

    def features(self, planes: Tensor) -> list[Tensor]:
        """The maps of `normalised` pictures whose sides are multiples of the last stride."""
        maps, own_strides = self.body(planes), self.body.feature_info.reduction()
        if getattr(self.body, "output_fmt", None) == "NHWC":
            maps = [level.permute(0, 3, 1, 2) for level in maps]
        # A stride that the model lacks, as a plain transformer lacks all but one, is made from the nearest.
        return [
            maps[source]
            if own_strides[source] == stride
            else functional.interpolate(
                maps[source], [side // stride for side in planes.shape[2:]], mode="bilinear"
            )
            for source, stride in zip(self.sources, self.strides, strict=True)
        ]

    def forward(self, pictures: Tensor) -> list[Tensor]:
        # Padding below and to the right makes each level exactly twice the next, and moves no box.
        step = self.strides[-1]
        below, right = ((step - length % step) % step for length in pictures.shape[1:3])
        if self.pad_with_mean:
            return self.features(functional.pad(self.normalised(pictures), (0, right, 0, below)))
        padded = functional.pad(pictures, (0, 0, 0, right, 0, below), value=PADDING_GREY)
        return self.features(self.normalised(padded))


def require_doubling(strides: Sequence[int]) -> None:
    if not strides or any(coarse != 2 * fine for fine, coarse in pairwise(strides)):
        raise InputError(f"each stride must be twice the one before, as in 8,16,32, not {list(strides)}")


def _create_body(name: str, strides: tuple[int, ...], pretrained: bool) -> tuple[Any, list[int]]:
    """The model, and which of its outputs serves each stride."""
    try:
        with torch.device("meta"):
            outline = timm.create_model(name, features_only=True)
    except RuntimeError as error:
        raise InputError(f"backbone {name!r} cannot be used: {error}") from error
    last_of_stride = dict(
        zip(outline.feature_info.reduction(), outline.feature_info.out_indices, strict=True)
    )
    nearest = [min(last_of_stride, key=lambda own: abs(math.log(own / stride))) for stride in strides]
    used = sorted(set(nearest))
    options = _any_size_options(name, outline) | {"out_indices": [last_of_stride[stride] for stride in used]}
    try:
        with _quiet("timm"):  # it warns that the classifier's weights go unused
            body = timm.create_model(name, pretrained=pretrained, features_only=True, **options)
    except (OSError, RuntimeError) as error:
        raise InputError(
            f"cannot get the pretrained backbone {name!r} from huggingface.co ({type(error).__name__}). "
            "The first training needs a network connection; later ones use the cached copy."
        ) from error
    if used[-1] < max(last_of_stride) and (stages := getattr(body, "_stage_out_idx", None)):
        del body.blocks[max(stages) :]  # timm's mobile networks would run the stages that nothing reads
    return body, [used.index(stride) for stride in nearest]


def _any_size_options(name: str, outline: nn.Module) -> dict[str, Any]:
    if any(isinstance(layer, timm.layers.PatchEmbed) for layer in outline.modules()):
        for options in _ANY_SIZE:
            with suppress(TypeError), torch.device("meta"):
                timm.create_model(name, features_only=True, **options)
                return options
    return {}


@contextmanager
def _quiet(logger_name: str) -> Iterator[None]:
    logger = logging.getLogger(logger_name)
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)
