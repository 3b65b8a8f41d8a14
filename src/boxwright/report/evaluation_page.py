"""The report on a detector: the result, what to do next, and the evidence."""

import base64
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from boxwright.core.files import PathLike
from boxwright.datasets.dataset import Split
from boxwright.metrics.evaluation import Evaluation
from boxwright.metrics.precision import Counts, Curve
from boxwright.report import advice
from boxwright.report.charts import COLOURS, Chart, Line
from boxwright.report.gallery import labels_shown
from boxwright.report.page import write_page
from boxwright.report.worst_pictures import worst_pictures

MOST_CLASSES = 150  # in the table and the curves
MOST_CONFUSED = 20  # classes in the confusion matrix
SLIDER_STEPS = 100

History = Sequence[Mapping[str, float | None]]


def write_evaluation_report(
    path: PathLike,
    evaluation: Evaluation,
    split: Split,
    *,
    subject: str,
    sweep: Mapping[float, Counts],
    nms_iou: float | None = None,
    history: History = (),
    learnt: bytes | None = None,
) -> None:
    """`subject` says what was scored; `nms_iou` is the limit that its boxes were made with, if known.

    `learnt` is a PNG of what the model has learnt.
    """
    shown = np.sort(np.argsort(-evaluation.objects[:, 0], kind="stable")[:MOST_CLASSES]).tolist()
    curves = {label: evaluation.curves[evaluation.names[label]] for label in shown}
    figures = worst_pictures(evaluation, split)
    thresholds, start = _slider_thresholds(evaluation)
    write_page(
        path,
        "evaluation.html",
        evaluation=evaluation,
        subject=subject,
        headline=advice.headline(evaluation),
        steps=advice.next_steps(evaluation, sweep, nms_iou),
        first_ap=advice.first_ap_name(evaluation),
        titles=advice.KIND_TITLES,
        meanings=advice.KIND_MEANINGS,
        training_charts=training_charts(history, ("AP", "AP50")),
        learnt=learnt and base64.b64encode(learnt).decode(),
        shown=shown,
        colours=COLOURS if len(shown) <= COLOURS else 0,
        curve_chart=_curve_chart(evaluation.curve, curves),
        slider={
            "thresholds": thresholds,
            "start": start,
            "counts": {
                str(key): _counts_along(curve, thresholds)
                for key, curve in {"all": evaluation.curve, **curves}.items()
            },
        },
        nms_chart=_nms_chart(sweep, nms_iou) if sweep else None,
        confusion=confusion_table(evaluation.mistakes.confusion, evaluation.names),
        figures=figures,
        filter_classes=[(label, evaluation.names[label]) for label in labels_shown(figures)],
    )


def training_charts(history: History, scores: Sequence[str]) -> list[Chart]:
    if not history:
        return []

    def line(key: str, style: str) -> Line:
        epochs, values = ([entry.get(name) for entry in history] for name in ("epoch", key))
        return Line(key, np.array(epochs, float), np.array(values, float), style)

    return [
        Chart("Training loss", "epoch", [line("loss", "series-0")]),
        Chart(
            "Validation score", "epoch", [line(key, f"series-{n}") for n, key in enumerate(scores)], y_end=1
        ),
    ]


def _curve_chart(overall: Curve, curves: Mapping[int, Curve]) -> Chart:
    def line(key: str, curve: Curve, style: str) -> Line:
        # Between hits the curve only drops, so its corners lie just before and just after each hit.
        hits = np.flatnonzero(np.diff(curve.found, prepend=0))
        hits = hits[np.linspace(0, len(hits) - 1, min(len(hits), 100)).round().astype(int)]
        corners = np.union1d(hits, (hits - 1).clip(0))
        precision = curve.precision[corners]
        return Line(key, [0, *curve.recall[corners]], [*precision[:1], *precision] or [np.nan], style)

    lines = [
        line(str(label), curve, f"series-{position}" if len(curves) <= COLOURS else "series-many")
        for position, (label, curve) in enumerate(curves.items())
    ]
    return Chart("Precision against recall", "recall", [*lines, line("all", overall, "series-all")], 1, 1)


def _slider_thresholds(evaluation: Evaluation) -> tuple[list[float], int]:
    """Even steps over the scores, which other tools need not keep in 0 to 1, and the one in use."""
    scores = evaluation.found.scores
    steps = np.linspace(scores.min(initial=0), scores.max(initial=1), SLIDER_STEPS + 1)
    start = int(np.abs(steps - evaluation.threshold).argmin())
    steps[start] = evaluation.threshold
    return steps.tolist(), start


def _counts_along(curve: Curve, thresholds: list[float]) -> dict[str, Any]:
    counts = [curve.at(threshold) for threshold in thresholds]
    found, false = [each.found for each in counts], [each.false for each in counts]
    return {"objects": curve.objects, "found": found, "false": false}


def _nms_chart(sweep: Mapping[float, Counts], nms_iou: float | None) -> Chart:
    measures = {"precision": "precision", "recall": "recall", "F1": "f1"}
    lines = [
        Line(name, list(sweep), [getattr(counts, field) for counts in sweep.values()], f"series-{position}")
        for position, (name, field) in enumerate(measures.items())
    ]
    return Chart("Precision and recall against the NMS limit", "NMS overlap limit", lines, 1, 1, nms_iou)


def confusion_table(
    confusion: Mapping[tuple[str | None, str | None], int], classes: Sequence[str], with_none: bool = True
) -> dict[str, Any]:
    """The classes to show, with None last, and each row as (count, share of the row)."""
    errors: Counter[str | None] = Counter()
    totals: Counter[str | None] = Counter()
    for (true, predicted), count in confusion.items():
        totals[true] += count
        for name in (true, predicted):
            errors[name] += count * (true != predicted)
    present = [name for name in classes if name in errors]
    chosen = set(sorted(present, key=lambda name: -errors[name])[:MOST_CONFUSED])
    names = [*(name for name in present if name in chosen), *[None] * with_none]
    rows = [
        [(count := confusion.get((true, said), 0), count / max(totals[true], 1)) for said in names]
        for true in names
    ]
    return {"names": names, "rows": rows, "left_out": len(present) - len(chosen)}
