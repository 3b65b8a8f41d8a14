"""An evaluation as text for a terminal."""

from rich.cells import cell_len

from boxwright.core.messages import counted, printable
from boxwright.metrics.accuracy import Classification
from boxwright.metrics.evaluation import Evaluation
from boxwright.report.advice import KIND_TITLES, first_ap_name, headline, next_steps
from boxwright.report.wording import fraction, shorten


def as_text(evaluation: Evaluation | Classification) -> str:
    if isinstance(evaluation, Classification):
        return _accuracy_as_text(evaluation)
    scores, mistakes, counts = evaluation.scores, evaluation.mistakes, evaluation.counts
    interval = " (95% interval {:.3f} to {:.3f})".format(*evaluation.interval) if evaluation.interval else ""
    columns = ("objects", "AP", "AP50", "TP", "FP", "FN", "precision", "recall", "F1", "best_threshold")
    overall = scores | counts.to_dict()
    overall |= {"objects": evaluation.curve.objects, "best_threshold": evaluation.curve.best_threshold}
    classes = [
        [printable(shorten(name, 40)), *(_cell(row[column]) for column in columns)]
        for name, row in [*evaluation.classes.items(), ("(all)", overall)]
    ]
    kinds = [
        [KIND_TITLES[kind].lower(), _cell(mistakes.counts[kind]), "n/a" if gain is None else f"{gain:+.3f}"]
        for kind, gain in mistakes.gains.items()
    ]
    step = next_steps(evaluation, {}, None)[0]
    return "\n\n".join(
        [
            f"{evaluation.split} split, {counted(len(evaluation.truth), 'picture')}\n"
            f"{evaluation.protocol.describe()}: {fraction(scores['AP'])}{interval}",
            text_table([list(scores), [fraction(value) for value in scores.values()]]),
            f"{headline(evaluation)}\nCounts are at score threshold {evaluation.threshold:.3g} and IoU "
            f"{evaluation.protocol.ious[0]:g}.",
            text_table([["class", *(column.replace("_", " ") for column in columns)], *classes]),
            text_table([["mistake", "cases", f"{first_ap_name(evaluation)} gain if fixed"], *kinds]),
            printable(f"Next: {step.title}. {step.reason}"),
        ]
    )


def _accuracy_as_text(result: Classification) -> str:
    columns = ("pictures", "accuracy", "precision")
    classes = [
        [printable(shorten(name, 40)), *(_cell(row[column]) for column in columns)]
        for name, row in result.classes.items()
    ]
    return (
        f"{result.split} split, {counted(len(result.truth), 'picture')}\n"
        + "Accuracy: {:.3f} (95% interval {:.3f} to {:.3f}); ".format(result.accuracy, *result.interval)
        + f"{fraction(result.scores['balanced_accuracy'])} if each class counts equally\n\n"
        + text_table([["class", *columns], *classes])
    )


def _cell(value: float | None) -> str:
    return f"{value:,}" if isinstance(value, int) else fraction(value)


def text_table(rows: list[list[str]]) -> str:
    """The first column to the left and the others to the right. Never wrapped, so that `grep` works."""
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join([first + " " * (widths[0] - cell_len(first)), *map(str.rjust, rest, widths[1:])])
        for first, *rest in rows
    )
