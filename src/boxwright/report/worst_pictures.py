"""Choosing the pictures that show a detector's mistakes best, and marking the mistakes on them."""

import numpy as np

from boxwright.datasets.dataset import Split
from boxwright.metrics.evaluation import Evaluation
from boxwright.metrics.mistakes import KINDS, MISSED, WRONG_CLASS
from boxwright.report.advice import KIND_TITLES
from boxwright.report.gallery import MOST_BOXES, MOST_FIGURES, Figure, Mark, make_figure
from boxwright.report.wording import shorten

_LONGEST_LABEL = 24


def worst_pictures(evaluation: Evaluation, split: Split) -> list[Figure]:
    return [_figure(evaluation, split, picture) for picture in _choose(evaluation)]


def _choose(evaluation: Evaluation) -> list[int]:
    """Most mistakes first. Rare kinds and classes get their worst pictures in, so that filters find them."""
    mistakes, found, truth = evaluation.mistakes, evaluation.found, evaluation.truth
    alarms = found.picture_of_box[mistakes.false_alarms]
    pictures = np.concatenate([alarms, truth.picture_of_box[mistakes.missed]])
    kinds = np.concatenate([mistakes.kinds, np.full(len(mistakes.missed), MISSED)])
    labels = np.concatenate([found.labels[mistakes.false_alarms], truth.labels[mistakes.missed]])

    def worst(among: np.ndarray, most: int) -> list[int]:
        values, counts = np.unique_counts(among)
        return values[np.argsort(-counts, kind="stable")[:most]].tolist()

    chosen = worst(pictures, 6) + alarms[mistakes.is_suspect][:6].tolist()
    for kind in range(len(KINDS)):
        chosen += worst(pictures[kinds == kind], 2)
    for label in worst(labels, 14):
        chosen += worst(pictures[labels == label], 1)
    chosen = list(dict.fromkeys(chosen + worst(pictures, MOST_FIGURES)))[:MOST_FIGURES]
    return worst(pictures[np.isin(pictures, chosen)], MOST_FIGURES)


def _figure(evaluation: Evaluation, split: Split, picture: int) -> Figure:
    mistakes, found, truth = evaluation.mistakes, evaluation.found, evaluation.truth
    alarms = np.flatnonzero(found.picture_of_box[mistakes.false_alarms] == picture)
    rows = truth.rows(picture)
    missed = mistakes.missed[(mistakes.missed >= rows.start) & (mistakes.missed < rows.stop)]
    hits = mistakes.hits[found.picture_of_box[mistakes.hits] == picture]

    def name(label: int) -> str:
        return shorten(evaluation.names[label], _LONGEST_LABEL)

    marks = []
    for alarm in alarms[: MOST_BOXES // 2]:
        row, target, kind = mistakes.false_alarms[alarm], mistakes.targets[alarm], mistakes.kinds[alarm]
        labels: tuple[int, ...] = (found.labels[row],)
        text = f"{name(found.labels[row])} {found.scores[row]:.2f}"
        if kind == WRONG_CLASS:
            labels, text = (*labels, truth.labels[target]), f"{text}, labelled {name(truth.labels[target])}"
        style = KINDS[kind] + (" suspect" if mistakes.is_suspect[alarm] else "")
        marks.append(Mark(found.boxes[row], style, labels, text))
        if KINDS[kind] == "localisation":
            marks.append(Mark(truth.boxes[target], "localisation target", labels))
    marks += [
        Mark(truth.boxes[row], "missed", (truth.labels[row],), name(truth.labels[row]))
        for row in missed[:MOST_BOXES]
    ]
    marks += [Mark(found.boxes[row], "correct", (found.labels[row],)) for row in hits[:MOST_BOXES]]

    counts = [*np.bincount(mistakes.kinds[alarms], minlength=MISSED), len(missed)]
    parts = [
        f"{count} {KIND_TITLES[kind].lower()}" for kind, count in zip(KINDS, counts, strict=True) if count
    ]
    return make_figure(split, picture, marks, ", ".join([*parts, f"{len(hits)} correct"]))
