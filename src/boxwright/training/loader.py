"""Having the next batches ready. They are the same batches however they are made.

| made by | when |
|---|---|
| worker processes, while the step runs | on a GPU, which would otherwise wait for them |
| several threads, between steps | when pictures are decoded from disk and the cores are needed for the step |
| the loop itself | otherwise |
"""

import itertools
import os
import signal
import sys
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import cv2
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from boxwright.nn.network import Targets
from boxwright.training.batches import MOSAIC_UNTIL, Batches

MOST_WORKERS = 8
Batch = tuple[Tensor, Targets]


def choose_workers(device: torch.device) -> int:
    """Only on Linux can a worker be forked safely, and so share the cached pictures without a copy."""
    if device.type != "cuda" or sys.platform != "linux":
        return 0
    cores = len(os.sched_getaffinity(0)) // int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    return max(1, min(MOST_WORKERS, cores - 1))


class Loader:
    """Gives `batches.make(step, progress)`, and is quick if each step is `stride` after the last."""

    def __init__(self, batches: Batches, device: torch.device, stride: int = 1) -> None:
        self.batches, self.device, self.stride = batches, device, stride
        self.workers = choose_workers(device)
        self._coming: Generator[Batch, None, None] | None = None
        self._expected: tuple[int, bool] | None = None

    def get(self, step: int, progress: float) -> Batch:
        # Progress may follow the clock and so cannot be foreseen, but a batch heeds only this much of it.
        mosaics = progress < MOSAIC_UNTIL
        if self._coming is None or self._expected != (step, mosaics):
            self.close()
            self._coming = (self._from_workers if self.workers else self._from_here)(step, progress)
        self._expected = step + self.stride, mosaics
        return next(self._coming)

    def close(self) -> None:
        if self._coming is not None:
            self._coming.close()
            self._coming = None

    def _from_here(self, first: int, progress: float) -> Generator[Batch, None, None]:
        steps, threads = itertools.count(first, self.stride), min(MOST_WORKERS, torch.get_num_threads())
        if threads == 1 or (self.device.type == "cpu" and self.batches.pictures.holds_all):
            yield from (self.batches.make(step, progress) for step in steps)
        with ThreadPoolExecutor(threads, "boxwright-batch") as pool:
            while True:
                several = itertools.islice(steps, 2 * threads)
                yield from list(pool.map(self.batches.make, several, itertools.repeat(progress)))

    def _from_workers(self, first: int, progress: float) -> Generator[Batch, None, None]:
        loader = DataLoader(
            _Steps(self.batches, progress),
            batch_size=None,
            sampler=range(first, sys.maxsize, self.stride),
            num_workers=self.workers,
            pin_memory=self.device.type == "cuda",
            worker_init_fn=_start_worker,
            multiprocessing_context="fork",
            generator=torch.Generator(),  # or starting it would draw from the network's
        )
        for pictures, targets, unreadable in loader:
            self.batches.pictures.leave_out(unreadable)
            yield pictures, targets


class _Steps(Dataset):
    def __init__(self, batches: Batches, progress: float) -> None:
        self.batches, self.progress = batches, progress

    def __getitem__(self, step: int) -> tuple[Tensor, Targets, dict[int, str]]:
        pictures = self.batches.pictures
        pictures.speaks, known = False, len(pictures.unreadable)  # the main process says each once
        batch = self.batches.make(step, self.progress)
        return *batch, dict(itertools.islice(pictures.unreadable.items(), known, None))


def _start_worker(_: Any) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the loop finishes its step first
    cv2.setNumThreads(0)  # OpenCV's threads did not survive the fork
