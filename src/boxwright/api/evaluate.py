"""`evaluate`: score a model, or any tool's predictions, against a labelled data set."""

import math
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from boxwright.catalog import CATALOG
from boxwright.core.detections import Detections
from boxwright.core.errors import InputError, require_choice
from boxwright.core.files import PathLike, write_atomically
from boxwright.core.messages import console, counted, say
from boxwright.core.nms import METHODS, suppress
from boxwright.datasets.class_folders import open_boxes, open_class_folders
from boxwright.datasets.dataset import Dataset, Split
from boxwright.datasets.inventory import stem_key
from boxwright.datasets.predictions.joining import find_names, join_predictions, listed
from boxwright.datasets.predictions.reading import read_predictions
from boxwright.datasets.predictions.to_coco import encode_results
from boxwright.datasets.split_names import split_of_name, split_of_path
from boxwright.datasets.summary import describe
from boxwright.metrics import nms_sweep
from boxwright.metrics.accuracy import Classification
from boxwright.metrics.evaluation import Evaluation
from boxwright.metrics.evaluator import score
from boxwright.metrics.predictions import Predictions
from boxwright.metrics.protocols import choose_protocol
from boxwright.runtime.places import require_new_file, require_writable

if TYPE_CHECKING:
    from boxwright.runtime.detector import Detector

SPLIT_ORDER = ("test", "val", "train")
CUT_OFF_SCORE = 0.2  # predictions with no lower score were probably saved with a threshold
SEEN = "If the model was trained on these pictures, new ones will score lower."


@dataclass(frozen=True)
class _Nms:
    method: str = "greedy"
    iou: float | None = None
    agnostic: bool = False


@dataclass
class _Trial:
    """What a model or a file says about the pictures of a split."""

    subject: str
    split: Split
    found: Predictions
    nms: _Nms
    candidates: list[Detections]  # the boxes of the first pictures before NMS, for the report
    threshold: float | None = None
    notes: list[str] = field(default_factory=list)
    unknown: dict[str, dict[str, int]] = field(default_factory=dict)
    unreadable: list[str] = field(default_factory=list)
    detector: "Detector | None" = None

    def take_from(self, dataset: Dataset) -> None:
        """Add the data set's name, and its labels that could not be read."""
        self.subject = f"{self.subject} on {dataset.root.name}"
        self.unreadable[:0] = _label_errors(dataset, self.split.name)


