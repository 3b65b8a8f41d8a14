"""Tying predictions to a data set's pictures and classes, and naming those that belong to neither."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import islice, takewhile

import numpy as np
from numpy.typing import NDArray

from boxwright.core.errors import InputError
from boxwright.core.messages import as_unicode, counted
from boxwright.datasets.dataset import Dataset, Split
from boxwright.datasets.inventory import fold, stem_key
from boxwright.datasets.predictions.rows import Key, PredictionRows
from boxwright.metrics.predictions import Predictions

UNKNOWN = -1


@dataclass(frozen=True, eq=False)
class Joined:
    split: Split
    found: Predictions
    notes: list[str]
    unknown: dict[str, dict[str, int]]  # the boxes on each unknown picture, and of each unknown class


def join_predictions(rows: PredictionRows, dataset: Dataset, splits: Sequence[Split]) -> Joined:
    """Join `rows` to the smallest of `splits` that has all their pictures, or else the first that has any.

    Splits often share picture ids, and COCO results omit the pictures where nothing was found.
    """
    keys, options = list(rows.picture_keys), []
    for split in splits:
        places = _find_pictures(keys, rows.refers_by, split, dataset)
        coverage = len(keys) / len(split) if keys and (places >= 0).all() else 0
        options.append(((coverage, bool((places >= 0).any())), split, places))
    (_, any_known), split, places = max(options, key=lambda option: option[0])
    if keys and not any_known:
        expected = split.ids[0] if rows.refers_by == "id" else os.path.basename(split.paths[0])
        raise InputError(
            f"{rows.source}: none of its pictures, such as {keys[0]!r}, is in the {split.name} split, "
            f"which has pictures such as {expected!r}"
        )

    notes = list(rows.notes)
    classes = _find_classes(rows, split, dataset.format, notes)
    pictures, labels, boxes, scores = places[rows.pictures], classes[rows.classes], rows.boxes, rows.scores
    unknown = {
        "pictures": _tally(keys, rows.pictures[pictures < 0]),
        "classes": _tally(list(rows.class_keys), rows.classes[labels < 0]),
    }
    for noun, plural, place in (("picture", "pictures", f"{split.name} split"), ("class", "classes", "data")):
        if strays := unknown[plural]:
            notes.append(
                f"{counted(sum(strays.values()), 'prediction')} could not be scored, for "
                f"{counted(len(strays), noun, plural)} not in the {place}: {listed(strays)}."
            )
    if unknown["pictures"] or unknown["classes"]:
        known = (pictures >= 0) & (labels >= 0)
        pictures, labels, boxes, scores = pictures[known], labels[known], boxes[known], scores[known]
    if (silent := len(split) - len(set(places[places >= 0].tolist()))) > len(split) / 4:
        notes.append(f"The predictions say nothing of {silent:,} of the {counted(len(split), 'picture')}.")
    boxes = _to_pixels(rows, boxes, pictures, split) if rows.in_fractions else boxes
    notes += _size_notes(rows, places, split)
    return Joined(split, Predictions.from_rows(len(split), pictures, boxes, scores, labels), notes, unknown)


def _find_pictures(keys: list[Key], refers_by: str, split: Split, dataset: Dataset) -> NDArray[np.int64]:
    """The position in `split` of each picture, or UNKNOWN."""
    places = [UNKNOWN] * len(keys)
    if refers_by == "id":
        # Tools write the stem 000042 as the id 42, and ids as either numbers or text.
        by_id = {str(id).lstrip("0"): place for place, id in enumerate(split.ids)}
        by_id |= {str(id): place for place, id in enumerate(split.ids)}
        places = [by_id.get(str(key), by_id.get(str(key).lstrip("0"), UNKNOWN)) for key in keys]
        if UNKNOWN not in places or (dataset.format == "coco" and max(places) >= 0):
            return np.array(places, np.int64)

    # Splits often number their pictures alike, so those of the others compete for each name.
    others = [path for other in dataset.values() if other.name != split.name for path in other.paths]
    paths, namesakes = [*split.paths, *others], defaultdict(list)
    for place, path in enumerate(paths):
        for ending in _endings(path):
            namesakes[ending].append(place)
    claims = defaultdict(list)
    for index, key in enumerate(keys):
        name = re.sub(r"(?i)\.txt$", "", str(key))  # a text file is named after its picture
        options = next(filter(None, map(namesakes.get, _endings(name))), None)
        if places[index] == UNKNOWN and options:
            claims[options[_most_alike(name, [paths[place] for place in options])]].append(index)
    for place, claimants in claims.items():
        if place < len(split):  # of several files with its name, a picture takes the one placed most like it
            places[claimants[_most_alike(paths[place], [str(keys[index]) for index in claimants])]] = place
    return np.array(places, np.int64)


def _endings(path: str) -> list[tuple[str, ...]]:
    """A picture's name with two, one and none of its folders. Video frames have thousands of namesakes."""
    parts = (*fold(path).replace("\\", "/").split("/")[-3:-1], stem_key(path))
    return [parts[start:] for start in range(len(parts))]


