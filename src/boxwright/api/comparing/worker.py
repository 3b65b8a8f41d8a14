"""The process that trains one model, or scores and times one. Its job is the first line of stdin."""

import gc
import os
import sys
import tempfile
import traceback
from dataclasses import replace
from pathlib import Path
from typing import Any

from boxwright.api.comparing.pictures import evenly_spaced, from_plain
from boxwright.api.comparing.process import FAILED
from boxwright.api.comparing.records import TRAINED_FILE, Scored, Trained, scored_file, write_record
from boxwright.api.evaluate import evaluate
from boxwright.api.load import load
from boxwright.api.train import run_training
from boxwright.catalog import CATALOG, find_entry
from boxwright.core.errors import FailureError, InputError
from boxwright.core.messages import clock, say
from boxwright.core.request import Request
from boxwright.datasets.dataset import Dataset
from boxwright.report.comparison import Row, boxes_shown
from boxwright.runtime.children import take_orders
from boxwright.runtime.model_files import CHECKPOINT_FILE
from boxwright.runtime.sources import file_digest
from boxwright.runtime.timing import latency

TIMED_PICTURES = 12
MOST_COMPILING = 0.1  # of the budget


def train(dataset: Dataset, folder: Path, options: dict[str, Any]) -> None:
    """Train into `folder`, or go on from its checkpoint. Imports, downloads and compiling are not timed."""
    request, earlier = Request(**options, overwrite=True), 0.0
    entry = find_entry(options["model"])
    kind = entry.implementation("training")
    if not entry.is_network:
        request = replace(request, device=None)
    else:
        import boxwright.training.run  # noqa: F401  (before the clock starts)
        from boxwright.training.checkpoint import read_checkpoint

        if (folder / CHECKPOINT_FILE).is_file():
            earlier = read_checkpoint(folder / CHECKPOINT_FILE)[1].seconds
            request = Request(device=request.device, resume=True)
        else:
            kind(len(dataset.names), True, **entry.settings)  # fetches the pretrained weights

    seconds, compiling = _timed_training(dataset, request, folder)
    budget = request.minutes or request.most_minutes
    if budget and MOST_COMPILING * 60 * budget < compiling:
        say(f"Compiling kernels for their first use took {clock(compiling)} of the budget; starting again.")
        seconds, compiling = _timed_training(dataset, request, folder)
    write_record(folder / TRAINED_FILE, Trained(earlier + seconds - compiling))


def _timed_training(dataset: Dataset, request: Request, folder: Path) -> tuple[float, float]:
    """The seconds that it took, and those of them in which Numba compiled."""
    from numba.core.event import install_timer

    compiling: list[float] = []
    with install_timer("numba:compile", compiling.append), tempfile.TemporaryDirectory() as cache:
        os.environ["BOXWRIGHT_CACHE"] = cache  # else one model would pay for the proposals of the next
        result, _ = run_training(dataset, request, folder)
    return result["seconds"], sum(compiling)


def score(dataset: Dataset, folder: Path, options: dict[str, Any]) -> None:
    file, (split,) = Path(options["file"]), dataset
    digest, detector = file_digest(file), load(file)
    evaluation = evaluate(dataset, model=detector, split=split)
    entry = CATALOG.get(detector.card.model)
    row = Row(
        model=options["name"],
        year=entry.year if entry else None,
        AP=evaluation.scores["AP"] or 0.0,
        AP_interval=evaluation.interval,
        AP50=evaluation.scores["AP50"] or 0.0,
        training_seconds=options["training_seconds"],
        latency_seconds=latency(detector, evenly_spaced(map(str, evaluation.pictures), TIMED_PICTURES)),
        file_bytes=file.stat().st_size,
        file=file.name if file.parent == folder.absolute() else str(file),
        notes=evaluation.notes,
        unreadable=evaluation.unreadable,
        shown=[boxes_shown(evaluation, path) for path in options["shown"]],
    )
    write_record(folder / scored_file(split), Scored(row, options["digest"], digest))


def main() -> None:
    gc.set_threshold(200_000)  # as on the command line
    job = take_orders()
    try:
        {"train": train, "score": score}[job["do"]](
            from_plain(job["data"]), Path(job["folder"]), job["options"]
        )
    except Exception as error:
        reason = str(error)
        if not isinstance(error, InputError | FailureError):
            traceback.print_tb(error.__traceback__)
            reason = f"{type(error).__name__}: {reason}"
        print("error:", *reason.split(), file=sys.stderr)
        os._exit(FAILED)  # at once, so that this stays the last line


if __name__ == "__main__":
    main()
    gc.freeze()  # spares the search for garbage at exit
