"""DETR, and any other detection model of transformers, as one of our networks.

These models predict a set (Carion et al., 2020): each of a fixed number of queries gives one box, and
training matches queries to objects one to one, so there are no duplicates for NMS to remove.
"""

import copy
from collections import Counter
from collections.abc import Sequence
from typing import Any

import msgspec
import torch
from torch import Tensor
from torch.nn import functional
from torchvision.ops import box_convert
from transformers.core_model_loading import revert_weight_conversion

from boxwright.core.card import Card
from boxwright.core.errors import InputError
from boxwright.networks import hub_files
from boxwright.networks.hub_top_k import SteadyTopK
from boxwright.nn.backbone import PADDING_GREY
from boxwright.nn.network import Network, Recipe, Targets
from boxwright.nn.scales import extent
from boxwright.runtime.network_detector import SHORTER_SIDE

THRESHOLD = 0.5  # transformers' own default
LARGEST_TRAINING_SIZE = 640
_NO_CLASS = "N/A"  # what COCO models call the gaps in COCO's numbering
_RECIPE = Recipe(
    crops=False,
    batch=4,
    epochs=40,
    muon=False,
    rate=1e-4,
    backbone_rate=1e-5,
    class_rate=5e-3,  # at the others' rate, a short run never learns the new classes
    weight_decay=1e-4,
    gradient_limit=0.1,
)


class Inputs(msgspec.Struct, frozen=True):
    """How a model wants its pictures."""

    size: int  # the longer side
    shorter: int | None  # a limit on the shorter side too
    stretch: tuple[int, int] | None  # height and width, for a model that does not keep the aspect ratio
    mean: list[float]  # in grey levels
    std: list[float]

    @classmethod
    def of(cls, processor: Any) -> "Inputs":
        unit = 1 / processor.rescale_factor if processor.do_rescale else 1
        mean, std = (processor.image_mean, processor.image_std) if processor.do_normalize else ([0], [1])
        sides = {name: side for name, side in dict(processor.size).items() if side}
        stretch = (sides["height"], sides["width"]) if "height" in sides else None
        shorter = sides.get("shortest_edge")
        size = sides.get("longest_edge", 2 * shorter) if shorter else max(sides.values())
        return cls(size, shorter, stretch, [unit * value for value in mean], [unit * value for value in std])