def _most_alike(path: str, others: list[str]) -> int:
    return max(range(len(others)), key=lambda index: _likeness(path, others[index])) if others[1:] else 0


def _likeness(name: str, path: str) -> tuple[int, int]:
    """How alike two paths are: in their last parts, then in any."""
    ours, theirs = (re.split(r"[\\/]", fold(each))[::-1] for each in (name, path))
    shared_end = sum(takewhile(bool, map(str.__eq__, ours, theirs)))
    return shared_end, len(set(ours) & set(theirs))


def find_names(wanted: Sequence[str], names: Sequence[str]) -> NDArray[np.int64]:
    """The position in `names` of each class, or UNKNOWN. Case and spacing count only to tell two apart."""

    def plain(name: str) -> str:
        return re.sub(r"[\s_-]+", " ", fold(name)).strip()

    exact = {name: label for label, name in enumerate(names)}
    loose = {plain(name): label for label, name in enumerate(names)}
    return np.array([exact.get(name, loose.get(plain(name), UNKNOWN)) for name in wanted], np.int64)


def _find_classes(rows: PredictionRows, split: Split, format: str, notes: list[str]) -> NDArray[np.int64]:
    keys, names = list(rows.class_keys), split.names
    numbers = [key for key in keys if isinstance(key, int)]
    by_name = find_names([str(key) for key in keys], names)
    ids: Sequence[Key] = split.class_ids or range(len(names))
    if format != ("coco" if rows.refers_by == "id" else "yolo") and numbers:
        # The labels have no numbering of this kind, so numbers are names if they can be, or else positions.
        if (by_name >= 0).all():
            return by_name
        first = int(min(numbers) > 0 and max(numbers) == len(names))
        ids = range(first, first + len(names))
        pairs = [f"{id} {name}" for id, name in zip(ids, names, strict=True)]
        notes.append(f"The predictions' class numbers were taken to mean {listed(pairs)}.")
    by_id = {str(id): label for label, id in enumerate(ids)}
    labels = by_name.copy()
    for index, key in enumerate(keys):
        is_id = isinstance(key, int) or (rows.refers_by == "id" and format == "coco" and key in by_id)
        if is_id or by_name[index] == UNKNOWN:
            labels[index] = by_id.get(str(key), UNKNOWN)
    if keys and (labels == UNKNOWN).all():
        raise InputError(
            f"{rows.source}: none of its classes ({listed(keys)}) is in the data, which has "
            f"{listed([f'{name} (id {id})' for name, id in zip(names, ids, strict=True)])}"
        )
    return labels


def listed(items: Collection[object], most: int = 10, separator: str = ", ") -> str:
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return separator.join(map(str, islice(items, most))) + more


def _tally(keys: list[Key], positions: NDArray[np.int64]) -> dict[str, int]:
    values, counts = np.unique(positions, return_counts=True)
    return {
        as_unicode(str(keys[value])): count
        for value, count in zip(values.tolist(), counts.tolist(), strict=True)
    }


def _to_pixels(rows: PredictionRows, boxes: NDArray, pictures: NDArray[np.int64], split: Split) -> NDArray:
    sizes = split.sizes[pictures]
    if not sizes.all():
        unsized = os.path.basename(split.paths[pictures[sizes.min(axis=1).argmin()]])
        raise InputError(
            f"{rows.source}: its boxes are fractions of their pictures, but the size of {unsized} is not "
            "known; name the pictures' folder with --images"
        )
    return boxes * np.tile(sizes, 2)


def _size_notes(rows: PredictionRows, places: NDArray[np.int64], split: Split) -> list[str]:
    sizes = split.sizes.tolist() if rows.sizes else []
    differing = [
        os.path.basename(str(key))
        for key, size in rows.sizes.items()
        if (place := places[rows.picture_keys[key]]) >= 0
        and all([*size, *sizes[place]])
        and [*size] != sizes[place]
    ]
    if not differing:
        return []
    return [f"These were predicted at another size than they were labelled at: {listed(differing)}."]
