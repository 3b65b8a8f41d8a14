"""What a run begins with: its network, plan and pictures, made afresh or taken from a checkpoint."""

import hashlib
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import torch
from torch import Tensor

from boxwright.core.card import Card
from boxwright.core.errors import InputError
from boxwright.core.messages import clock, counted, say
from boxwright.core.request import Request
from boxwright.datasets.dataset import Dataset, Split
from boxwright.datasets.training_splits import training_splits
from boxwright.exporting.rehearsal import rehearse
from boxwright.nn.backbone import Backbone
from boxwright.nn.network import Network, Recipe
from boxwright.nn.settings import checked_settings
from boxwright.nn.storage import load_network
from boxwright.nn.transfer import transfer
from boxwright.runtime.model_files import CHECKPOINT_FILE, read_card
from boxwright.runtime.network_detector import OWN_SIZE
from boxwright.training.augmentation import confused_by_stretching, parse_augmentation
from boxwright.training.checkpoint import RunState, read_checkpoint
from boxwright.training.plan import Plan, make_plan, object_sizes
from boxwright.training.tiles import choose_tile, training_tiles


class Beginning(NamedTuple):
    network: Network
    card: Card
    state: RunState
    train: Split  # the tiles, if the card has a tile size
    validation: Split  # always whole pictures
    tensors: dict[str, Tensor] | None = None  # the trainer's, when resuming


def begin_afresh(
    name: str,
    kind: Any,  # a subclass of Network, whose constructor has settings of its own
    settings: Mapping[str, Any],
    start: Path | None,
    dataset: Dataset,
    request: Request,
    processes: int,
    scratch: Path,
) -> Beginning:
    """A new run of the catalog's `name`, from the model file `start` if there is one."""
    seed = request.seed or 0
    train, validation = training_splits(dataset, seed)
    torch.manual_seed(seed)
    asked = checked_settings(kind, request.settings)
    if reserved := asked.keys() & {"torchvision", OWN_SIZE}:
        raise InputError(f"the setting {reserved.pop()} is only for `boxwright import` to give")
    if start is None:
        network = kind(len(dataset.names), True, **{**settings, **asked})
        if "backbone" in asked:
            backbones = [part for part in network.modules() if isinstance(part, Backbone)]
            rehearse(backbones[-1], asked["backbone"])
    else:
        network = _continued(kind, start, asked, dataset.names)
    recipe = _sparing_shapes(network.recipe, train, request.augment)
    augmentation = parse_augmentation(request.augment, dataset.names, recipe.augment)
    # A team uses several batches a step, and a small set still needs its steps.
    recipe = msgspec.structs.replace(recipe, fewest_steps=recipe.fewest_steps * processes)

    digest, tile = _digest(train), request.tile
    if tile and network.classifies:
        raise InputError(f"{name} classifies whole pictures, so --tile does not apply")
    if tile is None and request.size is None:
        tile = choose_tile(train)
    train = training_tiles(train, tile, scratch, seed) if tile else train
    plan = make_plan(train, request, augmentation, recipe)
    if start is None:
        network.prepare(torch.tensor(object_sizes(train, plan.size), dtype=torch.float32))
    card = Card(
        model=name,
        settings=network.settings,
        names=list(dataset.names),
        class_ids=list(dataset.class_ids),
        size=plan.size,
        tile=tile or None,
        nms_iou=network.nms_iou,
    )
    return Beginning(network, card, RunState(plan, digest), train, validation)


def begin_from_checkpoint(
    kind: type[Network], folder: Path, dataset: Dataset, request: Request, scratch: Path
) -> Beginning:
    card, state, tensors = read_checkpoint(folder / CHECKPOINT_FILE)
    if (plan := _resumed_plan(kind, state, card, request, folder)) != state.plan:
        state.plan, state.allowed_seconds = plan, None
    train, validation = training_splits(dataset, state.plan.seed)
    if _digest(train) != state.data:
        raise InputError(f"{folder}: this run was trained on other labels than {dataset.root} has now")
    train = training_tiles(train, card.tile, scratch, state.plan.seed) if card.tile else train
    return Beginning(
        load_network(kind, card, folder / CHECKPOINT_FILE), card, state, train, validation, tensors
    )


def _sparing_shapes(recipe: Recipe, train: Split, asked: str | None) -> Recipe:
    """`recipe`, without stretching if that would make two classes alike. What the user `asked` for holds."""
    without = f"{recipe.augment},stretch=0"
    usual, spared = (
        parse_augmentation(asked, train.names, each).stretch for each in (recipe.augment, without)
    )
    if usual == spared or not (pair := confused_by_stretching(train, usual)):
        return recipe
    say(f"Pictures are not stretched, as {pair[0]!r} and {pair[1]!r} differ in proportions; see --augment.")
    return msgspec.structs.replace(recipe, augment=without)


def _continued(kind: Any, start: Path, asked: Mapping[str, Any], names: Sequence[str]) -> Network:
    """A network for `names` with the weights in `start`."""
    card = read_card(start)
    earlier = load_network(kind, card, start)
    # Training shows it pictures at the plan's size, so it must not scale them again.
    settings = {key: value for key, value in earlier.settings.items() if key != OWN_SIZE}
    for fixed in ("backbone", "anchors"):
        if asked.get(fixed) not in (None, settings.get(fixed)):
            raise InputError(
                f"{start}: its weights were learnt with the {fixed} {settings[fixed]}, which must stay"
            )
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
        ("tile", request.tile, card.tile or 0),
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
