"""`train`: a labelled folder in, a run folder out."""

import time
from pathlib import Path
from typing import Any

import msgspec

from boxwright.api.evaluate import report_on
from boxwright.api.load import load
from boxwright.catalog import find_entry
from boxwright.core.card import Card
from boxwright.core.files import PathLike, write_atomically
from boxwright.core.messages import say
from boxwright.core.request import Request
from boxwright.datasets.dataset import Dataset
from boxwright.datasets.open import open_dataset
from boxwright.datasets.summary import summarise
from boxwright.runtime.detector import Detector
from boxwright.runtime.model_files import CHECKPOINT_FILE, read_metadata
from boxwright.runtime.run_folder import METRICS_FILE, REPORT_FILE, choose_folder, claimed

DEFAULT_MODEL = "sprint"


def train(
    data: PathLike | Dataset,
    *,
    model: str | None = None,
    out: PathLike | None = None,
    epochs: int | None = None,
    minutes: float | None = None,
    size: int | None = None,
    seed: int | None = None,
    device: str | None = None,
    augment: str | None = None,
    resume: bool = False,
    overwrite: bool = False,
    format: str | None = None,
    images: PathLike | None = None,
) -> Detector:
    """Train a detector, write its run folder, and return it. The options are `boxwright train`'s.

    After Ctrl-C the run folder is written with the best model so far, and `KeyboardInterrupt` is raised.
    """
    request = Request(
        model=model,
        epochs=epochs,
        minutes=minutes,
        size=size,
        seed=seed,
        augment=augment,
        device=device,
        resume=resume,
    )
    return load(run_training(data, request, out, overwrite, format, images)["run"])


def run_training(
    data: PathLike | Dataset,
    request: Request,
    out: PathLike | None,
    overwrite: bool = False,
    format: str | None = None,
    images: PathLike | None = None,
) -> dict[str, Any]:
    """Do the work of `train`, and return what `metrics.json` holds with the folder's name under 'run'."""
    started = time.monotonic()
    entry = find_entry(request.model or DEFAULT_MODEL)
    dataset = open_dataset(data, format=format, images=images)
    folder = choose_folder(out, dataset.root, request.resume, overwrite)
    if request.resume:
        entry = find_entry(Card.from_metadata(read_metadata(folder / CHECKPOINT_FILE), folder).model)
    say(summarise(dataset))

    with claimed(folder):
        kind = entry.implementation("training")
        if entry.is_network:
            from boxwright.training.run import train_network

            outcome = train_network(entry.name, kind, entry.settings, dataset, request, folder, started)
        else:
            from boxwright.classical.run import train_classical

            outcome = train_classical(entry.name, kind, dataset, request, folder, started)
        detector = load(folder)
        evaluation = report_on(outcome.validation, detector, folder / REPORT_FILE, outcome.history)
        metrics = evaluation.to_dict() | {
            "split": "val",
            "model": entry.name,
            "threshold": detector.card.threshold,
            "complete": outcome.complete,
            "seconds": time.monotonic() - started,
            **outcome.details,
            "history": outcome.history,
        }
        write_atomically(folder / METRICS_FILE, msgspec.json.format(msgspec.json.encode(metrics)) + b"\n")
    if not outcome.complete:
        say(f"{folder} holds a usable model. Repeat the command with --resume to go on training it.")
        raise KeyboardInterrupt
    return {"run": str(Path(folder)), "splits": list(dataset)} | metrics
