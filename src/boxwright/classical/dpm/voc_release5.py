"""Reading the mixtures of star models that voc-release5 saves as MATLAB files.

Such a file is a grammar. Each rule of the start symbol is a component, and lists symbols with anchors: the
root, then the parts. Each of those has one deformation rule, which leads to a filter. Numbers live in
shared blocks, which a rule may use mirrored. MATLAB counts from 1.
"""

from pathlib import Path
from typing import Any

import numpy as np
from scipy.io import loadmat

from boxwright.classical.dpm.detector import Component, Dpm
from boxwright.classical.dpm.features import CELL, CHANNELS, MIRRORED
from boxwright.classical.sliding import NMS_IOU, Search, Window
from boxwright.core.card import MAX_SIZE, Card
from boxwright.core.errors import InputError

BORDER = 3  # cells by which an object may reach outside the picture


def read_part_model(file: Path) -> Dpm:
    try:
        model = loadmat(file, struct_as_record=False, squeeze_me=True, variable_names=["model"])["model"]
    except Exception as error:  # SciPy raises whatever it first trips over, zlib's errors included
        raise InputError(
            f"{file}: not a MATLAB file (version 7 or older) with a `model` ({error})"
        ) from error
    try:
        if model.type != "M" or model.sbin != CELL or model.features.dim != CHANNELS:
            raise ValueError("only mixtures of star models with 8-pixel cells are supported, not grammars")
        components = [_component(model, rule) for rule in _rules(model, model.start)]
        if not components or not 1 <= model.interval <= 40:
            raise ValueError("it has no component, or no usable number of levels")
        # The extra octave is the picture at twice its size.
        zoom, name = 2.0 if model.features.extra_octave else 1.0, str(getattr(model, "class"))
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise InputError(f"{file}: not a usable voc-release5 model ({error})") from error
    card = Card(model="dpm", names=[name], size=MAX_SIZE, threshold=0.5, nms_iou=NMS_IOU)
    return Dpm(card, Search(zoom=zoom, step=2 ** (1 / int(model.interval)), border=BORDER), components)


def _rules(model: Any, symbol: int) -> list[Any]:
    return list(np.atleast_1d(model.rules[int(symbol) - 1]))


def _block(model: Any, user: Any) -> np.ndarray:
    block = model.blocks[int(user.blocklabel) - 1]
    return np.reshape(np.asarray(block.w, float), block.shape.astype(int), order="F")


def _biases(model: Any, rule: Any) -> np.ndarray:
    """A rule's offset, plus its prior for the second octave of features and for those after."""
    return _block(model, rule.offset).item() * model.features.bias + _block(model, rule.loc).ravel()[1:]


def _component(model: Any, rule: Any) -> Component:
    biases, filters, costs = _biases(model, rule), [], []
    for symbol in np.atleast_1d(rule.rhs):
        (deformation,) = _rules(model, symbol)
        user = np.atleast_1d(model.filters)[int(model.symbols[int(deformation.rhs) - 1].filter) - 1]
        weights, spring = _block(model, user).transpose(2, 0, 1), getattr(deformation, "def")
        filters.append(weights[MIRRORED, :, ::-1] if user.flip else weights)
        # The file measures a shift from the part to its anchor, and we from the anchor to the part.
        costs.append(_block(model, spring).ravel() * [1, 1 if spring.flip else -1, 1, -1])
        biases = biases + _biases(model, deformation)

    anchors = np.vstack(list(np.atleast_2d(rule.anchor)) if len(filters) == 1 else rule.anchor).astype(
        np.int32
    )
    if anchors[0].any() or (anchors[1:, 2] != 1).any():
        raise ValueError("its parts are not one octave below a root")
    root, *parts = filters
    return Component(
        Window(width=CELL * root.shape[2], height=CELL * root.shape[1]),
        root=np.ascontiguousarray(root, np.float32),
        parts=np.ascontiguousarray(parts or np.empty((0, CHANNELS, 1, 1)), np.float32),
        anchors=anchors[1:, :2].copy(),
        costs=np.array(costs[1:], np.float32).reshape(-1, 4),
        biases=biases.astype(np.float32),
    )