def evaluate(
    data: PathLike | Dataset,
    *,
    model: "PathLike | Detector | None" = None,
    predictions: PathLike | Iterable[Detections] | None = None,
    split: str | None = None,
    protocol: str = "coco",
    iou: float | None = None,
    max_detections: int | None = None,
    threshold: float | None = None,
    nms: str | None = None,
    nms_iou: float | None = None,
    agnostic: bool = False,
    tile: int | None = None,
    runtime: str | None = None,
    cluster: str | None = None,
    report: PathLike | None = None,
    out: PathLike | None = None,
    format: str | None = None,
    images: PathLike | None = None,
) -> Evaluation | Any:
    """Score `model` or `predictions` on one split: by default test, else val, else train.

    The options are `boxwright evaluate`'s, and `predictions` may also be what `predict` returns. Files that
    cannot be read are left out, and named on stderr and in the result's `unreadable`.

    The result is an `Evaluation` or, for a model that learnt from class folders, a `Classification`.
    """
    if (model is None) == (predictions is None):
        raise InputError("give either --model or --predictions" + (", not both" if model is not None else ""))
    if predictions is not None and (tile is not None or runtime is not None or cluster is not None):
        raise InputError("--cluster, --tile and --runtime are for running a model, not for --predictions")
    rules = choose_protocol(protocol, iou, max_detections)
    require_choice("kind of NMS", nms or "greedy", METHODS)
    if threshold is not None and not (0 <= threshold <= 1 if model is not None else math.isfinite(threshold)):
        raise InputError(f"the score threshold must be between 0 and 1, not {threshold}")
    if report is not None:
        from boxwright.report.page import require_page_path

        report = require_page_path(report)
        require_writable(report.parent)
    if out is not None:
        out = Path(out).expanduser()
        require_new_file(out)
        require_writable(out.parent)

    if model is not None:
        from boxwright.api.portable import load_for

        detector = load_for(cluster, model, runtime)
        if _classifies(detector):
            for_boxes: dict[str, object] = {"iou": iou, "max-detections": max_detections, "nms": nms}
            for_boxes |= {"nms-iou": nms_iou, "tile": tile, "out": out, "agnostic": agnostic or None}
            for_boxes |= {"threshold": threshold, "protocol": None if rules.name == "coco" else protocol}
            if given := [name for name, value in for_boxes.items() if value is not None]:
                raise InputError(f"--{given[0]} is for scoring boxes, but this model is scored by accuracy")
            dataset = open_class_folders(data, detector.card.model, format, images)
            return _evaluate_classifier(detector, dataset, split, cluster, report)

    dataset = open_boxes(data, format, images, need_pictures=model is not None)
    if out is not None and dataset.format != "coco":
        raise InputError(
            f"--out writes COCO results, which need the ids of COCO labels, but these are {dataset.format}: "
            "convert them first, or save the boxes with `boxwright predict --out FILE.jsonl`"
        )
    splits = [_in_coco_order(dataset[name]) for name in splits_to_score(dataset, split)]
    suppression = _Nms(nms or "greedy", nms_iou, agnostic)
    if model is not None:
        trial = _run_model(detector, splits[0], suppression, tile, max_detections, cluster)
    elif predictions is not None:
        wants_nms = nms is not None or nms_iou is not None or agnostic
        trial = _read_predictions(
            predictions, dataset, splits, suppression if wants_nms else None, report is not None
        )
    trial.take_from(dataset)
    trial.threshold = trial.threshold if threshold is None else threshold
    trial.notes += _notes_on_data(dataset, trial, model is not None)

    # VOC's corners are pixel numbers. Its XML is converted when it is read, but plain text rows are not.
    inclusive = rules.name != "coco" and dataset.format.startswith("text")
    evaluation = _score(trial, protocol=protocol, iou=iou, max_detections=max_detections, inclusive=inclusive)
    for note in evaluation.notes:
        say(note)
    if out is not None:
        write_atomically(out, encode_results(trial.found, trial.split))
    if report is not None:
        _write_report(report, evaluation, trial)
    return evaluation


def _evaluate_classifier(
    detector: "Detector", dataset: Dataset, split: str | None, cluster: str | None, report: PathLike | None
) -> Classification:
    trial = _run_model(detector, dataset[splits_to_score(dataset, split)[0]], _Nms(), cluster=cluster)
    trial.take_from(dataset)
    trial.notes += [f"{describe(each, dataset.root)}." for each in dataset.findings if not each.error]
    trial.notes += [SEEN] * (trial.split.name == "train")
    for note in trial.notes:
        say(note)
    return _score_classes(trial, report)


def report_on(
    split: Split, detector: "Detector", path: PathLike, history: Sequence[Mapping[str, float | None]] = ()
) -> Evaluation | Classification:
    """Score a newly trained `detector` on `split`, and write the run's report."""
    trial = _run_model(detector, _in_coco_order(split), _Nms())
    if _classifies(detector):
        return _score_classes(trial, path, history)
    evaluation = _score(trial)
    _write_report(path, evaluation, trial, history)
    return evaluation


def splits_to_score(dataset: Dataset, wanted: str | None) -> list[str]:
    present = [name for name in SPLIT_ORDER if name in dataset]
    if wanted is None:
        return present
    name = split_of_name(wanted) or wanted
    if name not in present:
        raise InputError(f"{dataset.root}: there is no {wanted!r} split; it has {', '.join(present)}")
    return [name]


