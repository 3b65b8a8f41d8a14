"""What every neural detector is to the training loop and the exporter."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import msgspec
from torch import Tensor, nn


class Targets(NamedTuple):
    """The objects of a batch, one row each."""

    picture: Tensor  # (M,) position in the batch
    boxes: Tensor  # (M, 4) corners in the batch's pixels
    labels: Tensor  # (M,)
    ignored: Tensor  # (M,) regions that are neither objects to learn nor background

    def select(self, rows: Tensor) -> "Targets":
        return Targets(*(column[rows] for column in self))


class Recipe(msgspec.Struct, frozen=True, kw_only=True):
    """How a kind of network likes to be trained. The defaults suit a small convolutional one."""

    size: int | None = None  # a fixed input size, instead of one that follows from the data
    crops: bool = True  # whether it may learn from parts of pictures
    batch: int = 8
    epochs: int = 45  # for a few hundred pictures that are seen whole
    fewest_steps: int = 800
    muon: bool = True
    rate: float = 1e-2
    backbone_rate: float = 1.5e-3  # for the parameters with 'backbone' in their name
    weight_decay: float = 0.05
    gradient_limit: float = 10.0


class Network(nn.Module, ABC):
    """Pictures are (N, H, W, 3) RGB uint8, of any height and width.

    A subclass is built as `Class(classes, pretrained, **settings)`. The settings go into the model card,
    so they are all that rebuilding it from a file may rely on.
    """

    settings: dict[str, Any]
    recipe = Recipe()
    nms_iou = 0.6  # 1 for a network that needs no NMS

    @abstractmethod
    def forward(self, pictures: Tensor) -> tuple[Tensor, Tensor]:
        """Candidate boxes (N, A, 4) in pixels and their class scores (N, A, C). This is what is exported."""

    @abstractmethod
    def loss(self, pictures: Tensor, targets: Targets) -> Tensor:
        """The scalar to minimise."""
