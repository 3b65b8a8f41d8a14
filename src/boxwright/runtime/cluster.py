"""Pictures examined by a Dask cluster's workers, with the results in order and in constant memory.

Pictures go out in chunks, a few for each worker thread at a time. Dask redoes a lost worker's chunks, and a
chunk's results are taken exactly once, when its turn comes.
"""

import asyncio
import logging
import os
import re
import time
import uuid
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, wait
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from subprocess import Popen
from typing import Any

import dask
from dask.system import CPU_COUNT
from distributed import Client, KilledWorker
from distributed.client import ClosedClientError
from distributed.utils import silence_logging_cmgr

from boxwright.core.detections import Detections
from boxwright.core.errors import FailureError, InputError
from boxwright.core.messages import counted, say
from boxwright.media.pictures import MAX_FILE_BYTES, Picture, Source
from boxwright.runtime.batch import Look, examine
from boxwright.runtime.cluster_tasks import Chunk, Job, SharedFile, Tidy, examine_chunk
from boxwright.runtime.detector import Detector
from boxwright.runtime.local_cluster import local_cluster
from boxwright.runtime.sources import file_stamp

CHUNK_SECONDS = 0.25  # long beside the few milliseconds that Dask spends on a task
CONNECT_SECONDS = 10
MOST_LOCAL_WORKERS = 256
_CHUNK_PICTURES, _CHUNK_BYTES = 128, 8 << 20
_CHUNKS_PER_THREAD, _BYTES_UNDER_WAY = 4, 256 << 20
_LOCAL = re.compile(r"local(?::(\d+))?", re.IGNORECASE)


@contextmanager
def open_cluster(address: str, detector: Detector, look: Look) -> Iterator["Cluster"]:
    """The workers of the scheduler at `address`, or of 'local' or 'local:N', ready to run `look`."""
    try:
        job = Job(detector, look)
    except Exception as error:  # whatever the detector's parts raise when they are copied
        raise InputError(
            f"a loaded model of this kind cannot be sent to a cluster ({error}): give its file or run folder"
        ) from error
    with ExitStack() as stack:
        stack.enter_context(silence_logging_cmgr(logging.CRITICAL))  # what matters arrives as an exception
        scheduler: Any = address
        processes: list[Popen] = []
        if local := _LOCAL.fullmatch(address):
            count = int(local[1] or min(CPU_COUNT, MOST_LOCAL_WORKERS))
            if not 1 <= count <= MOST_LOCAL_WORKERS:
                raise InputError(f"--cluster local:N starts 1 to {MOST_LOCAL_WORKERS} workers, not {count}")
            scheduler, processes = stack.enter_context(local_cluster(count))
        try:
            client = stack.enter_context(Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False))
        except (OSError, ValueError, RuntimeError) as error:
            raise InputError(
                f"--cluster {address}: no Dask scheduler answers ({error}); "
                "give its address, such as tcp://HOST:8786, or 'local'"
            ) from error
        name = f"boxwright-{uuid.uuid4().hex}"
        try:
            client.register_plugin(Tidy(client.id, name), name=name)
            client.register_plugin(job, name=name)
        except ImportError as error:
            raise InputError(
                f"--cluster {address}: the scheduler and every worker need boxwright installed ({error})"
            ) from error
        del job
        yield Cluster(client, name, detector, look, processes)


@dataclass
class _Sent:
    sources: list[Source | Picture]
    future: Future
    size: int  # the bytes that went with it


