"""What every neural detector is to the training loop and the exporter."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, NamedTuple

import msgspec
from torch import Tensor, nn

PROPOSAL = -1  # the label of a row of `Targets` that is no object, but a proposal

# For settings. A model card can ask for anything, so each number has a limit.
Width = Annotated[int, msgspec.Meta(ge=1, le=4096)]
Depth = Annotated[int, msgspec.Meta(ge=0, le=16)]
Count = Annotated[int, msgspec.Meta(ge=1, le=5000)]


class Targets(NamedTuple):
    """The boxes of a batch, one row each. Only a network with a `proposer` setting gets proposals."""

    picture: Tensor  # (M,) position in the batch
    boxes: Tensor  # (M, 4) corners in the batch's pixels
    labels: Tensor  # (M,)
    ignored: Tensor  # (M,) regions that are neither objects to learn nor background

    def select(self, rows: Tensor) -> "Targets":
        return Targets(*(column[rows] for column in self))

    @property
    def objects(self) -> "Targets":
        return self.select(~self.ignored & (self.labels != PROPOSAL))

    @property
    def proposals(self) -> "Targets":
        return self.select(self.labels == PROPOSAL)


class Recipe(msgspec.Struct, frozen=True, kw_only=True):
    """How a kind of network likes to be trained. The defaults suit a small convolutional one."""

    size: int | None = None  # a fixed input size, instead of one that follows from the data
    small_objects: tuple[float, int] = (0.25, 32)  # else: this share of objects may be under so many pixels
    crops: bool = True  # whether it may learn from parts of pictures
    augment: str = ""  # changes to the usual augmentation, written as for --augment
    batch: Count = 8
    epochs: int = 45  # for a few hundred pictures that are seen whole
    fewest_steps: int = 800
    stages: tuple[float, ...] = (1.0,)  # the shares of the run at which each ends; the rate restarts in each
    checks: tuple[float, ...] = (0.1, 0.3, 0.5, 0.7, 0.8, 0.9)  # when to validate, besides at the end
    muon: bool = True
    rate: float = 1e-2
    backbone_rate: float = 1.5e-3  # for the parameters with 'backbone' in their name
    class_rate: float | None = None  # for those with 'class' or 'score' in their name
    weight_decay: float = 0.05
    gradient_limit: float = 10.0


class Network(nn.Module, ABC):
    """Pictures are (N, H, W, 3) RGB uint8, of any height and width.

    A subclass is built as `Class(classes, pretrained, **settings)`. The settings go into the model card,
    so they are all that rebuilding it from a file may rely on.
    """

    recipe = Recipe()
    nms_iou = 0.6  # 1 for a network that needs no NMS
    classifies = False  # true for one that names whole pictures, and so is validated by accuracy
    stage = 0  # which of the recipe's stages `loss` is asked for

    def __init__(self) -> None:
        super().__init__()
        self.settings: dict[str, Any] = {}

    def remember(self, variables: Mapping[str, Any]) -> None:
        """Take the settings from the constructor's `locals()`."""
        names = list(inspect.signature(type(self)).parameters)[2:]
        self.settings = {name: variables[name] for name in names}

    @abstractmethod
    def forward(self, pictures: Tensor) -> tuple[Tensor, Tensor]:
        """Candidate boxes (N, A, 4) in pixels and their class scores (N, A, C). This is what is exported.

        A network with a `proposer` setting takes (N, R, 4) proposals as well.
        """

    @abstractmethod
    def loss(self, pictures: Tensor, targets: Targets) -> Tensor:
        """The scalar to minimise."""

    def prepare(self, sizes: Tensor) -> None:
        """Before the first step: see the (M, 2) widths and heights of the training boxes, in input pixels."""

    def finish(self, batches: Iterable[tuple[Tensor, Targets]]) -> bool:
        """After the last step: fit what gradient descent does not. Returns whether anything changed."""
        return False
