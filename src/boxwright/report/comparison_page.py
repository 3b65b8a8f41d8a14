"""The report on several models: which to choose, the table, the plot, and the same pictures side by side."""

import base64
from collections.abc import Sequence

from boxwright.core.files import PathLike
from boxwright.core.messages import counted
from boxwright.datasets.dataset import Split
from boxwright.report.comparison import COLUMNS, Comparison, Row, Shown
from boxwright.report.gallery import Figure, Mark, make_figure
from boxwright.report.page import write_page
from boxwright.report.tradeoff import NARROW, WIDE, frontier, small_png
from boxwright.report.wording import shorten

_SPLIT_NOTES = {
    "val": "These pictures also chose each model's best epoch and threshold, so new ones may score a little "
    "lower. Choose a model here, then score that one on test pictures.",
    "test": "Choosing among models by their test scores makes the winner's a little too good.",
    "train": "Models that were trained on these pictures will score lower on new ones.",
}


def write_comparison_report(
    path: PathLike, comparison: Comparison, split: Split, shown: Sequence[int]
) -> None:
    """`shown` are the pictures of `split` that each row has boxes for."""
    rows = comparison.models
    write_page(
        path,
        "comparison.html",
        comparison=comparison,
        headline=_headline(rows),
        tiles=_tiles(rows) if rows else [],
        columns=COLUMNS,
        leaders=frontier(rows),
        split_note=_SPLIT_NOTES[comparison.split],
        notes=_notes(rows),
        plots=[base64.b64encode(small_png(rows, size, scale=2)).decode() for size in (WIDE, NARROW)],
        pictures=[_side_by_side(split, picture, rows, place) for place, picture in enumerate(shown)],
    )


def _fastest_of_the_best(rows: Sequence[Row]) -> Row:
    least = rows[0].AP_interval[0] if rows[0].AP_interval else rows[0].AP
    return min((row for row in rows if least <= row.AP), key=lambda row: row.latency_seconds)


def _headline(rows: Sequence[Row]) -> str:
    if not rows or not rows[0].AP:
        return "No model found an object." if rows else "No model has finished."
    best, rival = rows[0], _fastest_of_the_best(rows)
    if len(rows) == 1:
        return f"{shorten(best.model, 40)} scores AP {best.AP:.3f}."
    lead = f"{shorten(best.model, 40)} scores highest of {len(rows)} models"
    if rival is best:
        return f"{lead}."
    return f"{lead}; {shorten(rival.model, 40)} is faster, and within its interval."


def _tiles(rows: Sequence[Row]) -> list[tuple[str, str, str]]:
    def tile(title: str, row: Row, measure: str) -> tuple[str, str, str]:
        cells = dict(zip(COLUMNS, row.cells(), strict=True))
        return title, shorten(row.model, 24), f"AP {cells['AP']}, {cells[measure]}"

    return [
        tile("Highest AP", rows[0], "latency"),
        tile("Fastest within its interval", _fastest_of_the_best(rows), "latency"),
        tile("Fastest", min(rows, key=lambda row: row.latency_seconds), "latency"),
        tile("Smallest", min(rows, key=lambda row: row.file_bytes), "file"),
    ]


def _notes(rows: Sequence[Row]) -> list[str]:
    """Each note of the evaluator once, with the models that it is about unless that is all of them."""
    about: dict[str, list[str]] = {}
    for row in rows:
        for note in row.notes:
            about.setdefault(note, []).append(row.model)
    return [
        note if len(names) == len(rows) else f"{', '.join(names)}: {note}" for note, names in about.items()
    ]


def _side_by_side(split: Split, picture: int, rows: Sequence[Row], place: int) -> list[tuple[str, Figure]]:
    sample = split[picture]
    truth = [
        Mark(box, "labelled", (), shorten(split.names[label], 24))
        for box, label in zip(sample.boxes[~sample.ignored], sample.labels[~sample.ignored], strict=True)
    ]
    figures = [("the labels", make_figure(split, picture, truth, counted(len(truth), "object")))]
    for row in rows:
        if answer := row.shown[place]:
            caption = "{} correct, {} false, {} missed".format(*answer.counts)
            figures.append((row.model, make_figure(split, picture, _marks(answer), caption)))
    return figures


def _marks(answer: Shown) -> list[Mark]:
    groups = {"correct": answer.correct, "missed": answer.missed, "background": answer.false}
    return [Mark(box, style, ()) for style, boxes in groups.items() for box in boxes]
