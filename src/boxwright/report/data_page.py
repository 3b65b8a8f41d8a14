"""The report on a data set: whether it is ready for training, what to fix, and what it holds."""

from pathlib import PurePath

import numpy as np

from boxwright.core.boxes import box_area
from boxwright.core.files import PathLike
from boxwright.core.messages import counted
from boxwright.datasets.dataset import Dataset, Split
from boxwright.datasets.inspection import CheckResult
from boxwright.datasets.summary import by_kind, describe
from boxwright.report.charts import COLOURS, Chart, Line
from boxwright.report.gallery import MOST_BOXES, MOST_FIGURES, Figure, Mark, labels_shown, make_figure
from boxwright.report.page import require_page_path, write_page
from boxwright.report.wording import Step, shorten

MOST_CLASSES = 300
MOST_FINDINGS = 30  # of each kind


def write_check_report(path: PathLike, dataset: Dataset, result: CheckResult) -> None:
    totals = [sum(counts.classes[name] for counts in result.splits.values()) for name in dataset.names]
    shown = sorted(range(len(totals)), key=lambda label: -totals[label])[:MOST_CLASSES]
    figures = _figures(dataset, result, shown[::-1])
    write_page(
        require_page_path(path),
        "data.html",
        result=result,
        subject=dataset.root.name,
        headline=_headline(result),
        steps=_next_steps(result),
        findings=[
            (kind, found, [describe(finding, dataset.root) for finding in found[:MOST_FINDINGS]])
            for kind, found in by_kind(result.findings).items()
        ],
        classes=[(dataset.names[label], totals[label], _colour(label)) for label in shown],
        charts=_charts(dataset),
        figures=figures,
        filter_classes=[(label, dataset.names[label]) for label in labels_shown(figures)],
    )


def _headline(result: CheckResult) -> str:
    if result.errors:
        return f"{counted(len(result.errors), 'error')} should be fixed before training."
    if result.findings:
        return f"The data can be trained on, with {counted(len(result.findings), 'finding')} to look at."
    return "The data is ready for training."


def _next_steps(result: CheckResult) -> list[Step]:
    fix = Step(
        "Fix what could not be read", "Those rows and files are left out. Each is named under Findings."
    )
    train = Step("Train a detector", "Run `boxwright train` on this folder. Repairs never change your files.")
    return [fix] * bool(result.errors) + [Step("", advice) for advice in result.advice] + [train]


def _colour(label: int) -> str:
    return f"series-{label % COLOURS}"


def _charts(dataset: Dataset) -> list[Chart]:
    """Shares rather than counts, so that a split unlike the others stands out."""

    def spread(title: str, unit: str, values: list[np.ndarray], whole: bool) -> Chart:
        end = max(np.percentile(np.concatenate([[0], *values]), 99.5), 1)
        step = np.ceil(end / 20) if whole else end / 20
        edges = np.arange(0, end + 2 * step, step) - 0.5 * whole
        middles = (edges[:-1] + edges[1:]) / 2
        shares = [100 * np.histogram(each, edges)[0] / max(len(each), 1) for each in values]
        lines = [
            Line(name, middles, share, _colour(position))
            for position, (name, share) in enumerate(zip(dataset, shares, strict=True))
        ]
        return Chart(title, unit, lines)

    truths = [split.annotations for split in dataset.values()]
    sides = [np.sqrt(box_area(truth.boxes).clip(0)) for truth in truths]
    return [
        spread("Box sizes, % of boxes", "square root of the area, in pixels", sides, whole=False),
        spread(
            "Crowding, % of pictures", "boxes in a picture", [np.diff(t.offsets) for t in truths], whole=True
        ),
    ]


def _figures(dataset: Dataset, result: CheckResult, rarest_first: list[int]) -> list[Figure]:
    """Pictures with findings, then one of each class, then an even spread of each split."""
    kinds = {PurePath(finding.file).stem: finding.kind.replace("-", " ") for finding in result.findings}
    flagged = [
        (name, picture)
        for name, split in dataset.items()
        for picture, path in enumerate(split.paths)
        if kinds and PurePath(path).stem in kinds
    ]
    examples: dict[int, tuple[str, int]] = {}
    for name, split in reversed(list(dataset.items())):
        labels, rows = np.unique(split.annotations.labels, return_index=True)
        pictures = split.annotations.picture_of_box[rows].tolist()
        examples |= {label: (name, picture) for label, picture in zip(labels.tolist(), pictures, strict=True)}
    chosen = flagged[:9] + [examples[label] for label in rarest_first if label in examples][:18]
    for name, split in dataset.items():
        chosen += [(name, picture) for picture in range(len(split))[:: len(split) // 6 + 1]]
    return [
        _figure(dataset[name], picture, kinds.get(PurePath(dataset[name].paths[picture]).stem))
        for name, picture in list(dict.fromkeys(chosen))[:MOST_FIGURES]
    ]


def _figure(split: Split, picture: int, finding: str | None) -> Figure:
    sample = split[picture]
    labels = sample.labels[:MOST_BOXES].tolist()
    marks = [
        # In a crowded picture, naming the first box of each class is enough: colour tells the rest.
        Mark(
            sample.boxes[row],
            _colour(label) + " target" * bool(sample.ignored[row]),
            (label,),
            shorten(split.names[label], 24) if len(labels) <= 8 or labels.index(label) == row else "",
        )
        for row, label in enumerate(labels)
    ]
    caption = f"{split.name}, {counted(len(sample.labels), 'box', 'boxes')}" + (
        f"; {finding}" if finding else ""
    )
    return make_figure(split, picture, sorted(marks, key=lambda mark: not mark.text), caption)
