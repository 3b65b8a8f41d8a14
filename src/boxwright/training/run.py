"""One run of a network: set it up, train it, write its model files."""

import hashlib
import math
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec
import torch

from boxwright.core.card import Card
from boxwright.core.errors import InputError
from boxwright.core.messages import clock, counted, say
from boxwright.core.request import Request
from boxwright.datasets.dataset import Dataset, Split
from boxwright.datasets.mirroring import mirror_sensitive
from boxwright.datasets.training_splits import Outcome, training_splits
from boxwright.exporting.onnx_file import write_onnx
from boxwright.nn.network import Network
from boxwright.nn.settings import checked_settings
from boxwright.nn.storage import load_network, save_tensors
from boxwright.nn.transfer import transfer
from boxwright.runtime.model_files import CHECKPOINT_FILE, ONNX_FILE, WEIGHTS_FILE, read_metadata
from boxwright.runtime.network_detector import OWN_SIZE
from boxwright.runtime.outside_proposals import PROPOSER, OutsideProposals
from boxwright.runtime.team import Team
from boxwright.training.augmentation import parse_augmentation
from boxwright.training.batches import Batches
from boxwright.training.checkpoint import RunState, read_checkpoint
from boxwright.training.hardware import choose_device
from boxwright.training.loop import Loop
from boxwright.training.picture_cache import PictureCache
from boxwright.training.plan import Plan, make_plan, object_sizes
from boxwright.training.torchrun import TorchrunTeam
from boxwright.training.trainer import Trainer
from boxwright.training.validation import Validator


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
    if request.resume:
        card, state, tensors = read_checkpoint(folder / CHECKPOINT_FILE)
        state.plan = _resumed_plan(kind, state, card, request, folder)
        train, validation = training_splits(dataset, state.plan.seed)
        if _digest(train) != state.data:
            raise InputError(f"{folder}: this run was trained on other labels than {dataset.root} has now")
        network = load_network(kind, card, folder / CHECKPOINT_FILE)
        best = {key: value.clone() for key, value in network.state_dict().items()}
    else:
        train, validation = training_splits(dataset, request.seed or 0)
        torch.manual_seed(request.seed or 0)
        asked = checked_settings(kind, request.settings)
        if start is None:
            network = kind(len(dataset.names), True, **{**settings, **asked})
        else:
            network = _continued(kind, start, asked, dataset.names)
        augmentation = parse_augmentation(request.augment, dataset.names, network.recipe.augment)
        # A team uses several batches a step, and a small set still needs its steps.
        steps = network.recipe.fewest_steps * (team.size if team else 1)
        recipe = msgspec.structs.replace(network.recipe, fewest_steps=steps)
        state = RunState(make_plan(train, request, augmentation, recipe), _digest(train))
        if start is None:
            network.prepare(torch.tensor(object_sizes(train, state.plan.size), dtype=torch.float32))
        card = Card(
            model=name,
            settings=network.settings,
            names=list(dataset.names),
            class_ids=list(dataset.class_ids),
            size=state.plan.size,
            nms_iou=network.nms_iou,
        )

    plan = state.plan
    if team and len(set(team.gather(msgspec.json.encode([state, card])))) > 1:
        raise InputError("the training processes differ in their labels, options or checkpoint")
    trainer = Trainer(network, plan.recipe, device, team)
    pictures = PictureCache(train, plan.size)
    if len(pictures.unreadable) == len(train):
        raise InputError(f"no training picture can be read, starting with {train.paths[0]}")
    proposals = OutsideProposals(card.settings, cached=True) if PROPOSER in card.settings else None
    batches = Batches(train, pictures, plan, proposals)
    loop = Loop(trainer, batches, Validator(validation, plan.size), card, state, folder)
    if request.resume:
        trainer.load_state_dict(tensors)
        loop.best.load_state_dict(best)
        say(f"Resuming at epoch {round(loop.epoch, 1):g}.")
    _announce(card, plan, trainer)

    complete = loop.run(_allowed_seconds(plan, len(validation), time.monotonic() - started))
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


def _continued(kind: Any, start: Path, asked: Mapping[str, Any], names: Sequence[str]) -> Network:
    """A network for `names` with the weights in `start`."""
    card = Card.from_metadata(read_metadata(start), start)
    earlier = load_network(kind, card, start)
    # Training shows it pictures at the plan's size, so it must not scale them again.
    settings = {key: value for key, value in earlier.settings.items() if key != OWN_SIZE}
    network = kind(len(names), False, **{**settings, **asked})
    try:
        kept = transfer(earlier, card.names, network, names)
    except ValueError as error:
        raise InputError(f"{start}: --backbone and --set cannot change its layers ({error})") from error
    say(f"Starting from {start}, which knows {len(kept)} of the {counted(len(names), 'class', 'classes')}.")
    return network


def _resumed_plan(kind: type[Network], state: RunState, card: Card, request: Request, folder: Path) -> Plan:
    """The stored plan. Only its length may change."""
    plan, changed = state.plan, checked_settings(kind, request.settings)
    augmentation = request.augment and parse_augmentation(request.augment, card.names, plan.recipe.augment)
    for option, asked, stored in (
        ("model", request.model, card.model),
        ("size", request.size, plan.size),
        ("seed", request.seed, plan.seed),
        ("augment", augmentation, plan.augmentation),
        *((f"set {key} =", value, card.settings.get(key)) for key, value in changed.items()),
    ):
        if asked not in (None, stored):
            raise InputError(f"{folder}: this run has --{option} {stored}, which --resume cannot change")
    done = state.history[-1]["epoch"] if state.history else 0
    if (request.epochs or math.inf) < done or 60 * (request.minutes or math.inf) < state.seconds:
        raise InputError(
            f"{folder}: this run has trained for {done:g} epochs in {clock(state.seconds)} already; "
            "with --resume, --epochs and --minutes give the new total"
        )
    if request.epochs or request.minutes:
        return msgspec.structs.replace(plan, epochs=request.epochs, minutes=request.minutes)
    return plan


def _digest(train: Split) -> str:
    truth = train.annotations
    columns = (truth.offsets, truth.labels, truth.boxes.round(2))
    return hashlib.sha256(
        b"".join([repr(list(train.names)).encode(), *(c.tobytes() for c in columns)])
    ).hexdigest()


def _allowed_seconds(plan: Plan, validation_pictures: int, spent: float) -> float:
    """The part of `--minutes` that is left for training, once scoring, export and report are paid for."""
    if plan.minutes is None:
        return math.inf
    finishing = 3 + validation_pictures * (0.01 + 0.03 * (plan.size / 640) ** 2)
    return max(60 * plan.minutes - spent - finishing, 15 * plan.minutes)


def _announce(card: Card, plan: Plan, trainer: Trainer) -> None:
    length = counted(plan.epochs, "epoch") if plan.epochs else f"{plan.minutes:g} min"
    length += f" or at most {plan.minutes:g} min" if plan.epochs and plan.minutes else ""
    precision = str(trainer.precision).removeprefix("torch.")
    where = f"{trainer.team.size} {trainer.device.type} processes" if trainer.team else trainer.device
    say(f"Training {card.model} at {plan.size} px for {length}, on {where} in {precision}.")
    if not plan.augmentation.flip and (sensitive := mirror_sensitive(card.names)):
        say(f"Pictures are not mirrored, as that may change a class like {sensitive[0]!r}; see --augment.")
