"""Recognising label files by their content."""

from collections import defaultdict
from collections.abc import Collection, Iterable

from boxwright.datasets.formats import FORMATS, Format
from boxwright.datasets.inventory import Inventory, label_key
from boxwright.datasets.text import LabelError, decode, read_bytes

_HEAD_BYTES = 1 << 16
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
    found = defaultdict(list)
    for suffix in LABEL_SUFFIXES:
        suited = [format for format in formats if suffix in format.suffixes]
        for paths in inventory.others[suffix].values() if suited else ():
            for name, members in _sort_folder(paths, picture_keys, suited).items():
                found[name] += members
    return {name: found[name] for name in FORMATS if name in found}


def _sort_folder(
    paths: list[str], picture_keys: Collection[str], formats: list[Format]
) -> dict[str, list[str]]:
    """Files named after pictures share one verdict, so that an empty or broken one still reaches its reader."""
    twins: list[str] = []
    found = defaultdict(list)
    for path in paths:
        if label_key(path) in picture_keys:
            twins.append(path)
        elif format := recognise(path, formats):
            found[format.name].append(path)
    for path in twins:
        if format := recognise(path, formats):
            if format.per_picture:
                taken = {member for members in found.values() for member in members}
                found[format.name] += [twin for twin in twins if twin not in taken]
                break
            found[format.name].append(path)
    return {name: sorted(members) for name, members in found.items()}
