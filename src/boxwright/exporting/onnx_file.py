"""Writing a network as a checked ONNX file."""

from pathlib import Path

from boxwright.core.card import Card
from boxwright.core.files import write_atomically
from boxwright.exporting.parity import check_parity
from boxwright.exporting.tracing import trace
from boxwright.exporting.wrapping import wrap
from boxwright.nn.engine import torch_engine
from boxwright.nn.network import Network
from boxwright.runtime.onnx_runtime import open_onnx


def write_onnx(network: Network, card: Card, path: Path, raw: bool = False) -> None:
    """Export a network that is on the CPU. If the graph disagrees with PyTorch, nothing is written."""
    content = wrap(trace(network, card.size), card, raw).SerializeToString()
    check_parity(torch_engine(network), open_onnx(content, path).engine, card.size)
    write_atomically(path, content)
