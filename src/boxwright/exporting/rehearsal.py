"""Finding out before a run, not after it, that a backbone cannot serve."""

import copy
from pathlib import Path

import torch
from torch import Tensor

from boxwright.core.card import Card
from boxwright.core.errors import InputError
from boxwright.exporting.parity import checked
from boxwright.exporting.tracing import trace
from boxwright.exporting.wrapping import wrap
from boxwright.nn.backbone import Backbone
from boxwright.nn.engine import torch_engine
from boxwright.nn.grid import flatten_levels
from boxwright.nn.network import Network, Targets

SIZE = 160


class _BackboneAlone(Network):
    def __init__(self, backbone: Backbone) -> None:
        super().__init__()
        self.backbone = backbone

    def forward(self, pictures: Tensor) -> tuple[Tensor, Tensor]:
        scores = flatten_levels([level.mean(1, keepdim=True) for level in self.backbone(pictures)]).sigmoid()
        return scores.repeat(1, 1, 4), scores

    def loss(self, pictures: Tensor, targets: Targets) -> Tensor:
        return self(pictures)[1].sum()


def rehearse(backbone: Backbone, name: str) -> None:
    """Stop unless `backbone` takes pictures of any shape, and exports so."""
    network, card = _BackboneAlone(copy.deepcopy(backbone)).eval(), Card(model=name, names=[name], size=SIZE)
    try:
        with torch.no_grad():
            shapes = [tuple(level.shape[2:]) for level in network.backbone(torch.zeros(1, 96, 160, 3))]
        if shapes != [(96 // stride, 160 // stride) for stride in backbone.strides]:
            raise ValueError(f"a 160x96 picture gives maps of {shapes}")
        checked(wrap(trace(network, SIZE), card, raw=True), torch_engine(network), Path("its export"))
    except Exception as error:  # models fail in ways of their own
        raise InputError(
            f"backbone {name!r} does not run, or does not export to ONNX, on pictures of any shape; "
            f"convolutional ones such as resnet18 do ({' '.join(str(error).split())[:200]})"
        ) from error
