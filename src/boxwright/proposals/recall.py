"""How good proposals are: their recall against their number, and whether filtering windows with them pays."""

import time
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from boxwright.core.boxes import box_iou
from boxwright.core.errors import InputError
from boxwright.datasets.dataset import Sample
from boxwright.media.pictures import Picture, read_picture
from boxwright.media.scaling import fitted_size
from boxwright.proposals.proposer import Proposer
from boxwright.proposals.windows import count_windows
from boxwright.runtime.detector import Detector

IOUS = (0.5, 0.7)
_COUNTS = (1, 10, 30, 100, 300, 1000, 3000, 10_000)


@dataclass(frozen=True)
class Filtering:
    """A detector spends D on each of N windows; a filter spends d on each, and passes n on to the detector.

    Filtering costs N d + n D in place of N D, so it pays only if n/N + d/D is under 1.
    """

    windows: float  # N
    kept: float  # n
    detector_seconds: float  # D
    filter_seconds: float  # d

    @property
    def relative_cost(self) -> float:
        return self.kept / self.windows + self.filter_seconds / self.detector_seconds

    @property
    def pays(self) -> bool:
        return self.relative_cost < 1


@dataclass(frozen=True)
class Recall:
    """A proposer's results on labelled pictures. Classes play no part, and ignored objects do not count."""

    method: str
    split: str
    pictures: int
    objects: int
    proposals: float  # per picture
    seconds: float  # per picture, decoding aside
    counts: list[int]
    recall: dict[float, list[float]]  # by IoU: the share of objects that the first `count` boxes find
    filtering: Filtering | None
    unreadable: list[str]

    def to_dict(self) -> dict[str, Any]:
        """The record that `propose --data --json` prints."""
        record = asdict(self) | {"recall": {str(iou): shares for iou, shares in self.recall.items()}}
        if self.filtering:
            record["filtering"] |= {
                "relative_cost": self.filtering.relative_cost,
                "pays": self.filtering.pays,
            }
        return record


def boxes_needed(objects: np.ndarray, ranked: np.ndarray) -> np.ndarray:
    """(objects, IOUS): how many of the `ranked` boxes it takes to find each object; infinite if none does."""
    hits = box_iou(objects, ranked)[:, None] >= np.array(IOUS)[:, None]
    return np.where(hits, np.arange(1, len(ranked) + 1), np.inf).min(axis=2, initial=np.inf)


def measure_recall(
    proposer: Proposer, samples: Iterable[Sample], split: str, top: int, detector: Detector | None = None
) -> Recall:
    needed, unreadable = [], []
    costs: list[tuple[int, int, float, float]] = []
    for sample in samples:
        try:
            picture = proposer.read(sample.path) if detector is None else read_picture(sample.path)
        except InputError as error:
            unreadable.append(str(error))
            continue
        warm = bool(costs)
        found, proposing = _timed(lambda picture: proposer.propose(picture, top), picture, warm)
        detecting = _timed(detector.detect, picture, warm)[1] if detector else 0.0
        size = min(proposer.card.size, max(picture.width, picture.height))
        windows = max(count_windows(*fitted_size(picture.width, picture.height, size)), len(found), 1)
        needed.append(boxes_needed(sample.boxes[~sample.ignored], found.boxes))
        costs.append((len(found), windows, proposing, detecting))
    if not costs:
        raise InputError("\n  ".join([f"no picture of the {split} split could be read", *unreadable[:1]]))
    ranks = np.concatenate(needed)
    if not len(ranks):
        raise InputError(f"the {split} split has no labelled object, so recall is undefined")

    counts = [count for count in _COUNTS if count < top] + [top]
    recall = (ranks[:, :, None] <= counts).mean(axis=0).tolist()
    kept, windows, proposing, detecting = np.mean(costs, axis=0).tolist()
    return Recall(
        method=proposer.card.model,
        split=split,
        pictures=len(costs),
        objects=len(ranks),
        proposals=kept,
        seconds=proposing,
        counts=counts,
        recall=dict(zip(IOUS, recall, strict=True)),
        filtering=Filtering(windows, kept, detecting / windows, proposing / windows) if detector else None,
        unreadable=unreadable,
    )


def _timed(job: Callable[[Picture], Any], picture: Picture, warm: bool) -> tuple[Any, float]:
    if not warm:  # the first call loads compiled code, which is no cost of a picture
        job(picture)
    start = time.perf_counter()
    return job(picture), time.perf_counter() - start
