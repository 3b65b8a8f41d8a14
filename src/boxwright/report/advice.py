"""The result and what to do next, in plain words."""

from collections.abc import Iterator, Mapping

from boxwright.core.messages import counted
from boxwright.metrics.evaluation import Evaluation
from boxwright.metrics.precision import Counts
from boxwright.report.wording import Step, percent, shorten

MOST_STEPS = 4
_FEW = 5  # a class with fewer objects may be weak by chance
WORTHWHILE = 0.01  # a smaller gain in AP or F1 is not worth a user's time


def headline(evaluation: Evaluation) -> str:
    counts = evaluation.counts
    if counts.recall is None:
        return "There are no labelled objects to find in these pictures."
    if not counts.found:
        return "The detector finds none of the objects."
    return (
        f"The detector finds {percent(counts.recall)} of the objects, "
        f"and {percent(counts.precision)} of its boxes are right."
    )


def next_steps(evaluation: Evaluation, sweep: Mapping[float, Counts], nms_iou: float | None) -> list[Step]:
    """The few things most worth doing: free ones first, then by what they would gain."""
    if evaluation.scores["AP"] is None:
        return [Step("Score a split that has labels", "Without objects, AP and recall are undefined.")]
    if not evaluation.curve.found.any():
        reason = (
            "No box matches an object at any score. Boxes in the wrong place point to another box convention "
            "or picture size, and no boxes at all to too little training."
        )
        return [Step("Check that the boxes and the labels belong together", reason)]
    steps = [*_settings(evaluation, sweep, nms_iou), *_mistakes(evaluation), *_weak_spots(evaluation)]
    fine = Step(
        "Try it on new pictures", "Nothing stands out here; pictures from real use are the next test."
    )
    return steps[:MOST_STEPS] or [fine]


def _settings(evaluation: Evaluation, sweep: Mapping[float, Counts], nms_iou: float | None) -> Iterator[Step]:
    f1, best_f1 = evaluation.counts.f1 or 0, evaluation.curve.at(evaluation.best_threshold).f1 or 0
    if best_f1 - f1 >= 2 * WORTHWHILE:
        yield Step(
            f"Try --threshold {evaluation.best_threshold:.2g}",
            f"On these pictures it raises F1, the balance of misses and false alarms, from {f1:.2f} to "
            f"{best_f1:.2f}.",
        )
    if sweep and nms_iou is not None:
        f1s = {iou: counts.f1 or 0 for iou, counts in sweep.items()}
        best, current = max(f1s, key=lambda iou: f1s[iou]), min(f1s, key=lambda iou: abs(iou - nms_iou))
        if f1s[best] - f1s[current] >= WORTHWHILE:
            yield Step(
                f"Try --nms-iou {best:g}",
                f"On these pictures it raises F1 from {f1s[current]:.2f} to {f1s[best]:.2f}.",
            )


def _mistakes(evaluation: Evaluation) -> Iterator[Step]:
    mistakes = evaluation.mistakes
    gains = {kind: gain for kind, gain in mistakes.gains.items() if gain and gain >= WORTHWHILE}
    suspects = int(mistakes.is_suspect.sum())
    for kind in sorted(gains, key=lambda kind: -gains[kind])[:2]:
        title, remedy = _REMEDIES[kind]
        if kind == "wrong_class":
            remedy = _worst_confusion(evaluation) + remedy
        cases = counted(mistakes.counts[kind], *_NOUNS[kind])
        gain = f"Fixing {cases} would add {gains[kind]:.3f} to {first_ap_name(evaluation)}."
        yield Step(title, f"{gain} {remedy}", kind)
    if suspects:
        yield Step(
            f"Check {counted(suspects, 'label')} that may be missing or wrong",
            "The detector is as sure of these boxes as of a typical correct one, yet the labels disagree. "
            "Where it is right, the labels lower its score and mislead its training.",
            "suspect",
        )


def _worst_confusion(evaluation: Evaluation) -> str:
    confusion = evaluation.mistakes.confusion
    pairs = [(n, true, said) for (true, said), n in confusion.items() if true and said and true != said]
    if not pairs or max(pairs)[0] < 2:
        return ""
    _, true, said = max(pairs)
    return f"Most often “{shorten(true)}” is taken for “{shorten(said)}”. "


def _weak_spots(evaluation: Evaluation) -> Iterator[Step]:
    overall = evaluation.scores["AP"] or 0
    judged = [(row["AP"], name) for name, row in evaluation.classes.items() if row["objects"] >= _FEW]
    ap, name = min(judged, default=(overall, ""))
    if ap < 0.75 * overall:
        objects = counted(evaluation.classes[name]["objects"], "object")
        yield Step(
            f"Add examples of “{shorten(name)}”",
            f"It is the weakest class, with AP {ap:.2f} on {objects}, against {overall:.2f} overall.",
        )
    small = evaluation.scores["APs"]
    if small is not None and small < 0.6 * overall and evaluation.objects[:, 1].sum() >= 20:
        yield Step(
            "Give small objects more pixels",
            f"Objects under 32 × 32 pixels have AP {small:.2f}. Train with a larger `--size`, or predict on "
            "large pictures with `--tile`.",
        )
    if evaluation.interval and (spread := (evaluation.interval[1] - evaluation.interval[0]) / 2) > 0.04:
        yield Step(
            "Score on more pictures",
            f"With {counted(len(evaluation.truth), 'picture')}, AP is known only to about ±{spread:.2f}. "
            "Four times as many would halve that.",
        )


def first_ap_name(evaluation: Evaluation) -> str:
    """'AP50' for the AP at the IoU at which mistakes are counted."""
    return f"AP{evaluation.protocol.ious[0] * 100:g}"


KIND_TITLES = {
    "wrong_class": "Wrong class",
    "localisation": "Poorly placed",
    "duplicate": "Duplicate",
    "background": "On background",
    "missed": "Missed",
}
KIND_MEANINGS = {
    "wrong_class": "on an object of another class",
    "localisation": "the right class, but too little overlap",
    "duplicate": "a second box on an object already found",
    "background": "where no such object is labelled",
    "missed": "an object with no box aimed at it",
}
_NOUNS = {
    "wrong_class": ("box of the wrong class", "boxes of the wrong class"),
    "localisation": ("poorly placed box", "poorly placed boxes"),
    "duplicate": ("duplicate", "duplicates"),
    "background": ("box on background", "boxes on background"),
    "missed": ("miss", "misses"),
}
_REMEDIES = {
    "wrong_class": (
        "Help it tell classes apart",
        "Make sure that such classes are labelled consistently, then add examples of them.",
    ),
    "localisation": (
        "Tighten the boxes",
        "Make sure that labels hug their objects and that neighbours each have one, then train longer or "
        "with a larger `--size`.",
    ),
    "duplicate": ("Suppress duplicates", "A lower `--nms-iou` removes boxes that overlap a better one."),
    "background": (
        "Look at the boxes on background",
        "If they are real objects, label them. If not, add pictures of those look-alikes, with no labels, "
        "to the training set.",
    ),
    "missed": (
        "Add examples like the missed objects",
        "See what they share, such as size, crowding or lighting, and label more pictures like them. If a "
        "miss costs you more than a false alarm, lower the threshold.",
    ),
}
