"""Tensors and their card in a safetensors file: models and checkpoints alike."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save
from torch import Tensor

from boxwright.core.card import Card
from boxwright.core.errors import InputError
from boxwright.core.files import write_atomically
from boxwright.nn.network import Network
from boxwright.nn.settings import checked_settings

TRAINING = "training"  # prefix of the tensors, and metadata key, that make a model file a checkpoint


def save_tensors(path: Path, tensors: Mapping[str, Tensor], metadata: dict[str, str]) -> None:
    # The format wants each tensor dense, and sharing memory with no other.
    copies = {
        name: value.to("cpu", memory_format=torch.contiguous_format, copy=True)
        for name, value in tensors.items()
    }
    write_atomically(path, save(copies, metadata))


def load_network(kind: Any, card: Card, file: Path) -> Network:
    """Rebuild the network of class `kind` that a model file or checkpoint holds, with no download."""
    weights = {name: value for name, value in load_file(file).items() if not name.startswith(f"{TRAINING}.")}
    try:
        settings = checked_settings(kind, card.settings)
        # Shapes are compared before any memory is taken, since a damaged card can ask for any amount.
        with torch.device("meta"):
            kind(len(card.names), False, **settings).load_state_dict(weights, assign=True)
        network = kind(len(card.names), False, **settings)
    except Exception as error:  # whatever a constructor makes of a damaged card
        cause = " ".join(str(error).split())[:200]
        raise InputError(f"{file}: the weights do not fit the model card ({cause})") from error
    network.load_state_dict(weights)
    return network.eval()


def prefixed(tensors: Mapping[str, Tensor], prefix: str) -> dict[str, Tensor]:
    return {f"{prefix}.{name}": value for name, value in tensors.items()}


def section(tensors: Mapping[str, Tensor], prefix: str) -> dict[str, Tensor]:
    """The reverse of `prefixed`, leaving out the tensors with another prefix."""
    return {name.partition(".")[2]: value for name, value in tensors.items() if name.startswith(f"{prefix}.")}
