"""Writing a network as a checked ONNX file."""

from pathlib import Path

from boxwright.core.card import Card
from boxwright.core.files import write_atomically
from boxwright.exporting.parity import checked
from boxwright.exporting.tracing import trace
from boxwright.exporting.wrapping import wrap
from boxwright.nn.engine import torch_engine
from boxwright.nn.network import Network


def write_onnx(network: Network, card: Card, path: Path) -> None:
    """Export a network that is on the CPU. If the graph disagrees with PyTorch, nothing is written."""
    write_atomically(path, checked(wrap(trace(network, card.size), card), torch_engine(network), path))