def _classifies(detector: "Detector") -> bool:
    return detector.card.model in CATALOG and CATALOG[detector.card.model].labels == "classes"


def _in_coco_order(split: Split) -> Split:
    """Pictures by id, which is how pycocotools orders boxes with tied scores."""
    order = sorted(range(len(split)), key=lambda index: (isinstance(split.ids[index], str), split.ids[index]))
    return split if order == list(range(len(split))) else split.subset(order)


def _run_model(
    detector: "Detector",
    split: Split,
    nms: _Nms,
    tile: int | None = None,
    max_detections: int | None = None,
    cluster: str | None = None,
) -> _Trial:
    from rich.progress import track

    from boxwright.runtime.batch import ask, examine_all
    from boxwright.runtime.detector import MAX_DETECTIONS, SCORING_THRESHOLD
    from boxwright.runtime.tiling import TiledDetector, tiled

    labels, notes = _join_classes(detector.names, split)
    detector = tiled(detector, tile)
    nms_iou = detector.card.nms_iou if nms.iou is None else nms.iou
    most = max(
        MAX_DETECTIONS, max_detections or 0, 2 * int(np.diff(split.annotations.offsets).max(initial=0))
    )

    def relabelled(found: Detections) -> Detections:
        return replace(found, labels=labels[found.labels], names=split.names)[labels[found.labels] >= 0]

    readable, unreadable, results, candidates = [], [], [], list[Detections]()
    look = partial(ask, "candidates", threshold=SCORING_THRESHOLD)
    if isinstance(detector, TiledDetector):  # each tile has its own NMS, so none can be redone afterwards
        options: dict[str, Any] = {"nms": nms.method, "nms_iou": nms_iou, "agnostic": nms.agnostic}
        look = partial(ask, "detect", threshold=SCORING_THRESHOLD, max_detections=None, **options)
    hidden = not console().is_terminal
    with closing(examine_all(detector, look, split.paths, cluster)) as outcomes:
        for index, found in enumerate(
            track(outcomes, "scoring", len(split), console=console(), transient=True, disable=hidden)
        ):
            if isinstance(found, InputError):
                unreadable.append(str(found))
                continue
            if not isinstance(detector, TiledDetector):
                if len(candidates) < nms_sweep.MOST_PICTURES:
                    candidates.append(relabelled(found))
                found = suppress(found, nms.method, nms_iou, nms.agnostic, SCORING_THRESHOLD)[:most]
            readable.append(index)
            results.append(relabelled(found))
    if not readable:
        raise InputError(f"no picture of the {split.name} split could be read: {unreadable[0]}")
    return _Trial(
        detector.card.model,
        split.subset(readable) if unreadable else split,
        Predictions.from_detections(results),
        replace(nms, iou=nms_iou),
        candidates,
        detector.card.threshold,
        notes,
        unreadable=unreadable,
        detector=detector,
    )


def _join_classes(known: Sequence[str], split: Split) -> tuple[np.ndarray, list[str]]:
    """The data's label for each class that a model knows, or -1; and notes on those that do not match."""
    labels, notes = find_names(known, split.names), []
    if (labels < 0).all():
        raise InputError(
            f"the model's classes ({listed(known)}) are none of the data's ({listed(split.names)})"
        )
    if extra := [name for name, label in zip(known, labels, strict=True) if label < 0]:
        notes.append(f"Classes of the model that the data lacks are not scored: {listed(extra)}.")
    if lacking := [split.names[label] for label in np.setdiff1d(split.annotations.labels, labels)]:
        notes.append(f"Classes of the data that the model lacks count as missed: {listed(lacking)}.")
    return labels, notes


