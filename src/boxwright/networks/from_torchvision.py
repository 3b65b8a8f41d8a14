"""torchvision's ResNet-50 FPN detectors as our networks: the same layers, under other names."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from boxwright.nn.network import Network
from boxwright.runtime.network_detector import OWN_SIZE

_COMMON = {"backbone": "resnet50.tv_in1k", "width": 256, "torchvision": True, OWN_SIZE: [800, 1333]}
_EPSILON = 1e-5  # of our batch norms


class Design(NamedTuple):
    name: str  # in our catalog
    settings: dict[str, Any]
    mark: str  # a weight that only this design has
    scores: str  # the bias of the layer that scores classes
    per_class: int  # its rows for each
    first_class: int  # torchvision's label of our first class
    frozen_epsilon: float  # what torchvision gives the frozen batch norms of its COCO weights


DESIGNS = (
    Design(
        "faster-rcnn",
        _COMMON | {"strides": [4, 8, 16, 32, 64], "proposals": 1000, "sampled": 512, "hidden": 1024},
        "roi_heads.box_head.fc6.weight",
        "roi_heads.box_predictor.cls_score.bias",
        1,
        1,
        0.0,
    ),
    Design(
        "fcos",
        _COMMON | {"depth": 4, "norm": "group"},
        "head.regression_head.bbox_ctrness.weight",
        "head.classification_head.cls_logits.bias",
        1,
        0,
        _EPSILON,
    ),
    Design(
        "retinanet",
        _COMMON | {"depth": 4, "norm": "none"},
        "head.regression_head.bbox_reg.weight",
        "head.classification_head.cls_logits.bias",
        9,
        0,
        0.0,
    ),
)

# Older files, the published ones among them, lack a level of nesting; hence the optional parts.
_NAMES = {
    r"backbone\.fpn\.inner_blocks\.(\d)(?:\.0)?": r"neck.lateral.\1",
    r"backbone\.fpn\.layer_blocks\.(\d)(?:\.0)?": r"neck.smooth.\1",
    r"backbone\.fpn\.extra_blocks\.p6": "coarser.0",
    r"backbone\.fpn\.extra_blocks\.p7": "coarser.1",
    r"rpn\.head\.conv(?:\.0\.0)?": "rpn.mix",
    r"rpn\.head\.cls_logits": "rpn.classify",
    r"rpn\.head\.bbox_pred": "rpn.regress",
    r"roi_heads\.box_head\.fc6": "head.layers.0",
    r"roi_heads\.box_head\.fc7": "head.layers.1",
    r"roi_heads\.box_predictor\.cls_score": "head.classify",
    r"roi_heads\.box_predictor\.bbox_pred": "head.regress",
    r"head\.classification_head\.cls_logits": "classify",
    r"head\.regression_head\.bbox_reg": "regress",
    r"head\.regression_head\.bbox_ctrness": "centreness",
}
_SUBNET = re.compile(r"head\.(classification|regression)_head\.conv\.(\d+)(\.0)?")


def recognise(weights: Mapping[str, Tensor]) -> tuple[Design, int]:
    """The design of a state dict, and its number of classes."""
    for design in DESIGNS:
        if design.mark in weights and design.scores in weights:
            classes = weights[design.scores].numel() // design.per_class - design.first_class
            if classes > 0:
                return design, classes
    raise ValueError("it has none of their heads")


def usual_epsilon(design: Design, weights: Mapping[str, Tensor]) -> float:
    """A state dict lacks its batch norms' epsilon. Frozen ones mostly descend from the COCO weights."""
    frozen = not any(name.endswith("num_batches_tracked") for name in weights)
    return design.frozen_epsilon if frozen else _EPSILON


def load_into(network: Network, design: Design, weights: Mapping[str, Tensor], epsilon: float) -> None:
    """Raises ValueError unless every weight finds its place, and every place is filled."""
    ours = {}
    for name, value in weights.items():
        layer, _, part = name.rpartition(".")
        ours[f"{_our_name(layer, design)}.{part}"] = value
    try:
        for part in ("weight", "bias"):
            if design.name == "fcos":
                ours[f"regress.{part}"] = torch.cat([ours[f"regress.{part}"], ours.pop(f"centreness.{part}")])
            elif design.name == "faster-rcnn":
                ours[f"head.regress.{part}"] = ours[f"head.regress.{part}"][4:]  # the background's box
        missing, extra = network.load_state_dict(ours, strict=False)
    except (KeyError, RuntimeError) as error:
        raise ValueError(" ".join(str(error).split())[:200]) from error
    missing = [name for name in missing if not name.endswith((".mean", ".inverse_std", "anchors.shapes"))]
    if missing or extra:
        raise ValueError(f"it has an unknown {extra[0]}" if extra else f"it has nothing for {missing[0]}")
    for norm in network.modules():
        if isinstance(norm, nn.BatchNorm2d):
            variance: Any = norm.running_var
            norm.weight.data *= ((variance + _EPSILON) / (variance + epsilon)).sqrt()


def _our_name(layer: str, design: Design) -> str:
    if subnet := _SUBNET.fullmatch(layer):
        # They number convolutions, norms and ReLUs in one series, unless each block is nested.
        layers_in_block = 1 if subnet[3] else 3 if design.name == "fcos" else 2
        block, place = divmod(int(subnet[2]), layers_in_block)
        ours = "class_subnet" if subnet[1] == "classification" else "box_subnet"
        return f"{ours}.norms.{block}.0.0" if place else f"{ours}.convolutions.{block}"
    for theirs, ours in _NAMES.items():
        if match := re.fullmatch(theirs, layer):
            return match.expand(ours)
    return layer
