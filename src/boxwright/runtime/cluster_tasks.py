"""What runs inside a Dask cluster. The scheduler and the workers import this module."""

import os
import threading
import time
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import cloudpickle
from distributed import Scheduler, SchedulerPlugin, WorkerPlugin, get_worker

from boxwright.core.errors import FailureError, InputError

# Dask runs a task on each of its threads, so the libraries must not start more of their own.
ONE_THREAD = dict.fromkeys(
    ("ORT_INTRA_OP_NUM_THREADS", "NUMBA_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1"
)
_opening = threading.Lock()


@dataclass(frozen=True)
class SharedFile:
    """A picture that a worker reads itself, provided that it has the same file under this path."""

    path: str
    stamp: tuple[int, int]


@dataclass(frozen=True)
class Chunk:
    job: str
    pictures: list[Any]  # each a `SharedFile`, a file's bytes or a `Picture`; None is one to pass over


class Job(WorkerPlugin):
    """A detector and what to ask it. Dask hands a plugin to each worker once, also to one that joins late."""

    def __init__(self, detector: Any, look: Any) -> None:
        self.packed, self.version = cloudpickle.dumps((detector, look)), version("boxwright")
        self.unpacked: Any = None

    def open(self) -> Any:
        """Loading waits for the first task, since it would block the worker's heartbeat in `setup`."""
        with _opening:
            if self.unpacked is None:
                if (own := version("boxwright")) != self.version:
                    raise InputError(f"a worker has boxwright {own}, and this is {self.version}")
                for name, value in ONE_THREAD.items():
                    os.environ.setdefault(name, value)
                import cv2

                cv2.setNumThreads(1)
                self.unpacked, self.packed = cloudpickle.loads(self.packed), b""
        return self.unpacked


class Tidy(SchedulerPlugin):
    """Takes a job off the workers when its client goes, even if the client was killed."""

    def __init__(self, client: str, job: str) -> None:
        self.client, self.name = client, job

    def remove_client(self, scheduler: Scheduler, client: str) -> None:
        if client == self.client:
            scheduler.remove_plugin(self.name)
            if self.name in scheduler.worker_plugins:
                scheduler.loop.add_callback(scheduler.unregister_worker_plugin, None, self.name)


def examine_chunk(chunk: Chunk) -> tuple[list[Any], float] | None:
    """Each picture's result, or None if it is unreadable, and the seconds that they took.

    The whole answer is None if this worker does not have the client's files.
    """
    worker = get_worker()
    try:
        detector, look = worker.plugins[chunk.job].open()
        return _examine(detector, look, chunk.pictures)
    except OSError as error:  # the client would take it for a failure of its own connection
        raise FailureError(f"the worker at {worker.address} failed: {error}") from error


def _examine(detector: Any, look: Any, pictures: list[Any]) -> tuple[list[Any], float] | None:
    from boxwright.runtime.sources import file_stamp

    if any(isinstance(each, SharedFile) and file_stamp(each.path) != each.stamp for each in pictures):
        return None

    def examine(source: Any) -> Any:
        try:
            picture = detector.read(source.path if isinstance(source, SharedFile) else source)
        except InputError:
            return None
        return look(detector, picture)

    started = time.perf_counter()
    results = [None if source is None else examine(source) for source in pictures]
    return results, time.perf_counter() - started
