"""`compare`: several models on the same pictures and budget, in one table and one report."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from boxwright.api.comparing import pictures, records
from boxwright.api.comparing.contestants import Contestant, find_contestants
from boxwright.api.comparing.process import run_job
from boxwright.api.train import require_readable_labels
from boxwright.core.errors import FailureError, InputError
from boxwright.core.files import PathLike, write_atomically
from boxwright.core.messages import say
from boxwright.core.request import Request
from boxwright.datasets.dataset import Dataset, Split
from boxwright.datasets.open import open_dataset
from boxwright.datasets.summary import summarise
from boxwright.report.comparison import Comparison, Row
from boxwright.report.comparison_page import write_comparison_report
from boxwright.report.tradeoff import small_png
from boxwright.runtime.model_files import find_model_file
from boxwright.runtime.run_folder import REPORT_FILE, claimed, numbered_folder, require_outside

TABLE_FILE, RESULTS_FILE, PLOT_FILE = "table.md", "results.json", "plot.png"
SHOWN_PICTURES = 4


def compare(
    data: PathLike | Dataset,
    *,
    models: PathLike | Iterable[PathLike],
    minutes: float | None = None,
    most_minutes: float | None = None,
    split: str | None = None,
    seed: int = 0,
    device: str | None = None,
    out: PathLike | None = None,
    overwrite: bool = False,
    skip_broken: bool = False,
    format: str | None = None,
    images: PathLike | None = None,
) -> Comparison:
    """Train catalog rows alike, score them and any trained models on one split, and write the results.

    The options are `boxwright compare`'s. Calling it again with the same `out` does only what is missing.
    A model that fails is named on stderr and in the result's `failures`.
    """
    if minutes is not None and most_minutes is not None:
        raise InputError("give --minutes or --most-minutes, not both")
    Request(minutes=minutes, most_minutes=most_minutes, seed=seed)  # checks them
    contestants = find_contestants(models)
    dataset = open_dataset(data, format=format, images=images)
    if not skip_broken:
        require_readable_labels(dataset)
    folder = (
        numbered_folder("comparison", dataset.root, latest=True) if out is None else Path(out).expanduser()
    )
    require_outside(folder, dataset.root)
    if overwrite:
        _require_none_within(contestants, folder / records.MODELS_FOLDER)
    say(summarise(dataset))
    trains = any(each.trained is None for each in contestants)
    training, scoring = pictures.choose_pictures(dataset, split, seed, trains)
    setup = records.Setup(
        minutes=minutes,
        most_minutes=most_minutes,
        seed=int(seed),
        device=None if device in (None, "auto") else device,
        data=pictures.data_digest(training),
    )
    race = _Race(folder, setup, training, scoring, pictures.data_digest(scoring))

    failures = {}
    with claimed(folder):
        records.settle_setup(folder, setup, overwrite)
        try:
            for number, contestant in enumerate(contestants, 1):
                say(f"{contestant.name} ({number} of {len(contestants)})")
                try:
                    race.run(contestant)
                except (FailureError, InputError) as error:
                    failures[contestant.name] = str(error)
                    say(f"  {contestant.name} failed: {error}")
        except KeyboardInterrupt:
            say(f"Stopped. Repeat the command to go on with {folder}.")
            raise
        finally:
            comparison = race.publish(failures)
    return comparison


def _require_none_within(contestants: list[Contestant], folder: Path) -> None:
    for each in contestants:
        if each.trained and Path(each.trained).resolve().is_relative_to(folder.resolve()):
            raise InputError(f"{each.trained}: --overwrite would delete this model; choose another --out")


@dataclass
class _Race:
    folder: Path
    setup: records.Setup
    training: Dataset
    scoring: Dataset
    digest: str  # of the scored split

    @property
    def split(self) -> Split:
        return next(iter(self.scoring.values()))

    @property
    def shown(self) -> list[int]:
        """The pictures that the report sets side by side. No model's answers have a say in them."""
        truth = self.split.annotations
        return pictures.evenly_spaced(
            np.unique(truth.picture_of_box[~truth.ignored]).tolist(), SHOWN_PICTURES
        )

    def run(self, contestant: Contestant) -> None:
        """Do what is missing. Timing gets a process of its own, free of what training leaves behind."""
        own, seconds = self.folder / records.MODELS_FOLDER / contestant.folder_name, None
        if contestant.trained is None:
            if not records.read_record(own / records.TRAINED_FILE, records.Trained):
                options = msgspec.structs.asdict(self.setup) | {"model": contestant.name}
                del options["data"]
                self._work("train", self.training, own, options)
            trained = records.read_record(own / records.TRAINED_FILE, records.Trained)
            seconds = trained.seconds if trained else None
        if (row := records.current_row(own, self.split.name, self.digest)) is None:
            options = {
                "name": contestant.name,
                "file": str(find_model_file(Path(contestant.trained or own)).absolute()),
                "training_seconds": seconds,
                "shown": [self.split.paths[index] for index in self.shown],
                "digest": self.digest,
            }
            self._work("score", self.scoring, own, options)
        if row := row or records.current_row(own, self.split.name, self.digest):
            say(f"  {self.split.name} AP {row.AP:.3f}, AP50 {row.AP50:.3f}")

    def _work(self, task: str, dataset: Dataset, own: Path, options: dict[str, Any]) -> None:
        job = {"do": task, "data": pictures.to_plain(dataset), "folder": str(own), "options": options}
        run_job(job, known_lines=summarise(dataset).splitlines())

    def publish(self, failures: dict[str, str]) -> Comparison:
        """Write the results of every model in the folder that is scored on these pictures."""
        folders = sorted((self.folder / records.MODELS_FOLDER).glob("*/"))
        found = (records.current_row(own, self.split.name, self.digest) for own in folders)
        comparison = Comparison(
            data=self.scoring.root.name,
            split=self.split.name,
            images=len(self.split),
            minutes=self.setup.minutes,
            most_minutes=self.setup.most_minutes,
            seed=self.setup.seed,
            folder=str(self.folder),
            models=_named_apart(sorted(filter(None, found), key=lambda row: -row.AP)),
            failures=failures,
        )
        write_atomically(self.folder / TABLE_FILE, comparison.to_markdown().encode())
        write_atomically(
            self.folder / RESULTS_FILE, msgspec.json.format(msgspec.json.encode(comparison.to_dict()))
        )
        write_atomically(self.folder / PLOT_FILE, small_png(comparison.models))
        write_comparison_report(self.folder / REPORT_FILE, comparison, self.split, self.shown)
        return comparison


def _named_apart(rows: list[Row]) -> list[Row]:
    """Trained models of one name are told apart by their paths."""
    counts = Counter(row.model for row in rows)
    return [msgspec.structs.replace(row, model=row.file) if counts[row.model] > 1 else row for row in rows]
