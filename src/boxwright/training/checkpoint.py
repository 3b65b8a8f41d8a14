"""A checkpoint: the best model so far, as an ordinary model file, with the state of the run added."""

from pathlib import Path
from typing import Annotated, Any

import msgspec
from safetensors.torch import load_file
from torch import Tensor

from boxwright.core.card import Card
from boxwright.core.errors import InputError
from boxwright.nn.storage import TRAINING, prefixed, save_tensors, section
from boxwright.runtime.model_files import read_metadata
from boxwright.training.plan import Plan


class RunState(msgspec.Struct):
    """All that a run has to remember besides tensors."""

    plan: Plan
    data: str  # a digest of the training labels, so that a run is not resumed on others
    step: int = 0
    seconds: float = 0.0
    allowed_seconds: Annotated[float, msgspec.Meta(gt=0)] | None = None  # what a time limit leaves for steps
    skipped_steps: int = 0
    validated_at: float = 0.0  # the share of the run that was done at the last validation
    best_epoch: float = 0.0
    losses: list[float] = []  # of the epoch under way
    history: list[dict[str, Any]] = []


def save_checkpoint(
    path: Path, card: Card, best: dict[str, Tensor], state: RunState, tensors: dict[str, Tensor]
) -> None:
    metadata = card.to_metadata() | {TRAINING: msgspec.json.encode(state).decode()}
    save_tensors(path, best | prefixed(tensors, TRAINING), metadata)


def read_checkpoint(path: Path) -> tuple[Card, RunState, dict[str, Tensor]]:
    metadata = read_metadata(path)
    card = Card.from_metadata(metadata, path)
    try:
        state = msgspec.json.decode(metadata.get(TRAINING, ""), type=RunState)
    except msgspec.DecodeError as error:
        raise InputError(f"{path}: not a checkpoint, or a broken one ({error})") from error
    return card, state, section(load_file(path), TRAINING)