class Cluster:
    def __init__(
        self, client: Client, job: str, detector: Detector, look: Look, processes: Sequence[Popen] = ()
    ) -> None:
        self.client, self.job, self.detector, self.look = client, job, detector, look
        self.processes = processes
        self.shares_files = True  # until a worker says otherwise
        self.chunk_pictures = 1  # until a chunk has been timed
        self.threads: dict[str, int] = {}  # by worker
        self.counted_at, self.waiting = -float("inf"), False

    def examine(self, sources: Iterable[Source | Picture]) -> Generator[Detections | InputError, None, None]:
        """Each picture's result, or the reason that it is unreadable."""
        waiting, sent = iter(sources), deque[_Sent]()
        try:
            while True:
                # A finished chunk goes first, since a live source may be slow to give the next.
                is_ready = bool(sent) and sent[0].future.done()
                if not is_ready and self._has_room(sent) and (chunk := self._send(waiting)):
                    sent.append(chunk)
                elif sent:
                    yield from self._receive(sent.popleft())
                else:
                    return
        except (CancelledError, asyncio.CancelledError, ClosedClientError, OSError) as error:
            raise FailureError("the connection to the Dask scheduler was lost") from error

    def _has_room(self, sent: Sequence[_Sent]) -> bool:
        self._count_workers()
        wanted = _CHUNKS_PER_THREAD * max(1, sum(self.threads.values()), len(self.processes))
        return len(sent) < wanted and sum(chunk.size for chunk in sent) < _BYTES_UNDER_WAY

    def _count_workers(self) -> None:
        if self.client.status != "running":
            raise ClosedClientError
        if time.monotonic() - self.counted_at < 1:
            return
        before, self.threads, self.counted_at = self.threads, self.client.nthreads(), time.monotonic()
        if self.processes and all(process.poll() is not None for process in self.processes):
            raise FailureError("every local worker has stopped; if memory ran out, try --cluster local:1")
        if lost := before.keys() - self.threads.keys():
            say(f"Lost {counted(len(lost), 'worker')}; the unfinished pictures are redone.")
        was_waiting, self.waiting = self.waiting, not (self.threads or self.processes)
        if self.waiting and not was_waiting:
            say("The scheduler has no workers; waiting for one.")

    def _send(self, waiting: Iterator[Source | Picture]) -> _Sent | None:
        """Hand the next few pictures to the cluster, if any are left."""
        sources, pictures, size = [], [], 0
        for source in waiting:
            sources.append(source)
            pictures.append(packed := self._pack(source))
            size += len(packed) if isinstance(packed, bytes) else 0
            size += packed.pixels.nbytes if isinstance(packed, Picture) else 0
            if len(sources) >= self.chunk_pictures or size >= _CHUNK_BYTES:
                break
        if not sources:
            return None
        running = self._run(Chunk(self.job, pictures))
        return _Sent(sources, asyncio.run_coroutine_threadsafe(running, self.client.loop.asyncio_loop), size)

    async def _run(self, chunk: Chunk) -> Any:
        """Runs in the client's thread, so a result is fetched as soon as it is there.

        In the main thread, the finaliser of Dask's future would now and then swallow a Ctrl-C.
        """
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "4 GB"}):
            future = self.client.submit(examine_chunk, chunk, pure=False)
        return await future

    def _pack(self, source: Source | Picture) -> SharedFile | bytes | Picture | None:
        with suppress(OSError, InputError):
            if not isinstance(source, str):
                return source if isinstance(source, bytes) else self.detector.read(source)
            if (stamp := file_stamp(source)) and stamp[0] <= MAX_FILE_BYTES:
                absolute = os.path.join(os.getcwd(), source)
                return SharedFile(absolute, stamp) if self.shares_files else Path(source).read_bytes()
        return None

    def _receive(self, chunk: _Sent) -> Iterator[Detections | InputError]:
        if (answer := self._wait_for(chunk)) is None:
            self.shares_files, sources = False, iter(chunk.sources)
            while again := self._send(sources):
                yield from self._receive(again)
            return
        results, seconds = answer
        fitting = CHUNK_SECONDS * len(results) / max(seconds, 1e-6)
        self.chunk_pictures = max(1, min(round(fitting), 4 * len(results), _CHUNK_PICTURES))
        for source, found in zip(chunk.sources, results, strict=True):
            if found is None:  # tried here too, so that the outcome is one process's, word for word
                yield examine(self.detector, self.look, source)
            else:
                yield replace(found, names=self.detector.names)

    def _wait_for(self, chunk: _Sent) -> Any:
        while not wait([chunk.future], timeout=1).done:
            self._count_workers()
        try:
            return chunk.future.result()
        except KilledWorker as error:
            first = chunk.sources[0] if isinstance(chunk.sources[0], str) else "one in memory"
            raise FailureError(
                f"several workers died on the same {counted(len(chunk.sources), 'picture')}, starting "
                f"with {first}; they may need more memory"
            ) from error
