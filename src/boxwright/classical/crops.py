"""Folders of positive and negative crops, as a data set in which each positive is one whole-picture box."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from boxwright.core.files import PathLike
from boxwright.datasets.class_folders import Labelled, measured, split_of
from boxwright.datasets.dataset import Dataset, Finding
from boxwright.datasets.inventory import Inventory, label_key, stem_key
from boxwright.datasets.split_names import SPLITS, split_of_name

_POSITIVE = frozenset({"p", "pos", "positive", "positives"})
_NEGATIVE = frozenset({"n", "neg", "negative", "negatives", "background", "backgrounds", "bg"})
_FILLER = frozenset({"image", "images", "img", "imgs", "crop", "crops", "samples", "examples", "pictures"})
UNNAMED = "object"


def open_crops(folder: PathLike) -> Dataset | None:
    """The crops under `folder`, or None if it has label files or no folder of positives.

    Positives are in `pos` or `positives`; `pos_cat` or `pos/cat` names their class. Negatives, of any size,
    are in `neg`, `negatives` or `background`. Folders called `train`, `val` and `test` make splits.
    """
    root = os.path.abspath(os.path.expanduser(folder))
    if not os.path.isdir(root):
        return None
    inventory = Inventory(root)
    inventory.add_tree(root)
    roles = {each: _role(Path(each).relative_to(root).parts) for each in sorted(inventory.pictures)}
    files = [
        (path, *role) for each, role in roles.items() if role for path in sorted(inventory.pictures_in(each))
    ]
    names = sorted({name for _, _, name in files if name is not None})
    stems = {stem_key(path) for path, _, _ in files}
    if (
        not names
        or inventory.files(".xml", ".json", ".csv")
        or stems & set(map(label_key, inventory.files(".txt")))
    ):
        return None

    findings = list(inventory.findings)
    findings += [
        Finding(each, "unused-folder", "these pictures are in no folder of positives or negatives")
        for each, role in roles.items()
        if not role and inventory.pictures[each]
    ]
    rows: dict[str, list[Labelled]] = {split: [] for split in SPLITS}
    for path, split, name in files:
        if size := measured(path, findings):
            boxes, label = ([], 0) if name is None else ([(0, 0, *size)], names.index(name))
            rows[split].append((path, size, boxes, label))
    splits = {split: split_of(split, names, pictures) for split, pictures in rows.items() if pictures}
    return Dataset(Path(root), "crops", names, list(range(len(names))), splits, findings)


def _role(parts: Sequence[str]) -> tuple[str, str | None] | None:
    """The split and class (None for background) that a folder's path speaks of, if any."""
    split = next((name for part in parts if (name := split_of_name(part)) in SPLITS), "train")
    for depth, part in enumerate(parts):
        words = [word for word in re.split(r"[\s_.-]+", part) if word]
        folded = {word.casefold() for word in words}
        folded -= {"p", "n"} if len(words) > 1 else set()
        if folded & _NEGATIVE:
            return split, None
        if folded & _POSITIVE:
            groups = [words, *([below] for below in parts[depth + 1 :])]
            naming = [[word for word in group if not _is_filler(word)] for group in groups]
            return split, next(("_".join(group) for group in naming if group), UNNAMED)
    return None


def _is_filler(word: str) -> bool:
    return word.casefold() in _POSITIVE | _FILLER or split_of_name(word) is not None
