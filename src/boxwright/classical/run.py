"""One run of a classical detector: a model for each class, a threshold from validation, and the files."""

import itertools
import math
import time
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from boxwright.classical.examples import Examples, NothingToLearn
from boxwright.classical.recipe import Recipe
from boxwright.classical.sliding import NMS_IOU, Model, SlidingDetector
from boxwright.classical.storage import save_classical
from boxwright.core.card import Card
from boxwright.core.errors import InputError, require_extra
from boxwright.core.messages import clock, counted, say
from boxwright.core.request import Request
from boxwright.datasets.dataset import Dataset
from boxwright.datasets.mirroring import mirror_sensitive
from boxwright.datasets.training_splits import Outcome, training_splits
from boxwright.media.pictures import Picture
from boxwright.runtime.batch import read_ahead
from boxwright.runtime.model_files import WEIGHTS_FILE
from boxwright.runtime.run_folder import clear_results
from boxwright.runtime.scoring import scored_card

TRAINING_SHARE = 0.75  # of --minutes; the rest is for scoring and the report
_MIRRORING = {"flip": True, "flip=0": False, "none": False, "off": False}


def train_classical(
    name: str,
    kind: type[SlidingDetector],
    dataset: Dataset,
    request: Request,
    folder: Path,
    started: float,
) -> Outcome:
    """Train the catalog's `name`. `started` is when the user's clock started, by `time.monotonic`."""
    mirror = _check_options(name, request, mirror=not mirror_sensitive(dataset.names))
    if name in ("hog", "dpm"):
        require_extra("classical", f"training {name}")
    recipe: Recipe = import_module(f"{kind.__module__.rpartition('.')[0]}.training").RECIPE
    train, validation = training_splits(dataset, request.seed or 0)
    labels = np.unique(train.annotations.labels[~train.annotations.ignored]).tolist()
    deadline = started + TRAINING_SHARE * 60 * (request.minutes or request.most_minutes or math.inf)
    say(f"Training {name} for {counted(len(labels), 'class', 'classes')}.")

    models: list[Model] = []
    searches, rounds, unreadable, failures = [], {}, set(), []
    for done, label in enumerate(labels):
        random = np.random.default_rng([request.seed or 0, label])
        examples, class_name = (
            Examples(train, label, recipe, random, mirror, request.size),
            dataset.names[label],
        )
        seconds = (deadline - time.monotonic()) / (len(labels) - done)
        try:
            learnt, rounds[class_name] = _train_class(examples, request.epochs or recipe.rounds, seconds)
            models += learnt
            searches.append(examples.search)
        except NothingToLearn as error:
            failures.append(f"{class_name!r} cannot be learnt: {error}")
        unreadable |= examples.unreadable
        examples.read.cache_clear()  # it refers back to its owner, so it would outlive the class
    for message in sorted(unreadable):
        say(f"Left out {message}")
    if not models:
        raise InputError(f"{dataset.root}: {failures[0]}")
    for message in failures:
        say(f"{message}.")

    size = max(model.window.most_side for model in models)
    card = Card(
        model=name, names=list(dataset.names), class_ids=list(dataset.class_ids), size=size, nms_iou=NMS_IOU
    )
    detector = kind(card, max(searches, key=lambda search: search.zoom), models)
    detector.card = scored_card(
        detector, validation, map(_named_if_lost, read_ahead(detector, validation.paths))
    )
    save_classical(detector, folder / WEIGHTS_FILE)
    clear_results(folder, keep=WEIGHTS_FILE)
    return Outcome(validation, [], {"device": "cpu", "rounds": rounds})


def _named_if_lost(picture: Picture | InputError) -> Picture | InputError:
    if isinstance(picture, InputError):
        say(f"Left out {picture}")
    return picture


def _check_options(name: str, request: Request, mirror: bool) -> bool:
    """Refuse what does not apply. Returns whether to mirror."""
    if request.settings or request.tile:
        raise InputError(f"--backbone, --set and --tile are for networks, and {name} is none")
    if request.resume:
        raise InputError(f"{name} keeps no checkpoint to --resume from; train it again with --overwrite")
    if (request.device or "cpu").lower() not in ("cpu", "auto"):
        raise InputError(f"{name} trains on the CPU, not on --device {request.device}")
    if name == "template" and (request.epochs or 1) > 1:
        raise InputError("templates are made in one pass, so --epochs does not apply")
    augment = "".join((request.augment or "default").lower().split())
    if augment != "default" and (augment not in _MIRRORING or (name, augment) == ("template", "flip")):
        choices = "none" if name == "template" else "flip or none"
        raise InputError(f"--augment {request.augment}: {name} takes only {choices}")
    return _MIRRORING.get(augment, mirror)


def _train_class(
    examples: Examples, most_rounds: int, seconds: float
) -> tuple[list[Model], list[dict[str, Any]]]:
    """Go on until the rounds are done, or another one like the last would not fit into `seconds`."""
    name, started, history, before = examples.split.names[examples.label], time.monotonic(), [], 0.0
    latest: list[Model] = []
    for number, (models, figures) in enumerate(
        itertools.islice(examples.recipe.learn(examples), most_rounds), 1
    ):
        latest, spent = list(models), time.monotonic() - started
        history.append({"seconds": spent, **figures})
        shown = ", ".join(f"{key.replace('_', ' ')} {round(value, 3):,}" for key, value in figures.items())
        say(f"{name}, round {number}: {shown} ({clock(spent)})")
        if 2 * spent - before > seconds:
            break
        before = spent
    return latest, history
