"""Quantising a bare graph's convolutions to INT8, with ONNX Runtime's tools.

Weights get a scale per channel, and activations a range from the user's pictures. What the last
convolutions give, and all after them, stays float: boxes and scores never meet in one quantised tensor.
"""

import tempfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnxruntime.quantization import CalibrationDataReader, QuantType, quantize_static
from onnxruntime.quantization.quant_utils import add_pre_process_metadata

from boxwright.core.errors import InputError
from boxwright.exporting.calibration import observe
from boxwright.exporting.conditioning import condition
from boxwright.exporting.wrapping import nodes_behind
from boxwright.media.pictures import Pixels
from boxwright.runtime.graph_interface import SCALED
from boxwright.runtime.onnx_runtime import CPU, session_options

_BETWEEN_CONVOLUTIONS = ("Relu", "Clip", "Add", "Resize", "MaxPool")


class _Pictures(CalibrationDataReader):
    def __init__(self, pictures: Sequence[Pixels]) -> None:
        self.feeds = ({SCALED: pixels[None]} for pixels in pictures)

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self.feeds, None)


def is_quantised(model: onnx.ModelProto) -> bool:
    return any(node.op_type == "QuantizeLinear" for node in model.graph.node)


def quantise(bare: onnx.ModelProto, pictures: Sequence[Pixels]) -> onnx.ModelProto:
    """`bare` with quantise and dequantise nodes, which runtimes fuse into integer kernels."""
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch, "graph.onnx")
        folded = _folded(bare, file)
        body, heads = _choose(folded.graph)
        condition(folded, pictures, [*body, *heads])
        quantize_static(
            folded,
            file,
            _Pictures(pictures[:1]),  # it insists on calibrating, but the ranges below overrule it
            op_types_to_quantize=["Conv", *_BETWEEN_CONVOLUTIONS],
            nodes_to_quantize=[*body, *heads],
            per_channel=True,
            reduce_range=True,  # to WEIGHT_LEVELS
            activation_type=QuantType.QUInt8,
            extra_options={"TensorQuantOverrides": _ranges(folded, [*body, *heads], pictures)},
        )
        model = onnx.load(file)
    _restore_float_outputs(model.graph, heads)
    return model


def _folded(bare: onnx.ModelProto, file: Path) -> onnx.ModelProto:
    """With constants computed, and normalisation merged into the convolutions; in standard operators."""
    options = session_options()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(file)
    onnxruntime.InferenceSession(bare.SerializeToString(), options, [CPU])
    model = onnx.load(file)
    add_pre_process_metadata(model)
    return model


def _choose(graph: onnx.GraphProto) -> tuple[list[str], list[str]]:
    """The names of the nodes that lead from one convolution to the next, and of the last convolutions."""
    # The first stays float: with three input channels, integer kernels are slower as well as coarser.
    convolutions = [node for node in graph.node if node.op_type == "Conv"][1:]
    if not convolutions:
        raise InputError("INT8 is for convolutional networks, and this one is not")
    names = {node.name for node in convolutions}
    before_one, _ = nodes_behind(graph, [node.input[0] for node in convolutions])
    body, quantised = [], set[str]()
    for node in before_one:
        data = node.input[: 2 if node.op_type == "Add" else 1]
        if node.name in names or (node.op_type in _BETWEEN_CONVOLUTIONS and quantised.issuperset(data)):
            body.append(node.name)
            quantised.update(node.output)
    return body, [node.name for node in convolutions if node.name not in body]


def _ranges(model: onnx.ModelProto, names: list[str], pictures: Sequence[Pixels]) -> dict[str, list[dict]]:
    """The range of each activation that the nodes called `names` read or write."""
    nodes = [node for node in model.graph.node if node.name in names]
    tensors = {name for node in nodes for name in (node.input[0], node.output[0])}
    # Resizing and pooling keep their input's range, and a ReLU is fused into the layer before it.
    tensors -= {node.output[0] for node in nodes if node.op_type in ("Resize", "MaxPool")}
    readers = Counter(name for node in model.graph.node for name in node.input)
    tensors -= {
        node.input[0] for node in nodes if node.op_type in ("Relu", "Clip") and readers[node.input[0]] == 1
    }
    return {
        name: [dict(zip(("rmin", "rmax"), np.array(observed.best_range(), np.float32), strict=True))]
        for name, observed in observe(model, sorted(tensors), pictures).items()
    }


def _restore_float_outputs(graph: onnx.GraphProto, heads: list[str]) -> None:
    """Take out the quantise and dequantise pair after each head, and the scales that only it used."""
    reader = {node.input[0]: node for node in graph.node if node.input}
    for head in [node for node in graph.node if node.name in heads]:
        down = reader[head.output[0]]
        up = reader[down.output[0]]
        head.output[0] = up.output[0]
        graph.node.remove(down)
        graph.node.remove(up)
    used = {name for node in graph.node for name in node.input}
    for constant in [constant for constant in graph.initializer if constant.name not in used]:
        graph.initializer.remove(constant)
