"""Decoding the next pictures while the network works on this one."""

from collections import deque
from collections.abc import Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice

from boxwright.core.errors import InputError
from boxwright.media.pictures import Picture, Source
from boxwright.runtime.detector import Detector

_MOST_AHEAD = 4
_BYTES_AHEAD = 128 << 20


def read_ahead(detector: Detector, paths: Iterable[Source]) -> Generator[Picture | InputError, None, None]:
    """Yield each path's picture, or the reason it is unreadable, in order and in constant memory."""

    def read(source: Source) -> Picture | InputError:
        try:
            return detector.read(source)
        except InputError as error:
            return error.with_traceback(None)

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
