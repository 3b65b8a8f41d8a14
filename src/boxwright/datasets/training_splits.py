"""The pictures that a run learns from and is judged on. Test pictures are never among them."""

from dataclasses import dataclass
from typing import Any

from boxwright.datasets.dataset import Dataset, Split


@dataclass(frozen=True)
class Outcome:
    """What training hands back once the model files are written."""

    validation: Split
    history: list[dict[str, Any]]  # per epoch: epoch, seconds, loss, AP and AP50
    details: dict[str, Any]  # added to metrics.json
    complete: bool = True  # false after Ctrl-C


def training_splits(dataset: Dataset, seed: int) -> tuple[Split, Split]:
    return dataset["train"], dataset["val"]
