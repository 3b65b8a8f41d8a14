"""The report on a model that gives each picture one class: how often it is right, and where it looked."""

from itertools import chain, zip_longest

import numpy as np

from boxwright.core.files import PathLike
from boxwright.datasets.dataset import Split
from boxwright.metrics.accuracy import NO_ANSWER, Classification
from boxwright.report.evaluation_page import MOST_CLASSES, History, confusion_table, training_charts
from boxwright.report.gallery import MOST_FIGURES, Figure, Mark, labels_shown, make_figure
from boxwright.report.page import write_page
from boxwright.report.wording import shorten


def write_accuracy_report(
    path: PathLike, result: Classification, split: Split, subject: str, history: History = ()
) -> None:
    present = [(name, row) for name, row in result.classes.items() if row["pictures"]]
    figures = [_figure(result, split, picture) for picture in _pictures_to_show(result)]
    write_page(
        path,
        "accuracy.html",
        result=result,
        subject=subject,
        commonest=max(row["pictures"] for _, row in present) / len(split),
        training_charts=training_charts(history, ("accuracy",)),
        classes=sorted(present, key=lambda item: item[1]["accuracy"])[:MOST_CLASSES],
        confusion=confusion_table(result.confusion, result.names, with_none=NO_ANSWER in result.answers),
        figures=figures,
        filter_classes=[(label, result.names[label]) for label in labels_shown(figures)],
    )


def _pictures_to_show(result: Classification) -> list[int]:
    """The most confident mistakes, in turn with a seeded sample of the right answers."""
    wrong = sorted(
        np.flatnonzero(~result.right).tolist(), key=lambda index: -result.found[index].scores.max(initial=0)
    )
    right = np.random.default_rng(0).permutation(np.flatnonzero(result.right))
    return [int(index) for index in chain(*zip_longest(wrong, right)) if index is not None][:MOST_FIGURES]


def _figure(result: Classification, split: Split, picture: int) -> Figure:
    found, true = result.found[picture], int(result.truth[picture])
    kind = "named" if result.right[picture] else "mistaken"
    marks = [
        Mark(box, kind, (true, int(label)), f"{shorten(result.names[label], 24)} {score:.2f}")
        for box, score, label in zip(found.boxes, found.scores, found.labels, strict=True)
    ]
    verdict = "right" if result.right[picture] else "wrong"
    return make_figure(split, picture, marks, f"{verdict}: it is in {shorten(result.names[true])}")
