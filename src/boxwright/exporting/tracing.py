"""A network as a bare ONNX graph: pictures at the card's size in, candidates out."""

import io
import warnings

import onnx
import torch

from boxwright.nn.network import Network
from boxwright.runtime.graph_interface import CANDIDATE_SCORES, SCALED, SCALED_BOXES

OPSET = 18


def trace(network: Network, size: int) -> onnx.ModelProto:
    """The graph from `scaled` (N, H, W, 3) to `scaled_boxes` (N, A, 4) and `candidate_scores` (N, A, C)."""
    example = torch.zeros((2, size // 4 + 7, size, 3), dtype=torch.uint8)  # narrow, to be quick
    file = io.BytesIO()
    with warnings.catch_warnings(), torch.no_grad():
        # The tracer warns of all that might not generalise; the parity check finds what does not.
        warnings.simplefilter("ignore")
        torch.onnx.export(
            network.eval(),
            (example,),
            file,  # type: ignore[arg-type]
            dynamo=False,
            opset_version=OPSET,
            input_names=[SCALED],
            output_names=[SCALED_BOXES, CANDIDATE_SCORES],
            dynamic_axes={
                SCALED: {0: "batch", 1: "scaled_height", 2: "scaled_width"},
                SCALED_BOXES: {0: "batch", 1: "candidates"},
                CANDIDATE_SCORES: {0: "batch", 1: "candidates"},
            },
        )
    return onnx.load_from_string(file.getvalue())
