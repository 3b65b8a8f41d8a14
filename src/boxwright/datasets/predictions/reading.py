"""Recognising a file or folder of predictions from its content."""

import os
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from boxwright.core.detections import Detections
from boxwright.core.errors import InputError
from boxwright.core.files import PathLike
from boxwright.datasets.draft import LARGEST
from boxwright.datasets.formats.yolo import read_class_list
from boxwright.datasets.predictions.from_json import from_detections, read_json_predictions
from boxwright.datasets.predictions.from_text import read_text_predictions
from boxwright.datasets.predictions.rows import PredictionRows
from boxwright.datasets.project import read_project
from boxwright.datasets.text import decode, read_bytes

_HEAD_BYTES = 1 << 14
_CLASS_LISTS = (".names", os.sep + "classes.txt", os.sep + "labels.txt")
_KNOWN = "COCO results, the JSON lines of `predict --json`, or a folder of text files with scores"


@np.errstate(over="ignore", invalid="ignore")  # such boxes are refused below
def read_predictions(source: PathLike | Iterable[Detections]) -> PredictionRows:
    if isinstance(source, str | os.PathLike):
        path = os.path.expanduser(source)
        if not os.path.exists(path):
            raise InputError(f"{path}: no such file or folder of predictions")
        rows = _read_folder(path) if os.path.isdir(path) else _read_file(path)
    else:
        rows = from_detections([source] if isinstance(source, Detections) else list(source))
    sound_sides, sound_scores = (rows.boxes > -LARGEST) & (rows.boxes < LARGEST), abs(rows.scores) < LARGEST
    if not (sound_sides.all() and sound_scores.all()):
        row = np.flatnonzero(~sound_sides.all(axis=1) | ~sound_scores)[0]
        picture = list(rows.picture_keys)[rows.pictures[row]]
        raise InputError(f"{rows.source}: a box or score on the picture {picture!r} is not a finite number")
    return rows


def _read_file(file: str) -> PredictionRows:
    head = decode(read_bytes(file, _HEAD_BYTES), file, errors="replace")
    if head.lstrip().startswith(("[", "{")):
        return read_json_predictions(file, head)
    if file.lower().endswith(".txt"):
        return read_text_predictions(file, [file], {})
    if not head.strip():
        raise InputError(f"{file}: the file is empty; a detector that found nothing writes []")
    raise InputError(f"{file}: not predictions in a known format; boxwright reads {_KNOWN}")


def _read_folder(folder: str) -> PredictionRows:
    everything = sorted(str(path) for path in Path(folder).rglob("[!.]*") if path.is_file())
    lists = [file for file in everything if file.lower().endswith(_CLASS_LISTS)]
    texts = [file for file in everything if file.lower().endswith(".txt") and file not in lists]
    if texts or not everything:
        return read_text_predictions(folder, texts, _class_names(everything, lists))
    documents = [file for file in everything if file.lower().endswith((".json", ".jsonl", ".ndjson"))]
    if len(documents) == 1:
        return _read_file(documents[0])
    cause = "it has several JSON files; name one" if documents else f"boxwright reads {_KNOWN}"
    raise InputError(f"{folder}: no predictions were found: {cause}")


def _class_names(files: list[str], lists: list[str]) -> dict[int, str]:
    for file in files:
        if file.lower().endswith((".yaml", ".yml")) and (project := read_project(file)) and project.names:
            return project.names
    return read_class_list(lists[0]) if lists else {}
