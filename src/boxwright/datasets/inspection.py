"""What is suspect about a data set that could be read: its classes, its boxes and its pictures."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from boxwright.core.boxes import box_area
from boxwright.core.messages import abridged, counted
from boxwright.datasets.dataset import Dataset, Finding
from boxwright.datasets.inventory import fold
from boxwright.datasets.likeness import identical, near_identical, same_source, thumbnails

RARE = 10  # boxes
_USUAL_INPUT = 640  # the longer side, in pixels, that a detector scales pictures to
_TINY = 12  # pixels at that size
_SAME_PICTURE = 2  # grey levels; thumbnails this close come from one picture, saved again or resized


@dataclass(frozen=True)
class SplitCounts:
    images: int
    boxes: int
    backgrounds: int  # pictures without a box
    classes: dict[str, int]  # boxes of each class


@dataclass(frozen=True)
class BoxSizes:
    """A box's side is the square root of its area, in pixels. Small, medium and large are COCO's ranges."""

    smallest: float
    median: float
    largest: float
    small: int  # under 32
    medium: int
    large: int  # 96 and over


@dataclass(frozen=True)
class CheckResult:
    root: str
    format: str
    classes: list[str]
    splits: dict[str, SplitCounts]
    box_sizes: BoxSizes
    findings: list[Finding]
    advice: list[str]

    @property
    def errors(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.error]

    def to_dict(self) -> dict[str, Any]:
        """The record that `check --json` prints."""
        return {
            "format": self.format,
            "classes": self.classes,
            "splits": {name: vars(counts) for name, counts in self.splits.items()},
            "box_sizes": vars(self.box_sizes),
            "findings": [finding.to_dict() for finding in self.findings],
            "advice": self.advice,
        }


def inspect(dataset: Dataset) -> CheckResult:
    """Count everything, and decode every picture to find the broken and the repeated ones."""
    splits = {
        name: SplitCounts(
            len(split),
            len(split.annotations.boxes),
            int((np.diff(split.annotations.offsets) == 0).sum()),
            dict(zip(dataset.names, counts.tolist(), strict=True)),
        )
        for (name, split), counts in zip(dataset.items(), _class_counts(dataset), strict=True)
    }
    sides = np.sqrt(np.concatenate([box_area(split.annotations.boxes) for split in dataset.values()]).clip(0))
    spread = np.percentile(sides, [0, 50, 100]).round(1).tolist() if len(sides) else [0.0] * 3
    ranges = np.bincount(np.digitize(sides, [32, 96]), minlength=3).tolist()
    findings = [*dataset.findings, *label_findings(dataset), *_picture_findings(dataset)]
    advice = [*_advice(dataset, {finding.kind for finding in findings})]
    sizes = BoxSizes(*spread, *ranges)
    return CheckResult(
        str(dataset.root), dataset.format, list(dataset.names), splits, sizes, findings, advice
    )


def _class_counts(dataset: Dataset) -> NDArray[np.int64]:
    """(splits, classes) numbers of boxes."""
    return np.array(
        [np.bincount(split.annotations.labels, minlength=len(dataset.names)) for split in dataset.values()]
    )


def label_findings(dataset: Dataset) -> Iterator[Finding]:
    """The findings that need only the labels."""
    root, counts = str(dataset.root), _class_counts(dataset)
    totals = counts.sum(axis=0).tolist()
    trained = counts[list(dataset).index("train")].tolist() if "train" in dataset else totals
    for name, total, in_train in zip(dataset.names, totals, trained, strict=True):
        if total and not in_train:
            message = f"{name!r} has {counted(total, 'box', 'boxes')}, none of them in train"
            yield Finding(root, "untrained-class", message)
        elif 0 < total < RARE:
            yield Finding(
                root, "rare-class", f"{name!r} is rare: it has only {counted(total, 'box', 'boxes')}"
            )
    if unused := [name for name, total in zip(dataset.names, totals, strict=True) if not total]:
        shown = abridged(list(map(repr, unused)), 10)
        yield Finding(root, "unused-class", f"no box has {counted(len(unused), 'class', 'classes')}: {shown}")
    for one, other in similar_names(dict(zip(dataset.names, totals, strict=True))):
        yield Finding(
            root, "similar-class-names", f"{one!r} and {other!r} may be one class, spelled two ways"
        )
    if (share := _tiny_share(dataset)) > 0.25:
        message = (
            f"{share:.0%} of the boxes are under {_TINY} pixels once a picture is scaled to {_USUAL_INPUT}"
        )
        yield Finding(root, "tiny-objects", message)


def similar_names(counts: dict[str, int]) -> list[tuple[str, str]]:
    """Names that differ by case, punctuation or a plural, or by a slip of the finger."""
    plain = {name: re.sub(r"[\W_]+", "", fold(name)) for name in counts}
    neighbours = defaultdict(list)  # names one edit apart meet when each loses at most one letter
    for name, text in plain.items():
        shortened = {
            text[:cut] + text[cut + 1 :] for cut in range(min(len(text), 64)) if not text[cut].isdigit()
        }
        for key in {text, *shortened} - {""}:
            neighbours[key].append(name)
    pairs: dict[tuple[str, str], None] = {}
    for names in neighbours.values():
        for one, other in combinations(names[:8], 2):
            short, long = sorted((plain[one], plain[other]), key=len)
            few, many = sorted((counts[one], counts[other]))
            # `mouse` and `house` are both real; a slip is in a long word, or much rarer than the right name.
            slip = len(short) >= 7 or (len(long) >= 4 and short[0] == long[0] and 0 < 10 * few <= many)
            if long in (short, short + "s") or (slip and short.isalpha() and long.isalpha()):
                pairs[one, other] = None
    return list(pairs)


def _tiny_share(dataset: Dataset) -> float:
    tiny = []
    for split in dataset.values():
        longer = split.sizes.max(axis=1, initial=0)[split.annotations.picture_of_box]
        scale = np.minimum(1, _USUAL_INPUT / longer.clip(1))
        tiny.append((box_area(split.annotations.boxes) * scale**2 < _TINY**2) & (longer > _USUAL_INPUT))
    boxes = np.concatenate(tiny)
    return float(boxes.mean()) if len(boxes) else 0


def _picture_findings(dataset: Dataset) -> Iterator[Finding]:
    paths = [path for split in dataset.values() for path in split.paths]
    homes = [name for name, split in dataset.items() for _ in split.paths]
    small, failures = thumbnails(paths)
    for index, error in failures.items():
        yield Finding.unreadable(paths[index], error)

    links = [(group[0], index, "is identical to") for group in identical(paths) for index in group[1:]]
    for _, *pair in near_identical(paths, small):
        if np.ptp(small[pair], axis=0).max() <= _SAME_PICTURE:
            links.append((min(pair), max(pair), "looks the same as"))
    # Augmented copies within one split are made on purpose.
    links += [
        (group[0], index, "is named as a copy of")
        for group in same_source(paths)
        for index in group[1:]
        if homes[index] != homes[group[0]]
    ]
    reported = set()
    for original, copy, relation in links:
        across = homes[original] != homes[copy]
        if (copy, across) not in reported:
            reported.add((copy, across))
            kind = "duplicate" if relation == "is identical to" else "near-duplicate"
            if across:
                other = f"{paths[original]} in {homes[original]}"
                message = f"in {homes[copy]}, {relation} {other}, which inflates the score"
                yield Finding(paths[copy], f"{kind}-across-splits", message)
            else:
                yield Finding(paths[copy], kind, f"{relation} {paths[original]}")


def _advice(dataset: Dataset, kinds: set[str]) -> Iterator[str]:
    if "tiny-objects" in kinds:
        yield "Many objects are tiny: train with a larger --size, and predict in tiles with --tile."
    if kinds & {"duplicate-across-splits", "near-duplicate-across-splits", "untrained-class"}:
        yield "`boxwright convert DATA OUT --split 80/10/10` makes balanced splits that keep copies together."
    if "similar-class-names" in kinds:
        yield "If two names mean one class, rename one: a detector is scored on telling them apart."
    if "rare-class" in kinds:
        yield f"A class with under {RARE} boxes is learnt badly and scored unreliably: label more of it."
    if "val" not in dataset:
        yield "There is no validation split, so `train` will hold one out."
    if "test" not in dataset:
        yield "There is no test split. Scores on validation are a little high, since it picks the best epoch."
