"""The result of `compare`, and its table."""

import re
from typing import Any

import msgspec
import numpy as np

from boxwright.core.messages import as_unicode, clock, counted, printable
from boxwright.metrics.evaluation import Evaluation
from boxwright.report.gallery import MOST_BOXES
from boxwright.report.text import text_table
from boxwright.report.wording import shorten

COLUMNS = ("model", "year", "AP", "95% interval", "AP50", "training", "latency", "file")
NO_VALUE = "–"


class Shown(msgspec.Struct):
    """A model's answer on one picture, at its own threshold."""

    correct: list[list[float]]
    false: list[list[float]]
    missed: list[list[float]]
    counts: tuple[int, int, int]  # of those three, of which only the first boxes are kept


class Row(msgspec.Struct, kw_only=True):
    model: str
    year: int | None
    AP: float
    AP_interval: tuple[float, float] | None
    AP50: float
    training_seconds: float | None  # None for a model that was trained elsewhere
    latency_seconds: float  # from a picture's file to its boxes
    file_bytes: int
    file: str
    notes: list[str] = []
    unreadable: list[str] = []
    shown: list[Shown | None] = []

    def cells(self) -> list[str]:
        """The text under each of `COLUMNS`."""
        milliseconds, kilobytes = 1000 * self.latency_seconds, self.file_bytes / 1000
        return [
            printable(shorten(self.model, 48)),
            str(self.year or NO_VALUE),
            f"{self.AP:.3f}",
            "{:.3f} to {:.3f}".format(*self.AP_interval) if self.AP_interval else NO_VALUE,
            f"{self.AP50:.3f}",
            NO_VALUE if self.training_seconds is None else clock(self.training_seconds),
            f"{milliseconds:,.{int(milliseconds < 100)}f} ms",
            f"{kilobytes:.0f} kB" if kilobytes < 999.5 else f"{kilobytes / 1000:,.1f} MB",
        ]


class Comparison(msgspec.Struct, kw_only=True):
    """`models` are the ones that finished, best first; `failures` has the cause for each of the others."""

    data: str
    split: str
    images: int
    minutes: float | None
    most_minutes: float | None
    seed: int
    folder: str
    models: list[Row]
    failures: dict[str, str]

    def describe(self) -> str:
        """What was scored, and how the models were trained."""
        scored = f"{self.data}, {self.split} split, {counted(self.images, 'picture')}"
        if all(row.training_seconds is None for row in self.models):
            return scored
        budget = f"with a budget of {self.minutes:g} min" if self.minutes else "by its own defaults"
        limit = f", cut at {self.most_minutes:g} min" if self.most_minutes else ""
        return f"{scored}; each trained {budget}{limit}, seed {self.seed}"

    def _failure_lines(self) -> list[str]:
        return [printable(f"{name} failed: {cause}") for name, cause in self.failures.items()]

    def __repr__(self) -> str:
        table = text_table([list(COLUMNS), *(row.cells() for row in self.models)])
        return "\n".join([printable(self.describe()), "", table, *self._failure_lines()])

    def to_markdown(self) -> str:
        rows = [COLUMNS, ["---", *["---:"] * (len(COLUMNS) - 1)], *(row.cells() for row in self.models)]
        table = "\n".join(f"| {' | '.join(map(_plain_markdown, row))} |" for row in rows)
        before, *after = map(_plain_markdown, [printable(self.describe()) + ".", *self._failure_lines()])
        return "\n\n".join([before, table, *after]) + "\n"

    def to_dict(self) -> dict[str, Any]:
        """What `compare --json` prints."""
        result = _all_unicode(msgspec.to_builtins(self))
        for row in result["models"]:
            del row["shown"]
        return result


def boxes_shown(evaluation: Evaluation, path: str) -> Shown | None:
    """The hits, false alarms and misses in one picture; None if it could not be read."""
    if path not in evaluation.pictures:
        return None
    picture = list(evaluation.pictures).index(path)
    mistakes, found, truth = evaluation.mistakes, evaluation.found, evaluation.truth
    correct, false, missed = (
        source.boxes[rows[source.picture_of_box[rows] == picture]]
        for source, rows in ((found, mistakes.hits), (found, mistakes.false_alarms), (truth, mistakes.missed))
    )
    kept = [np.round(boxes[:MOST_BOXES], 1).tolist() for boxes in (correct, false, missed)]
    return Shown(kept[0], kept[1], kept[2], (len(correct), len(false), len(missed)))


def _plain_markdown(text: str) -> str:
    return re.sub(r"([\\`*_|<>\[\]&~$#])", r"\\\1", text)


def _all_unicode(value: Any) -> Any:
    if isinstance(value, dict):
        return {_all_unicode(key): _all_unicode(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_all_unicode, value))
    return as_unicode(value) if isinstance(value, str) else value
