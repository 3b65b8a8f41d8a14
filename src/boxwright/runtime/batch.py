"""Running a detector over many pictures, decoding the next ones while it works on this one."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from functools import partial
from itertools import islice
from typing import Any

from boxwright.core.detections import Detections
from boxwright.core.errors import InputError
from boxwright.media.pictures import Picture, Source
from boxwright.runtime.detector import Detector

Look = Callable[[Detector, Picture], Detections]  # what a detector is asked about each picture

_MOST_AHEAD = 4
_BYTES_AHEAD = 128 << 20


def ask(method: str, detector: Detector, picture: Picture, **options: Any) -> Detections:
    """`partial(ask, "detect", threshold=0.5)` is a `Look` that can be sent to another process."""
    return getattr(detector, method)(picture, **options)


def examine(detector: Detector, look: Look, source: Source | Picture) -> Detections | InputError:
    """The result for `source`, or the reason that it is unreadable."""
    picture = _read(detector, source)
    return picture if isinstance(picture, InputError) else look(detector, picture)


def examine_all(
    detector: Detector, look: Look, paths: Iterable[Source], cluster: str | None = None
) -> Generator[Detections | InputError, None, None]:
    """`examine` for each path in order, in this process or on the Dask `cluster`."""
    if cluster is None:
        with closing(read_ahead(detector, paths)) as pictures:
            yield from (each if isinstance(each, InputError) else look(detector, each) for each in pictures)
    else:
        from boxwright.runtime.cluster import open_cluster

        with open_cluster(cluster, detector, look) as workers:
            yield from workers.examine(paths)


def _read(detector: Detector, source: Source | Picture) -> Picture | InputError:
    try:
        return detector.read(source)
    except InputError as error:
        return error.with_traceback(None)


def read_ahead(detector: Detector, paths: Iterable[Source]) -> Generator[Picture | InputError, None, None]:
    """Yield each path's picture, or the reason it is unreadable, in order and in constant memory."""
    read = partial(_read, detector)
    sources = iter(paths)
    pending: deque[Future[Picture | InputError]] = deque()
    pool = ThreadPoolExecutor(1, thread_name_prefix="boxwright-read")
    try:
        while True:
            if not pending:
                pending.extend(pool.submit(read, source) for source in islice(sources, 1))
            if not pending:
                return
            result = pending.popleft().result()
            # Neighbours tend to be alike, so the size of this picture says how many more fit.
            size = result.pixels.nbytes if isinstance(result, Picture) else _BYTES_AHEAD
            wanted = min(_MOST_AHEAD, _BYTES_AHEAD // max(size, 1)) - len(pending)
            pending.extend(pool.submit(read, source) for source in islice(sources, max(wanted, 0)))
            yield result
            del result  # a huge picture must go before the next is decoded
    finally:
        pool.shutdown(cancel_futures=True)
