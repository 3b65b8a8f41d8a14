"""Preparing convolutions so that they lose little in INT8 (after Nagel et al., 2019).

All channels of an activation share one scale, so the faint ones are amplified first. And rounding weights
shifts a layer's mean output, so its bias takes the shift back.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np
import onnx
from onnx.numpy_helper import from_array, to_array

from boxwright.exporting.calibration import observe
from boxwright.media.pictures import Pixels

WEIGHT_LEVELS = 64  # on each side of zero. With all 127, x86 CPUs without VNNI overflow as they add up.
MOST_GAIN = 16


def condition(model: onnx.ModelProto, pictures: Sequence[Pixels], rounded: Sequence[str]) -> None:
    """Change `model`'s convolutions in place. `rounded` names those that will be quantised."""
    graph = model.graph
    stored = {constant.name: constant for constant in graph.initializer}
    uses = Counter(name for node in graph.node for name in node.input)
    # Weights that several layers share cannot be changed to suit one of them.
    layers = [
        node
        for node in graph.node
        if node.op_type == "Conv"
        and len(node.input) == 3
        and all(name in stored and uses[name] == 1 for name in node.input[1:])
        and len(stored[node.input[1]].dims) == 4
    ]
    values = {name: to_array(stored[name]).copy() for layer in layers for name in layer.input[1:]}
    seen = observe(model, sorted({layer.input[0] for layer in layers}), pictures)
    means = {tensor: observed.means.mean(axis=0) for tensor, observed in seen.items()}

    for tensor, maker, readers in _links(graph, layers):
        # A depthwise layer's scales undo any gain exactly; a dense one pays with coarser weights.
        depthwise = all(values[reader.input[1]].shape[1] == 1 for reader in readers)
        shortfall = (seen[tensor].peaks.max() + 1e-12) / (seen[tensor].peaks + 1e-12)
        gain = np.minimum(shortfall ** (1 if depthwise else 0.5), MOST_GAIN)
        values[maker.input[1]] *= gain[:, None, None, None]
        values[maker.input[2]] *= gain
        means[tensor] *= gain
        for reader in readers:
            weights = values[reader.input[1]]
            weights /= _per_weight(gain, weights)

    for layer in (layer for layer in layers if layer.name in rounded):
        weights, bias = values[layer.input[1]], values[layer.input[2]]
        error = _rounded(weights) - weights
        weights += error
        bias -= (error * _per_weight(means[layer.input[0]], weights)).sum(axis=(1, 2, 3))
    for name, value in values.items():
        stored[name].CopyFrom(from_array(value, name))


def _rounded(weights: np.ndarray) -> np.ndarray:
    """On the INT8 grid. Neighbouring cells are alike, so each tap of a kernel passes its error on."""
    taps = weights.reshape(*weights.shape[:2], -1).astype(np.float64)
    step = np.abs(taps).max(axis=(1, 2), keepdims=True).clip(1e-20) / WEIGHT_LEVELS
    levels = np.diff((taps / step).cumsum(axis=2).round(), axis=2, prepend=0)
    return (levels * step).reshape(weights.shape)


def _per_weight(per_channel: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each of a convolution's weights, the value of the input channel that it reads."""
    by_group = per_channel.reshape(-1, weights.shape[1])
    return by_group.repeat(len(weights) // len(by_group), axis=0)[..., None, None]


def _links(
    graph: onnx.GraphProto, layers: list[onnx.NodeProto]
) -> list[tuple[str, onnx.NodeProto, list[onnx.NodeProto]]]:
    """The tensors that go from one of `layers`, through a ReLU at most, to others and nowhere else."""
    readers = defaultdict(list)
    for node in graph.node:
        for name in node.input if node.op_type != "Shape" else ():
            readers[name].append(node)
    links, names = [], {layer.name for layer in layers}
    for layer in layers:
        tensor = layer.output[0]
        if [node.op_type for node in readers[tensor]] == ["Relu"]:
            tensor = readers[tensor][0].output[0]
        if readers[tensor] and all(node.name in names for node in readers[tensor]):
            links.append((tensor, layer, readers[tensor]))
    return links
