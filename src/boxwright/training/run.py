"""One run of a network: set it up, train it, write its model files."""

import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
import torch

from boxwright.core.card import Card
from boxwright.core.errors import InputError
from boxwright.core.messages import counted, say
from boxwright.core.request import Request
from boxwright.datasets.dataset import Dataset
from boxwright.datasets.mirroring import mirror_sensitive
from boxwright.datasets.training_splits import Outcome
from boxwright.exporting.onnx_file import write_onnx
from boxwright.nn.network import Network
from boxwright.nn.storage import save_tensors
from boxwright.runtime.model_files import CHECKPOINT_FILE, ONNX_FILE, WEIGHTS_FILE
from boxwright.runtime.outside_proposals import PROPOSER, OutsideProposals
from boxwright.runtime.team import Team
from boxwright.runtime.tiling import tile_windows
from boxwright.training.batches import Batches
from boxwright.training.beginning import Beginning, begin_afresh, begin_from_checkpoint
from boxwright.training.hardware import choose_device
from boxwright.training.loop import FINISHING_BATCHES, Loop
from boxwright.training.picture_cache import PictureCache
from boxwright.training.plan import Plan
from boxwright.training.tiles import sample_tiles
from boxwright.training.torchrun import TorchrunTeam
from boxwright.training.trainer import Trainer
from boxwright.training.validation import MOST_PICTURES, Validator


def train_network(
    name: str,
    kind: Any,  # a subclass of Network, whose constructor has settings of its own
    settings: Mapping[str, Any],
    dataset: Dataset,
    request: Request,
    folder: Path,
    started: float,
    start: Path | None = None,
    team: Team | None = None,
) -> Outcome:
    """Train the catalog's `name`, from the model file `start` if there is one.

    `started` is when the user's clock started, by `time.monotonic`. Of a `team`, only the leader writes.
    """
    team = team if isinstance(team, TorchrunTeam) else None
    device = team.device if team else choose_device(request.device)
    with tempfile.TemporaryDirectory(prefix="boxwright-tiles-") as scratch:
        if request.resume:
            beginning = begin_from_checkpoint(kind, folder, dataset, request, Path(scratch))
        else:
            processes = team.size if team else 1
            beginning = begin_afresh(name, kind, settings, start, dataset, request, processes, Path(scratch))
        return _train(beginning, device, team, folder, Path(scratch), started)


def _train(
    beginning: Beginning,
    device: torch.device,
    team: TorchrunTeam | None,
    folder: Path,
    scratch: Path,
    started: float,
) -> Outcome:
    network, card, state, train, validation, tensors = beginning
    plan = state.plan
    if team and len(set(team.gather(msgspec.json.encode([state, card])))) > 1:
        raise InputError("the training processes differ in their labels, options or checkpoint")
    trainer = Trainer(network, plan.recipe, device, team)
    pictures = PictureCache(train, plan.size)
    proposals = OutsideProposals(card.settings, cached=True) if PROPOSER in card.settings else None
    batches = Batches(train, pictures, plan, proposals)
    scored = sample_tiles(validation, card.tile, scratch, MOST_PICTURES) if card.tile else validation
    loop = Loop(trainer, batches, Validator(scored, plan.size), card, state, folder)
    if tensors is not None:
        try:  # the loop has copied the best weights, which the network came with
            trainer.load_state_dict(tensors)
        except (RuntimeError, LookupError, ValueError) as error:
            raise InputError(
                f"{folder / CHECKPOINT_FILE}: its training state does not fit its model"
            ) from error
        say(f"Resuming at epoch {round(loop.epoch, 1):g}.")
    _announce(card, plan, trainer)

    views = sum(len(tile_windows(w, h, card.tile or max(w, h))) for w, h in validation.sizes.tolist())
    complete = loop.run(*_time_budget(loop, views, time.monotonic() - started))
    if state.skipped_steps:
        say(f"Skipped {counted(state.skipped_steps, 'step')} whose loss was not finite.")
    if loop.team.leads:
        loop.finish()
        save_tensors(folder / WEIGHTS_FILE, loop.best.state_dict(), loop.card.to_metadata())
        write_onnx(loop.best, loop.card, folder / ONNX_FILE)
    details = {
        "device": str(device),
        "processes": loop.team.size,
        "best_epoch": state.best_epoch,
        "plan": msgspec.to_builtins(plan),
    }
    return Outcome(validation, state.history, details, complete)


def _time_budget(loop: Loop, validation_pictures: int, spent: float) -> tuple[float | None, float]:
    """The seconds of `--minutes` that scoring, export and report leave for training, and one validation's."""
    plan = loop.state.plan
    if plan.minutes is None:
        return None, 0
    each = loop.validator.seconds_per_picture(loop.best, loop.card)
    # The last validation and the report each pass over the pictures; the export costs about 20 more.
    finishing = 2 + validation_pictures * (0.005 + 2 * each) + 20 * each
    if type(loop.best).finish is not Network.finish:
        finishing += 3 + (validation_pictures + FINISHING_BATCHES) * each
    return max(60 * plan.minutes - spent - finishing, 15 * plan.minutes), each * len(loop.validator.split)


def _announce(card: Card, plan: Plan, trainer: Trainer) -> None:
    length = counted(plan.epochs, "epoch") if plan.epochs else f"{plan.minutes:g} min"
    length += f" or at most {plan.minutes:g} min" if plan.epochs and plan.minutes else ""
    precision = str(trainer.precision).removeprefix("torch.")
    where = f"{trainer.team.size} {trainer.device.type} processes" if trainer.team else trainer.device
    say(f"Training {card.model} at {plan.size} px for {length}, on {where} in {precision}.")
    if card.tile:
        say(f"It learns from tiles of {card.tile:,} px, and will predict with them too; see --tile.")
    if not plan.augmentation.flip and (sensitive := mirror_sensitive(card.names)):
        say(f"Pictures are not mirrored, as that may change a class like {sensitive[0]!r}; see --augment.")