def _read_predictions(
    source: PathLike | Iterable[Detections],
    dataset: Dataset,
    splits: list[Split],
    nms: _Nms | None,
    for_report: bool,
) -> _Trial:
    rows = read_predictions(source)
    joined = join_predictions(rows, dataset, splits)
    found, notes = joined.found, joined.notes
    if len(rows.scores) and CUT_OFF_SCORE <= rows.scores.min() < rows.scores.max() <= 1:
        notes.append(
            f"No score is under {rows.scores.min():.2f}. If fainter boxes were left out, AP is too low: "
            "predict with --threshold 0.001."
        )
    sampled = min(len(found), nms_sweep.MOST_PICTURES) if for_report else 0
    candidates = [found.detections(picture) for picture in range(sampled)]
    if nms is not None:
        iou = 0.5 if nms.iou is None else nms.iou
        each = map(found.detections, range(len(found)))
        kept = [suppress(boxes, nms.method, iou, nms.agnostic, -np.inf) for boxes in each]
        found, nms = Predictions.from_detections(kept), replace(nms, iou=iou)
    name = os.path.basename(os.path.abspath(rows.source))
    return _Trial(name, joined.split, found, nms or _Nms(), candidates, None, notes, joined.unknown)


def _label_errors(dataset: Dataset, split: str) -> list[str]:
    """What could not be read of the labels, less what is known to belong to another split."""
    if not dataset.errors:
        return []
    stems = {name: set(map(stem_key, part.paths)) for name, part in dataset.items()}
    elsewhere = set().union(*stems.values()) - stems[split]  # VOC keeps the labels of all splits together
    return [
        str(error)
        for error in dataset.errors
        if split_of_path(error.file, str(dataset.root)) not in set(SPLIT_ORDER) - {split}
        and stem_key(error.file) not in elsewhere
    ]


def _notes_on_data(dataset: Dataset, trial: _Trial, by_model: bool) -> list[str]:
    notes = [each.message for each in dataset.findings if each.kind in ("assumed-layout", "several-formats")]
    others = len(dataset.findings) - len(notes) - len(dataset.errors)
    notes = [f"Labels: {note}." for note in notes]
    if others:
        notes.append(f"Reading the labels gave {counted(others, 'finding')}; `boxwright check` lists them.")
    if by_model and trial.split.name == "train":
        notes.append(SEEN)
    return notes


def _score(trial: _Trial, **rules: Any) -> Evaluation:
    split = trial.split
    evaluation = score(split.annotations, trial.found, split.names, threshold=trial.threshold, **rules)
    evaluation.split, evaluation.pictures = split.name, split.paths
    evaluation.unknown, evaluation.unreadable = trial.unknown, trial.unreadable
    evaluation.notes[:0] = trial.notes
    if trial.unreadable:
        evaluation.notes.append(f"Left out as unreadable: {listed(trial.unreadable, 3, '; ')}.")
    return evaluation


def _score_classes(
    trial: _Trial, report: PathLike | None, history: Sequence[Mapping[str, float | None]] = ()
) -> Classification:
    split, found = trial.split, [trial.found.detections(picture) for picture in range(len(trial.found))]
    result = Classification(
        split.names, split.annotations.labels, found, split.name, split.paths, trial.notes, trial.unreadable
    )
    if report is not None:
        from boxwright.report.accuracy_page import write_accuracy_report

        write_accuracy_report(report, result, split, trial.subject, history)
    return result


def _write_report(
    path: PathLike, evaluation: Evaluation, trial: _Trial, history: Sequence[Mapping[str, float | None]] = ()
) -> None:
    from boxwright.report.evaluation_page import write_evaluation_report

    sweep = nms_sweep.sweep_nms(evaluation, trial.candidates, trial.nms.method, trial.nms.agnostic)
    write_evaluation_report(
        path,
        evaluation,
        trial.split,
        subject=trial.subject,
        sweep=sweep,
        nms_iou=trial.nms.iou,
        history=history,
        learnt=trial.detector.draw_learnt() if trial.detector else None,
    )
