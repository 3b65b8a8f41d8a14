"""The pictures of a comparison: chosen once, recognised again, and handed to each model's process."""

import hashlib
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from boxwright.api.evaluate import splits_to_score
from boxwright.core.annotations import Annotations
from boxwright.core.errors import InputError
from boxwright.datasets.dataset import Dataset, Split
from boxwright.datasets.split_names import split_of_name
from boxwright.datasets.training_splits import training_splits
from boxwright.runtime.sources import file_digest


def choose_pictures(dataset: Dataset, wanted: str | None, seed: int, trains: bool) -> tuple[Dataset, Dataset]:
    """What every model learns from, and the one split that all are scored on.

    That is validation unless another is `wanted`: a model that was chosen on test has no honest score left.
    """
    splits = {}
    if trains or ("train" in dataset and not dataset["train"].annotations.ignored.all()):
        splits["train"], splits["val"] = training_splits(dataset, seed)
    if splits and split_of_name(wanted or "val") == "val":
        scored = splits["val"]
    else:
        scored = dataset[splits_to_score(dataset, wanted or ("val" if "val" in dataset else None))[0]]
    if scored.annotations.ignored.all():
        raise InputError(f"{dataset.root}: the {scored.name} split has no boxes to score against")
    bare = replace(dataset, findings=[])
    return replace(bare, splits=splits), replace(bare, splits={scored.name: scored})


def evenly_spaced(items: Iterable[Any], most: int) -> list[Any]:
    listed = list(items)
    return [listed[index] for index in np.linspace(0, len(listed) - 1, min(most, len(listed)), dtype=int)]


def data_digest(dataset: Dataset) -> str:
    """Changes with any label or picture, but not when the data set is moved."""
    digest = hashlib.sha256(ascii(list(dataset.names)).encode())
    for split in dataset.values():
        digest.update(",".join(map(file_digest, split.paths)).encode())
        for column in vars(split.annotations).values():
            digest.update(column.tobytes())
    return digest.hexdigest()


def to_plain(dataset: Dataset) -> dict[str, Any]:
    """`dataset` as lists and dictionaries, for JSON."""
    splits = {
        key: {
            **{field: list(getattr(split, field)) for field in ("paths", "ids", "class_ids")},
            "name": split.name,
            "sizes": split.sizes.tolist(),
            "truth": [(column.tolist(), column.dtype.name) for column in vars(split.annotations).values()],
        }
        for key, split in dataset.items()
    }
    return {
        "head": [str(dataset.root), dataset.format, list(dataset.names), list(dataset.class_ids)],
        "splits": splits,
    }


def from_plain(plain: dict[str, Any]) -> Dataset:
    root, format, names, class_ids = plain["head"]
    splits = {}
    for key, split in plain["splits"].items():
        offsets, boxes, *others = (np.array(values, kind) for values, kind in split["truth"])
        truth = Annotations(offsets, boxes.reshape(-1, 4), *others)
        sizes = np.array(split["sizes"], np.int64)
        splits[key] = Split(
            split["name"], names, split["paths"], split["ids"], sizes, truth, split["class_ids"]
        )
    return Dataset(Path(root), format, names, class_ids, splits)
