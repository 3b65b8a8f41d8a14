"""`convert`: a data set in another format, or in new splits."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from boxwright.core.errors import InputError, require_choice
from boxwright.core.files import PathLike
from boxwright.datasets.dataset import Dataset, Finding
from boxwright.datasets.open import NoPicturesError, open_dataset
from boxwright.datasets.split_names import SPLITS
from boxwright.datasets.writing import LAYOUTS, require_unused, write_dataset


@dataclass(frozen=True)
class Conversion:
    out: Path
    format: str
    source: Dataset  # as it was read, with its findings
    splits: dict[str, dict[str, int]]  # the `images` and `boxes` written to each
    notes: list[str]  # what the format could not hold

    @property
    def errors(self) -> list[Finding]:
        return self.source.errors

    def to_dict(self) -> dict[str, object]:
        """The record that `convert --json` prints."""
        return {
            "out": str(self.out),
            "format": self.format,
            "classes": list(self.source.names),
            "splits": self.splits,
            "notes": self.notes,
            "findings": [finding.to_dict() for finding in self.source.findings],
        }


def convert(
    data: PathLike | Dataset,
    out: PathLike,
    to: str | None = None,
    *,
    split: str | Sequence[float] | None = None,
    seed: int = 0,
    labels_only: bool = False,
    format: str | None = None,
    images: PathLike | None = None,
) -> Conversion:
    """Write a repaired copy of a data set to the new folder `out`, as coco, voc, yolo or csv.

    `to` is the data set's own format by default. `split`, such as "80/10/10", deals its pictures anew.
    """
    if to is not None:
        require_choice("output format", to := to.lower(), LAYOUTS)
    shares = None if split is None else _parse_shares(split)
    require_unused(out := Path(out).expanduser())
    notes = []
    try:
        dataset = open_dataset(data, format=format, images=images)
    except NoPicturesError as error:
        if images is not None:
            raise
        dataset, labels_only = open_dataset(data, format=format, need_pictures=False), True
        notes.append(f"only labels were written: {error.cause}")
    is_lone_file = not isinstance(data, Dataset) and Path(data).is_file() and dataset.format != "yolo"
    if out.resolve().is_relative_to(dataset.root.resolve()) and not is_lone_file:
        raise InputError(
            f"{out}: lies inside the data set, which is never changed; choose a folder outside it"
        )
    if to is None and dataset.format not in LAYOUTS:
        raise InputError(f"say which format to write with --to: {', '.join(LAYOUTS)}")
    to = to or dataset.format

    splits = dict(dataset)
    if shares:
        from boxwright.datasets.splitting import divide, pooled

        splits = divide(pooled(dataset), shares, seed)
    if dataset.format == "coco":
        splits = {name: replace(part, class_ids=dataset.class_ids) for name, part in splits.items()}
        if to != "coco":
            notes.append(f"{to} has no image or category ids, outlines or licences: COCO's were not kept")
        else:
            notes.append("only boxes are written: any outlines, keypoints and licences stay in the original")
    else:  # other formats' numbers are positions, and COCO's tools expect whole numbers from 1
        splits = {
            name: replace(part, ids=range(1, len(part) + 1), class_ids=()) for name, part in splits.items()
        }
    notes += write_dataset(splits, out, to, copy_pictures=not labels_only)
    counts = {
        name: {
            "images": len(part),
            "boxes": len(part.annotations.boxes) - (to == "yolo") * int(part.annotations.crowd.sum()),
        }
        for name, part in splits.items()
    }
    return Conversion(out, to, dataset, counts, notes)


def _parse_shares(split: str | Sequence[float]) -> dict[str, float]:
    try:
        parts = re.split(r"[/:,\s-]+", split.replace("%", "").strip()) if isinstance(split, str) else split
        shares = [float(part) for part in parts]
    except ValueError:
        shares = []
    adds_up = any(math.isclose(sum(shares), whole, rel_tol=0.011) for whole in (1, 10, 100))
    if len(shares) not in (2, 3) or min(shares) < 0 or not shares[0] or not adds_up:
        raise InputError(
            f"--split takes shares of train, val and test that add up to 100, such as 80/10/10, not {split!r}"
        )
    return {name: share for name, share in zip(SPLITS, shares, strict=False) if share}
