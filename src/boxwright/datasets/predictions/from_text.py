"""A text file for each picture, with rows of a class and five numbers: a box and, first or last, a score."""

import os
from array import array

import numpy as np
from numpy.typing import NDArray

from boxwright.core.boxes import convert_boxes
from boxwright.core.errors import InputError
from boxwright.datasets.predictions.rows import Key, Keys, PredictionRows
from boxwright.datasets.text import LabelError, is_number, parse_number, read_text, split_rows

_LARGEST_FRACTION = 2  # a box may stray over the edge, but larger numbers are pixels


def read_text_predictions(source: str, files: list[str], names: dict[int, str]) -> PredictionRows:
    """`names` are the classes by number, if the predictions came with a list of their own."""
    picture_keys, class_keys = Keys(), Keys()
    counts, classes, values = [], array("q"), array("d")
    for file in files:
        before = len(classes)
        for name, numbers in _rows(file):
            classes.append(class_keys[names.get(name, name) if isinstance(name, int) else name])
            values.extend(numbers)
        counts.append(len(classes) - before)
    pictures = np.repeat(picture_keys.number(os.path.abspath(file) for file in files), counts)
    table = np.asarray(values).reshape(-1, 5)

    score_is_first, layout = _layout(table, source)
    scores, boxes = (table[:, 0], table[:, 1:]) if score_is_first else (table[:, 4], table[:, :4])
    corners = convert_boxes(boxes, layout)
    rows = PredictionRows(source, picture_keys, class_keys, pictures, np.asarray(classes), corners, scores)
    rows.in_fractions = layout == "cxcywh"
    if score_is_first or not rows.in_fractions:
        box = {"cxcywh": "cx cy width height", "xywh": "x y width height", "xyxy": "x1 y1 x2 y2"}[layout]
        fields = f"score {box}" if score_is_first else f"{box} score"
        rows.notes.append(f"The predictions were read as rows of `class {fields}`.")
    return rows


def _rows(file: str) -> list[tuple[Key, list[float]]]:
    rows: list[tuple[Key, list[float]]] = []
    for line, fields in split_rows(read_text(file)):
        if not rows and not any(map(is_number, fields[-4:-1])):
            continue  # a title or a heading
        try:
            if len(fields) < 6 or (len(fields) > 6 and all(map(is_number, fields[:2]))):
                hint = " (YOLO tools write scores only when asked to)" if len(fields) == 5 else ""
                raise ValueError(f"expected a class, a box and a score, not {len(fields)} fields{hint}")
            rows.append((_class_key(" ".join(fields[:-5])), list(map(parse_number, fields[-5:]))))
        except ValueError as error:
            raise LabelError(file, str(error), line) from error
    return rows


def _class_key(field: str) -> Key:
    if field[0].isalpha() or not is_number(field):
        return field
    number = parse_number(field)
    return int(number) if number.is_integer() else field


def _layout(table: NDArray[np.float64], source: str) -> tuple[bool, str]:
    """Whether the score comes before the box, and the box's layout, from the numbers of all the rows."""
    is_fraction = np.abs(table).max(axis=0, initial=0) <= _LARGEST_FRACTION
    if is_fraction.all():
        # YOLO's order, unless it puts many boxes outside their pictures and the other order does not.
        last, first = _outside(table[:, :4]), _outside(table[:, 1:])
        return last > 0.2 * len(table) and last > 4 * first + 2, "cxcywh"
    if is_fraction[1:4].all() and is_fraction[0] != is_fraction[4]:  # scores in per cent
        return bool(is_fraction[4]), "cxcywh"
    if is_fraction[0] == is_fraction[4]:
        raise InputError(
            f"{source}: cannot tell the scores from the boxes: with boxes in pixels, the first or the last "
            "number of every row must be a score between 0 and 1"
        )
    boxes = table[:, 1:] if is_fraction[0] else table[:, :4]
    # Detectors do emit an empty box now and then, but never one whose corners are swapped.
    return bool(is_fraction[0]), "xyxy" if (boxes[:, 2:] >= boxes[:, :2]).all() else "xywh"


def _outside(boxes: NDArray[np.float64]) -> int:
    """How many centre-and-size boxes reach well over the picture's edge."""
    return int((np.abs(boxes[:, :2] - 0.5) + boxes[:, 2:] / 2 > 0.55).any(axis=1).sum())