class HubNetwork(Network):
    """With `pretrained`, starts from `repository`: with `classes` new classes or, if None, its own.

    Its settings hold the whole configuration, so a model file never needs the repository again.
    """

    nms_iou = 1.0

    def __init__(
        self,
        classes: int | None,
        pretrained: bool,
        repository: str,
        config: dict[str, Any] | None = None,
        inputs: dict[str, Any] | None = None,
    ) -> None:
        super().__init__()
        self.published = classes is None
        if pretrained:
            self._start_from(repository, classes)
        else:
            self.inputs = msgspec.convert(inputs, Inputs)
            self.model = hub_files.build(hub_files.make_config(config or {}))
        names = self.model.config.id2label
        self.columns = [column for column in sorted(names) if names[column] != _NO_CLASS]
        if classes not in (None, len(self.columns)):
            raise InputError(f"the configuration has {len(self.columns)} classes, not {classes}")
        self.settings = {
            "repository": repository,
            "config": msgspec.json.decode(self.model.config.to_json_string(use_diff=False)),
            "inputs": msgspec.to_builtins(self.inputs),
        }
        size = self.inputs.size if self.inputs.stretch else min(self.inputs.size, LARGEST_TRAINING_SIZE)
        self.recipe = msgspec.structs.replace(_RECIPE, size=size)
        self._published_names = _published_names(self.model)
        self.register_state_dict_post_hook(_to_published_names)
        self.register_load_state_dict_pre_hook(_from_published_names)
        if not (pretrained or next(self.parameters()).is_meta):
            with torch.no_grad():  # a damaged configuration may build, and only then fail
                self.eval()(torch.zeros(1, 256, 256, 3, dtype=torch.uint8))
            self.train()

    def _start_from(self, repository: str, classes: int | None) -> None:
        folder = hub_files.fetch(repository)
        try:
            config = hub_files.make_config(hub_files.read_config(folder))
            self.inputs = Inputs.of(hub_files.read_processor(folder))
            with torch.device("meta"):
                outline = hub_files.build(config)
            weights = hub_files.in_current_names(outline, hub_files.read_weights(folder))
        except InputError as error:
            raise InputError(f"hf:{repository}: {error}") from error
        if classes is not None:
            config = copy.deepcopy(config)
            config.id2label = {label: str(label) for label in range(classes)}
            config.label2id = {str(label): label for label in range(classes)}
        self.model = hub_files.build(config)
        fresh = self.model.state_dict()  # only the layers with a row per class keep these
        self.model.load_state_dict(
            {name: weights[name] if weights[name].shape == new.shape else new for name, new in fresh.items()}
        )

    def published_card(self, name: str) -> Card:
        """The card for the repository's own classes."""
        names = [self.model.config.id2label[column] for column in self.columns]
        counts, size, shorter = Counter(names), self.inputs.size, self.inputs.shorter
        if self.inputs.stretch:  # the shorter side is stretched too, so it must arrive with enough pixels
            size, shorter = 2 * size, size
        return Card(
            model=name,
            settings={"repository": self.settings["repository"], SHORTER_SIDE: shorter},
            names=[f"{n} {i}" if counts[n] > 1 else n for n, i in zip(names, self.columns, strict=True)],
            class_ids=list(self.columns),
            size=size,
            threshold=THRESHOLD,
            nms_iou=self.nms_iou,
        )

    def forward(self, pictures: Tensor) -> tuple[Tensor, Tensor]:
        pixels = self._prepared(pictures)
        with SteadyTopK():
            output = self.model(pixel_values=pixels)
        logits = output.logits.float()
        if logits.shape[-1] > self.model.config.num_labels:
            # The last column means 'no object'. A query's classes compete, and only the winner counts.
            scores = logits.softmax(dim=2)[..., self.columns]
            scores = scores * (scores == scores.amax(dim=2, keepdim=True))
        else:
            scores = logits.sigmoid()[..., self.columns]
        return box_convert(output.pred_boxes.float(), "cxcywh", "xyxy") * extent(pictures), scores

    def loss(self, pictures: Tensor, targets: Targets) -> Tensor:
        objects = targets.objects
        boxes = box_convert(objects.boxes / extent(pictures), "xyxy", "cxcywh")
        in_picture = (objects.picture == position for position in range(len(pictures)))
        labels = [{"class_labels": objects.labels[rows], "boxes": boxes[rows]} for rows in in_picture]
        return self.model(
            pixel_values=self._prepared(_without_ignored(pictures, targets)), labels=labels
        ).loss

    def _prepared(self, pictures: Tensor) -> Tensor:
        pixels = pictures.permute(0, 3, 1, 2).float()
        if self.inputs.stretch:
            # Another input size than the model's own changes the stretched one by whole cells.
            growth = 0 if self.published else max(map(int, pictures.shape[1:3])) / self.inputs.size - 1
            shape = [side + 32 * round(side * growth / 32) for side in self.inputs.stretch]
            pixels = functional.interpolate(pixels, shape, mode="bilinear")
        mean, std = (_per_channel(values, pixels.device) for values in (self.inputs.mean, self.inputs.std))
        return (pixels - mean) / std


def _per_channel(values: Sequence[float], device: torch.device) -> Tensor:
    return torch.tensor(values, dtype=torch.float32, device=device).view(-1, 1, 1)


def _without_ignored(pictures: Tensor, targets: Targets) -> Tensor:
    """transformers' losses cannot leave a region out, so it is painted over, sparing the objects in it."""
    if not targets.ignored.any():
        return pictures
    painted = pictures.clone()
    for ignored in (True, False):
        chosen = targets.select(targets.ignored == ignored)
        for index, (x1, y1, x2, y2) in zip(chosen.picture.tolist(), chosen.boxes.round().int(), strict=True):
            painted[index, y1:y2, x1:x2] = PADDING_GREY if ignored else pictures[index, y1:y2, x1:x2]
    return painted


# transformers renames parameters between releases, but goes on reading the names that the hub's files have.
# So those are the names in our state dicts, and in our files.


def _published_names(model: Any) -> dict[str, str]:
    """Each parameter's name on the hub. The few that are split or joined on the way keep their own."""
    current = {name: tensor.to("meta").detach() for name, tensor in model.state_dict().items()}
    published = {id(tensor): name for name, tensor in revert_weight_conversion(model, dict(current)).items()}
    return {name: published.get(id(tensor), name) for name, tensor in current.items()}


def _to_published_names(network: HubNetwork, state: dict[str, Tensor], prefix: str, _: Any) -> None:
    names = network._published_names
    state.update({f"{prefix}model.{names[name]}": state.pop(f"{prefix}model.{name}") for name in names})


def _from_published_names(network: HubNetwork, state: dict[str, Tensor], prefix: str, *_: Any) -> None:
    prefix += "model."
    stored = {name.removeprefix(prefix): state.pop(name) for name in list(state) if name.startswith(prefix)}
    if set(stored) == set(network._published_names.values()):
        current = {name: stored[published] for name, published in network._published_names.items()}
    elif 2 * sum(map(Tensor.numel, stored.values())) < sum(map(Tensor.numel, network.parameters())):
        raise InputError("most weights are missing")  # refused before memory is taken for them
    else:  # written with another release
        current = hub_files.in_current_names(network.model, stored)
    state.update({prefix + name: tensor for name, tensor in current.items()})
