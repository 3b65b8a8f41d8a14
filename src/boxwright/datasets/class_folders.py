"""A folder per class, as a data set in which each picture is one whole-picture box of its class."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from boxwright.core.annotations import Annotations
from boxwright.core.boxes import box_area
from boxwright.core.errors import InputError
from boxwright.core.files import PathLike
from boxwright.core.messages import abridged, as_unicode, counted, printable
from boxwright.datasets.dataset import Dataset, Finding, Split
from boxwright.datasets.inventory import Inventory, fold
from boxwright.datasets.open import NoLabelsError, open_dataset
from boxwright.datasets.split_names import SPLITS, split_of_name
from boxwright.datasets.summary import finding_lines
from boxwright.media.headers import picture_size

FORMAT = "class folders"
_LAYOUT = "a folder per class, such as cats/ and dogs/"

Parts = tuple[str, ...]  # a folder's path below the data set's
Labelled = tuple[str, tuple[int, int], Sequence[Sequence[float]], int]  # path, size, boxes, and their class


def open_class_folders(
    data: PathLike | Dataset, model: str, format: str | None = None, images: PathLike | None = None
) -> Dataset:
    """Read the class folders that `model` is to learn from or be scored on. Boxes are refused."""
    if format or images:
        raise InputError(f"--format and --images are for label files, but {model} takes {_LAYOUT}")
    try:
        dataset = open_dataset(data)
    except InputError:
        if isinstance(data, Dataset) or not os.path.isdir(os.path.expanduser(data)):
            raise
        return read_class_folders(data)
    if dataset.format != FORMAT:
        raise InputError(
            f"{dataset.root}: these are boxes ({dataset.format} labels), but {model} gives a whole picture "
            f"one class and takes {_LAYOUT}; for boxes choose a detector, such as sprint"
        )
    return dataset


def open_boxes(
    data: PathLike | Dataset, format: str | None, images: PathLike | None, need_pictures: bool = True
) -> Dataset:
    """`open_dataset`, which here explains itself if it is given class folders."""
    advice = "a detector needs boxes; `train --model spatial-transformer` learns from a folder per class"
    try:
        dataset = open_dataset(data, format=format, images=images, need_pictures=need_pictures)
    except NoLabelsError as error:
        if format or images or isinstance(data, Dataset) or not _looks_like_classes(data):
            raise
        cause = str(error).removesuffix("; name the folder that holds the labels too")
        raise InputError(f"{cause}. If its folders are classes: {advice}") from error
    if dataset.format == FORMAT:
        raise InputError(f"{dataset.root}: these are class folders, but {advice}")
    return dataset


def _looks_like_classes(folder: PathLike) -> bool:
    if not os.path.isdir(os.path.expanduser(folder)):
        return False
    return len({fold(name) for _, name in _roles(_listed(folder)).values() if name}) > 1


def read_class_folders(folder: PathLike) -> Dataset:
    """The pictures under `folder`, each with the class that its folder names.

    Split folders may lie above or below the classes', or be absent. Folders that only wrap the rest are
    passed over, and those inside a class belong to it. Names that differ only in letter case are one class.
    """
    inventory = _listed(folder)
    roles, findings = _roles(inventory), list(inventory.findings)
    spellings: dict[str, str] = {}
    for _, name in sorted(roles.values(), key=lambda role: SPLITS.index(role[0])):
        if name:
            spellings.setdefault(fold(name), name)
    keys = sorted(spellings, key=_natural_order)
    names, labels = [as_unicode(spellings[key]) for key in keys], {key: n for n, key in enumerate(keys)}
    if len(names) < 2:
        pictures = counted(sum(map(len, inventory.pictures.values())), "picture")
        raise InputError(
            f"{inventory.root}: has {pictures}, but not in two or more classes; it needs {_LAYOUT}"
        )

    rows: dict[str, list[Labelled]] = defaultdict(list)
    for place, (split, name) in roles.items():
        paths = sorted(inventory.pictures_in(place))
        if not name:
            left_out = (
                f"left out {counted(len(paths), 'picture')} in no class's folder, in {Path(place).name}"
            )
            findings.append(Finding(place, "unused-folder", left_out))
            continue
        for path in paths:
            if size := measured(path, findings):
                rows[split].append((path, size, [(0, 0, *size)], labels[fold(name)]))
    if not rows:
        raise InputError(f"no picture can be read, starting with {findings[-1]}")
    splits = {split: split_of(split, names, rows[split]) for split in SPLITS if split in rows}
    if "train" in splits and (unseen := set(range(len(names))) - set(splits["train"].annotations.labels)):
        message = f"no training picture has the class {abridged([names[label] for label in sorted(unseen)])}"
        findings.append(Finding(inventory.root, "missing-class", message))
    return Dataset(Path(inventory.root), FORMAT, names, list(range(len(names))), splits, findings)


def _listed(folder: PathLike) -> Inventory:
    inventory = Inventory(os.path.abspath(os.path.expanduser(folder)))
    inventory.add_tree(inventory.root)
    return inventory


def _roles(inventory: Inventory) -> dict[str, tuple[str, str | None]]:
    """The split and the class of each folder that has pictures."""
    paths = {place: Path(place).relative_to(inventory.root).parts for place in sorted(inventory.pictures)}
    split_folders = _split_folders(list(paths.values()))
    beside_splits = {parts[:-1] for parts in split_folders}
    splits, rest = {}, {}
    for place, parts in paths.items():
        depths = [depth for depth in range(len(parts)) if parts[: depth + 1] in split_folders]
        named = split_of_name(parts[depths[-1]]) if depths else None
        splits[place] = named if named in SPLITS else "train"
        rest[place] = [part for depth, part in enumerate(parts) if depth not in depths]
        if not depths and any(parts[:depth] in beside_splits for depth in range(len(parts))):
            rest[place] = []  # beside train/ and test/, a folder such as unlabelled/ is no class

    depth = 0  # classes are named where the folders first differ
    while len({fold(parts[depth]) for parts in rest.values() if len(parts) > depth}) == 1:
        depth += 1
    copies = _copies([parts[depth:] for parts in rest.values() if len(parts) > depth])
    roles = {}
    for place, names in rest.items():
        own = names[depth:]
        own = own[1:] if own and fold(own[0]) in copies else own
        roles[place] = splits[place], own[0] if own else None
    return roles


def _copies(paths: Sequence[Sequence[str]]) -> set[str]:
    """Some archives hold the class folders a second time, as in `cat`, `dog`, `pets/cat` and `pets/dog`.

    A class may also have folders that happen to be named like others: `1/2` is no copy if there is a `2/1`.
    """
    inside: dict[str, set[str]] = defaultdict(set)
    for outer, *inner in paths:
        inside[fold(outer)].update(map(fold, inner[:1]))
    plain = {name for name, below in inside.items() if all(one == name or one not in inside for one in below)}
    return {name for name, below in inside.items() if len(below & plain - {name}) > 1}


def _split_folders(paths: Sequence[Parts]) -> set[Parts]:
    """The folders that are splits. `train` beside `bus`, or `test_tube` beside `flask`, is a class."""
    children: dict[Parts, set[str]] = defaultdict(set)
    for parts in paths:
        for depth, part in enumerate(parts):
            children[parts[:depth]].add(part)
    found = set()
    for parent, names in children.items():
        named = {name: split for name in names if (split := split_of_name(name))}
        # Splits hold the same classes. A lone one must at least hold several, and have few neighbours.
        below = Counter(fold(child) for name in named for child in children.get((*parent, name), ()))
        others = len(names) - len(named)
        alike = len(set(named.values())) > 1 and below
        if not others or alike or (len(below) > 1 and others == 1):
            found |= {(*parent, name) for name in named}
    return found


def _natural_order(name: str) -> list[tuple[int, str]]:
    """Puts 2 before 10."""
    return [(len(part) if part.isdecimal() else 0, part) for part in re.split(r"(\d+)", name)]


def measured(path: str, findings: list[Finding]) -> tuple[int, int] | None:
    """A picture's size or, if it cannot be read, None and one more finding."""
    try:
        return picture_size(path)
    except InputError as error:
        findings.append(Finding.unreadable(path, error))
        return None


def summarise_classes(dataset: Dataset) -> str:
    """`summarise`, with no talk of boxes."""
    lines = [printable(f"{dataset.root}: {len(dataset.names):,} {FORMAT} ({abridged(dataset.names)})")]
    lines += [f"{name}: {counted(len(split), 'picture')}" for name, split in dataset.items()]
    return "\n  ".join([*lines, *finding_lines(dataset.findings, dataset.root, 3)])


def split_of(name: str, names: Sequence[str], pictures: Sequence[Labelled]) -> Split:
    """A split of pictures that each hold boxes of one class."""
    paths, sizes, boxes, labels = zip(*pictures, strict=True)
    counts = [len(each) for each in boxes]
    corners = np.array([box for each in boxes for box in each], float).reshape(-1, 4)
    no = np.zeros(len(corners), bool)
    truth = Annotations(
        np.cumsum([0, *counts]), corners, np.repeat(labels, counts), box_area(corners), no, no
    )
    return Split(name, names, paths, [Path(path).stem for path in paths], np.array(sizes), truth)
