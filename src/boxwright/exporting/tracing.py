"""A network as a bare ONNX graph: pictures at the card's size in, candidates out."""

import io
import warnings

import onnx
import torch

from boxwright.nn.network import Network
from boxwright.runtime.graph_interface import CANDIDATE_SCORES, SCALED, SCALED_BOXES, SCALED_PROPOSALS
from boxwright.runtime.outside_proposals import PROPOSER

OPSET = 18


def trace(network: Network, size: int) -> onnx.ModelProto:
    """The graph from `scaled` (N, H, W, 3) to `scaled_boxes` (N, A, 4) and `candidate_scores` (N, A, C)."""
    inputs = {SCALED: torch.zeros((2, size // 4 + 7, size, 3), dtype=torch.uint8)}  # narrow, to be quick
    axes = {SCALED: {0: "batch", 1: "scaled_height", 2: "scaled_width"}}
    if PROPOSER in network.settings:
        inputs[SCALED_PROPOSALS] = torch.tensor([0.0, 0, 9, 9]).repeat(2, 5, 1)
        axes[SCALED_PROPOSALS] = {0: "batch", 1: "regions"}
    outputs = {name: {0: "batch", 1: "candidates"} for name in (SCALED_BOXES, CANDIDATE_SCORES)}
    file = io.BytesIO()
    with warnings.catch_warnings(), torch.no_grad():
        # The tracer warns of all that might not generalise; the parity check finds what does not.
        warnings.simplefilter("ignore")
        torch.onnx.export(
            network.eval(),
            tuple(inputs.values()),
            file,  # type: ignore[arg-type]
            dynamo=False,
            opset_version=OPSET,
            input_names=list(inputs),
            output_names=list(outputs),
            dynamic_axes=axes | outputs,
        )
    return onnx.load_from_string(file.getvalue())
