"""Recognising label files by their content."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable

from boxwright.datasets.formats import FORMATS, Format
from boxwright.datasets.inventory import Inventory, label_key, stem_key
from boxwright.datasets.text import LabelError, decode, read_bytes

_HEAD_BYTES = 1 << 16
_NO_LABELS = re.compile(
    r"^(train|val|test)[a-z_]*(\d{4})?\.txt|^(readme|licen[cs]e|notes)|class|(labels?|map|names|list)\.",
    re.IGNORECASE,
)
LABEL_SUFFIXES = tuple(dict.fromkeys(suffix for format in FORMATS.values() for suffix in format.suffixes))


def recognise(path: str, formats: Iterable[Format]) -> Format | None:
    """The first of `formats` that the start of the file looks like."""
    try:
        head = decode(read_bytes(path, _HEAD_BYTES), path, errors="ignore")
    except LabelError:
        return None
    return next((format for format in formats if format.recognises(head)), None)


def find_label_files(
    inventory: Inventory, picture_keys: Collection[str], formats: Collection[Format]
) -> dict[str, list[str]]:
    """The label files of each format that is present."""
    found: dict[str, list[str]] = defaultdict(list)
    for suffix in LABEL_SUFFIXES:
        if suited := [format for format in formats if suffix in format.suffixes]:
            for name, members in _sort_files(inventory.others[suffix], picture_keys, suited).items():
                found[name] += members
    return {name: sorted(found[name]) for name in FORMATS if found[name]}


def _sort_files(
    folders: dict[str, list[str]], picture_keys: Collection[str], formats: list[Format]
) -> dict[str, list[str]]:
    """Sort files of one suffix by format. An empty or broken file goes to the reader of its like."""
    found = defaultdict(list)
    places: dict[tuple[str, ...], Format] = {}
    doubtful = []
    for folder, paths in folders.items():
        twins, verdict = [], None
        for path in paths:
            key = label_key(path)
            is_twin = key in picture_keys or stem_key(key) in picture_keys
            if is_twin and verdict:  # files named after pictures share the first one's verdict
                twins.append(path)
            elif format := recognise(path, formats):
                found[format.name].append(path)
                places[_pattern(folder if format.per_picture else path)] = format
                verdict = format if is_twin and format.per_picture else verdict
            else:
                doubtful.append((path, is_twin))
        if verdict:
            found[verdict.name] += twins
    for path, is_twin in doubtful:
        folder, name = os.path.split(path)
        if (format := places.get(_pattern(path))) or (
            (format := places.get(_pattern(folder)))
            and (is_twin or not (picture_keys or _NO_LABELS.search(name)))
        ):
            found[format.name].append(path)
    return found


def _pattern(path: str) -> tuple[str, ...]:
    """What the same file or folder of every split has in common."""
    return tuple(re.sub("(?i)train|valid|val|test", "*", path).split(os.sep))
