"""`train`: a labelled folder in, a run folder out."""

import time
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import msgspec

from boxwright.api.evaluate import report_on
from boxwright.api.load import entry_and_card, load, means_a_row, model_name
from boxwright.api.teams import join_team, leaders_result
from boxwright.catalog import Entry, find_entry
from boxwright.core.errors import InputError
from boxwright.core.files import PathLike, write_atomically
from boxwright.core.messages import counted, say
from boxwright.core.request import Request, gather_settings
from boxwright.datasets.class_folders import open_boxes, open_class_folders, summarise_classes
from boxwright.datasets.dataset import Dataset, Split
from boxwright.datasets.summary import describe, summarise
from boxwright.runtime.detector import Detector
from boxwright.runtime.model_files import CHECKPOINT_FILE, WEIGHTS_FILE, find_model_file
from boxwright.runtime.run_folder import METRICS_FILE, REPORT_FILE, choose_folder, claimed
from boxwright.runtime.team import one_voice

DEFAULT_MODEL = "sprint"


def train(
    data: PathLike | Dataset,
    *,
    model: PathLike | None = None,
    backbone: str | None = None,
    settings: Mapping[str, Any] | None = None,
    out: PathLike | None = None,
    epochs: int | None = None,
    minutes: float | None = None,
    size: int | None = None,
    tile: int | None = None,
    seed: int | None = None,
    device: str | None = None,
    augment: str | None = None,
    resume: bool = False,
    overwrite: bool = False,
    skip_broken: bool = False,
    format: str | None = None,
    images: PathLike | None = None,
) -> Detector:
    """Train a detector, write its run folder, and return it. The options are `boxwright train`'s.

    After Ctrl-C the run folder is written with the best model so far, and `KeyboardInterrupt` is raised.
    """
    result, _ = run_training(data, request_from(locals()), out, format, images)
    return load(result["run"])


def request_from(options: Mapping[str, Any]) -> Request:
    """From the `locals()` of `train`, or of the command, whose options have the same names."""
    given = {field.name: options[field.name] for field in fields(Request) if field.name in options}
    given["model"] = None if given["model"] is None else model_name(given["model"])
    given["settings"] = gather_settings(options["backbone"], given["settings"])
    return Request(**given)


@one_voice()
def run_training(
    data: PathLike | Dataset,
    request: Request,
    out: PathLike | None,
    format: str | None = None,
    images: PathLike | None = None,
) -> tuple[dict[str, Any], Split]:
    """Do the work of `train`, and return `metrics.json` (with the folder under 'run') and its split."""
    started = time.monotonic()
    entry, start = _entry_and_start(request.model or DEFAULT_MODEL)
    request = replace(request, model=entry.name) if start else request
    team = join_team(request.device)

    def folder_beside(data_root: Path) -> Path:
        return team.decide(lambda: choose_folder(out, data_root, request.resume, request.overwrite))

    if request.resume:  # the run is found first, since its model decides how a folder is read
        if not (isinstance(data, Dataset) or Path(data).expanduser().is_dir()):
            data = open_boxes(data, format, images)  # only the label file knows where its pictures are
        folder = folder_beside(data.root if isinstance(data, Dataset) else Path(data).expanduser())
        entry, _ = entry_and_card(folder / CHECKPOINT_FILE)
        dataset = _open_for(entry, data, format, images)
    else:
        dataset = _open_for(entry, data, format, images)
        folder = folder_beside(dataset.root)
    if not request.skip_broken and entry.labels == "boxes":
        require_readable_labels(dataset)
    say(summarise_classes(dataset) if entry.labels == "classes" else summarise(dataset))

    if team.size > 1 and not entry.is_network:
        raise InputError(f"{entry.name} is no network, and trains in one process: run it without torchrun")
    with claimed(folder) if team.leads else nullcontext():
        kind = entry.implementation("training")
        if entry.is_network:
            from boxwright.training.run import train_network

            outcome = train_network(
                entry.name, kind, entry.settings, dataset, request, folder, started, start, team
            )
            if not team.leads:
                return leaders_result(team), outcome.validation
        else:
            from boxwright.classical.run import train_classical

            outcome = train_classical(entry.name, kind, dataset, request, folder, started)
        detector = load(folder)
        evaluation = report_on(outcome.validation, detector, folder / REPORT_FILE, outcome.history)
        metrics = evaluation.to_dict() | {
            "split": outcome.validation.name,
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
    return leaders_result(team, {"run": str(folder), "splits": list(dataset)} | metrics), outcome.validation


def _open_for(entry: Entry, data: PathLike | Dataset, format: str | None, images: PathLike | None) -> Dataset:
    """The kind of labels that `entry` learns from."""
    if entry.labels == "classes":
        return open_class_folders(data, entry.name, format, images)
    if not (entry.is_network or format or images or isinstance(data, Dataset)):
        from boxwright.classical.crops import open_crops

        data = open_crops(data) or data
    return open_boxes(data, format, images)


def _entry_and_start(model: str) -> tuple[Entry, Path | None]:
    """The row that `--model` names or, if it is an earlier model, that one's row and its file."""
    if means_a_row(model):
        return find_entry(model), None
    file = find_model_file(Path(model).expanduser(), (WEIGHTS_FILE, CHECKPOINT_FILE))
    if file.suffix.lower() == ".safetensors":
        entry, _ = entry_and_card(file)
        if entry.is_network:
            return entry, file
    raise InputError(f"{file}: training goes on only from a network's run folder or .safetensors file")


def require_readable_labels(dataset: Dataset) -> None:
    """An object whose label is lost would be learnt as background, so that is the user's decision."""
    if broken := [finding for finding in dataset.errors if finding.kind in ("bad-file", "bad-row")]:
        others = f" (and {counted(len(broken) - 1, 'more such error')})" if len(broken) > 1 else ""
        first = describe(broken[0], dataset.root).removesuffix("; left out")
        raise InputError(f"{first}{others}; mend it, or add --skip-broken to train on the rest")
