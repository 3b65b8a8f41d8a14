"""The pictures that a run learns from and is judged on. Test pictures are never among them."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from boxwright.core.errors import InputError
from boxwright.core.messages import counted, say
from boxwright.datasets.dataset import Dataset, Split
from boxwright.datasets.splitting import copies_of_test, hold_out

VALIDATION_SHARE = 0.2
MOST_HELD_OUT = 1000


@dataclass(frozen=True)
class Outcome:
    """What training hands back once the model files are written."""

    validation: Split
    history: list[dict[str, Any]]  # per epoch: epoch, seconds, loss, AP and AP50
    details: dict[str, Any]  # added to metrics.json
    complete: bool = True  # false after Ctrl-C


def training_splits(dataset: Dataset, seed: int) -> tuple[Split, Split]:
    """The training and validation pictures. Without the latter, a seeded part is held out."""
    splits = {}
    for name, copies in copies_of_test(dataset).items():
        split = dataset[name].subset(np.setdiff1d(np.arange(len(dataset[name])), copies))
        if len(copies):
            say(f"Left out of {name}: {counted(len(copies), 'picture')} that the test split has too.")
        if _has_objects(split):
            splits[name] = split
    if "train" not in splits:
        raise InputError(
            f"{dataset.root}: no training picture has a box to learn from (splits: {', '.join(dataset)}); "
            "`boxwright convert --split 80/10/10` deals the pictures out anew"
        )
    train = splits["train"]
    if "val" in splits:
        return train, splits["val"]
    if len(train) > 1:
        rest, held = hold_out(train, min(VALIDATION_SHARE, MOST_HELD_OUT / len(train)), seed)
        if _has_objects(rest) and _has_objects(held):
            say(f"No validation labels: holding out {len(held):,} of the {len(train):,} training pictures.")
            return rest, held
    say("Too few pictures to hold any out: scores are on the training pictures, and flatter the model.")
    return train, train


def _has_objects(split: Split) -> bool:
    return not split.annotations.ignored.all()
