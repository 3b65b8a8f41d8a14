"""Seeded splits that are balanced by class and keep look-alike pictures on one side."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from boxwright.core.annotations import Annotations
from boxwright.core.errors import InputError
from boxwright.core.messages import counted
from boxwright.datasets.dataset import Dataset, Split
from boxwright.datasets.likeness import identical, near_identical, same_source, thumbnails

Indices = NDArray[np.int64]
Link = tuple[int, int]


def hold_out(split: Split, fraction: float, seed: int) -> tuple[Split, Split]:
    """The rest of `split`, and about `fraction` of it as `val`."""
    if not 0 < fraction < 1:
        raise InputError(f"the share to hold out must lie between 0 and 1, not {fraction}")
    rest, held = partition(split, [1 - fraction, fraction], seed)
    return split.subset(rest), split.subset(held, "val")


def divide(split: Split, shares: Mapping[str, float], seed: int) -> dict[str, Split]:
    """Splits with the given names and about the given shares of the pictures."""
    parts = partition(split, list(shares.values()), seed)
    return {name: split.subset(part, name) for name, part in zip(shares, parts, strict=True)}


def pooled(dataset: Dataset) -> Split:
    """All the splits as one, in which a file that several of them share appears once."""
    splits = list(dataset.values())
    truths = [split.annotations for split in splits]
    offsets = np.cumsum(np.concatenate([[0], *(np.diff(truth.offsets) for truth in truths)]))
    columns = ("boxes", "labels", "areas", "crowd", "difficult")
    everything = Split(
        "train",
        dataset.names,
        [path for split in splits for path in split.paths],
        [id for split in splits for id in split.ids],
        np.concatenate([split.sizes for split in splits]),
        Annotations(
            offsets, *(np.concatenate([getattr(truth, name) for truth in truths]) for name in columns)
        ),
        dataset.class_ids,
    )
    return everything.subset(list({path: index for index, path in enumerate(everything.paths)}.values()))


def copies_of_test(dataset: Dataset) -> dict[str, Indices]:
    """For `train` and `val`, the positions of the pictures that are byte-identical to a test picture."""
    test = list(dataset["test"].paths) if "test" in dataset else []
    copies = {}
    for name in ("train", "val"):
        if name in dataset:
            groups = identical([*test, *dataset[name].paths]) if test else []
            found = [index - len(test) for group in groups if group[0] < len(test) for index in group]
            copies[name] = np.array(sorted(index for index in found if index >= 0), dtype=np.int64)
    return copies


def partition(split: Split, shares: Sequence[float], seed: int) -> list[Indices]:
    """The pictures of each part. No part is empty, and the first gets whatever is too rare to share."""
    if len(split) < len(shares):
        raise InputError(f"{counted(len(split), 'picture')} cannot be divided into {len(shares)} splits")
    targets = _targets(len(split), shares)
    copies = [link for group in identical(split.paths) + same_source(split.paths) for link in pairwise(group)]
    alike = [(one, other) for _, one, other in near_identical(split.paths, thumbnails(split.paths)[0])]

    # With a fixed camera everything looks alike. Groups are then cut at their weakest links, and
    # known copies are parted only if nothing else gives a split.
    small, unlimited = max(1, int(targets.min()) // 2), len(split)
    for copy_limit, alike_limit in (
        (unlimited, unlimited),
        (unlimited, small),
        (unlimited, 1),
        (small, 1),
        (1, 1),
    ):
        groups = _groups(len(split), [(copies, copy_limit), (alike, alike_limit)])
        parts = _deal(groups, split.annotations, targets, seed)
        sizes = np.bincount(parts, minlength=len(shares))
        boxes = np.bincount(parts, np.diff(split.annotations.offsets), len(shares))
        fair = (sizes >= targets / 3).all() and sizes[0] >= targets[0] / 2
        if (fair or (alike_limit == 1 and sizes[0] >= targets[0] / 4 and sizes.all())) and (
            boxes[0] or not boxes.any()
        ):
            break
    return [np.flatnonzero(parts == part) for part in range(len(shares))]


def _targets(count: int, shares: Sequence[float]) -> Indices:
    """Whole numbers of pictures that add up to `count`, each at least 1."""
    exact = np.array(shares) / sum(shares) * count
    targets = np.maximum(1, exact.round().astype(np.int64))
    while excess := int(targets.sum()) - count:
        targets[targets.argmax()] -= np.sign(excess)
    return targets


def _groups(count: int, stages: list[tuple[list[Link], int]]) -> Indices:
    """Each picture's group: links are joined in order, unless the group would pass that stage's limit."""
    parents, sizes = list(range(count)), [1] * count

    def root(index: int) -> int:
        while parents[index] != index:
            parents[index] = parents[parents[index]]
            index = parents[index]
        return index

    for links, limit in stages:
        for link in links:
            one, other = map(root, link)
            if one != other and sizes[one] + sizes[other] <= limit:
                parents[other] = one
                sizes[one] += sizes[other]
    return np.unique([root(index) for index in range(count)], return_inverse=True)[1]


def _deal(groups: Indices, annotations: Annotations, targets: Indices, seed: int) -> Indices:
    """Each picture's part. A group goes where there is room and its classes are most lacking."""
    sizes = np.bincount(groups)
    # Showing nothing counts as one more class, so that background pictures are shared out too.
    background = np.flatnonzero(np.diff(annotations.offsets) == 0)
    labels = np.concatenate([annotations.labels + 1, np.zeros(len(background), dtype=np.int64)])
    owners = groups[np.concatenate([annotations.picture_of_box, background])]
    totals = np.bincount(labels)
    keys, counts = np.unique(owners * len(totals) + labels, return_counts=True)
    classes = keys % len(totals)
    portions = counts / totals[classes]
    starts = np.searchsorted(keys // len(totals), np.arange(len(sizes) + 1))

    # Large groups, crowded pictures and rare classes are hardest to place, so they go first.
    weight = np.log2(np.add.reduceat(portions, starts[:-1])).round()
    order = np.lexsort(
        (np.random.default_rng(seed).random(len(sizes)), -weight, -(2 * sizes // targets.min()))
    )
    shares, room = targets / targets.sum(), targets.copy()
    held = np.zeros((len(targets), len(totals)))
    parts = np.zeros(len(sizes), dtype=np.int64)
    for group in order.tolist():
        own, portion = classes[starts[group] : starts[group + 1]], portions[starts[group] : starts[group + 1]]
        fullness = (held[:, own] + portion / 2) @ portion / shares
        fits = room >= sizes[group]
        parts[group] = part = np.where(fits, fullness, np.inf).argmin() if fits.any() else room.argmax()
        held[part, own] += portion
        room[part] -= sizes[group]
    _fill_empty_parts(parts, sizes, np.maximum.reduceat(classes, starts[:-1]) > 0, len(targets))
    return parts[groups]


def _fill_empty_parts(parts: Indices, sizes: Indices, has_boxes: NDArray[np.bool_], count: int) -> None:
    """Give each part a group with boxes, or failing that any group, from a part that has several."""
    for wanted in (has_boxes, np.ones_like(has_boxes)):
        for part in range(count):
            members = np.bincount(parts[wanted], minlength=count)
            if not members[part] and members.max() > 1:
                spare = np.flatnonzero(wanted & (parts == members.argmax()))
                parts[spare[sizes[spare].argmin()]] = part
