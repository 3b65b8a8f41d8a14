"""A network as a bare ONNX graph: pictures at the card's size in, candidates out."""

import io
import warnings

import onnx
import torch

from boxwright.nn.network import Network

OPSET = 18


def trace(network: Network, size: int) -> onnx.ModelProto:
    """The graph from `scaled` (N, H, W, 3) to `scaled_boxes` (N, A, 4) and `candidate_scores` (N, A, C)."""
    example = torch.zeros((2, size // 2 + 16, size // 2 + 48, 3), dtype=torch.uint8)
    file = io.BytesIO()
    with warnings.catch_warnings():
        # The tracer warns of all that might not generalise; the parity check finds what does not.
        warnings.simplefilter("ignore")
        torch.onnx.export(
            network.eval(),
            (example,),
            file,  # type: ignore[arg-type]
            dynamo=False,
            opset_version=OPSET,
            input_names=["scaled"],
            output_names=["scaled_boxes", "candidate_scores"],
            dynamic_axes={
                "scaled": {0: "batch", 1: "scaled_height", 2: "scaled_width"},
                "scaled_boxes": {0: "batch", 1: "candidates"},
                "candidate_scores": {0: "batch", 1: "candidates"},
            },
        )
    return onnx.load_from_string(file.getvalue())
