"""Which split a folder or file name speaks of."""

import os
import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import takewhile

SPLITS = ("train", "val", "test")
TRAINVAL = "trainval"  # train, unless the picture is also given as val

_WORDS = {
    **dict.fromkeys(("train", "training", "trainset", "trainingset", "traindata", "trainimages"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "validate", "valset", "validset", "minival"), "val"),
    **dict.fromkeys(("test", "testing", "tests", "testset", "testdata", "testimages"), "test"),
    "trainval": TRAINVAL,
}
_WHOLE_NAMES = {"dev": "val", "eval": "val", "evaluation": "val"}  # too common to count inside longer names
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")


def split_of_name(name: str) -> str | None:
    """`val` for `instances_val2017` or `Validation`; None for `latest` or `train_test_split`."""
    named = {_WORDS[word] for word in map(str.lower, _WORD.findall(name)) if word in _WORDS}
    if named == {"train", "val"}:
        return TRAINVAL
    return named.pop() if len(named) == 1 else _WHOLE_NAMES.get(name.lower())


@lru_cache(maxsize=4096)
def split_of_path(path: str, root: str) -> str | None:
    """The split named by the last part of `path` that names one, not counting what it shares with `root`."""
    parts = path.split(os.sep)
    for part in reversed(parts[shared_start(parts, root.split(os.sep)) :]):
        # CVAT's exports use this folder name for whatever they hold.
        if part != "obj_train_data" and (split := split_of_name(part)):
            return split
    return None


def shared_start(first: Sequence[str], second: Sequence[str]) -> int:
    """How many parts two paths have in common before they differ."""
    return sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], zip(first, second, strict=False)))
