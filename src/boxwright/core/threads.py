"""Running kernels that release the GIL on several threads. `NUMBA_NUM_THREADS` says how many."""

from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from numba import config

Item = TypeVar("Item")
Result = TypeVar("Result")

THREADS: int = config.NUMBA_NUM_THREADS
_helpers = ThreadPoolExecutor(max(1, THREADS - 1), "boxwright")


def in_parallel(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """`map`, in order. The caller works too and never waits for a busy helper, so calls may nest."""
    waiting = deque(enumerate(items))
    results: list[Any] = [None] * len(waiting)

    def work() -> None:
        while True:
            try:
                index, item = waiting.popleft()
            except IndexError:
                return
            results[index] = function(item)

    helpers = [_helpers.submit(work) for _ in range(min(THREADS, len(waiting)) - 1)]
    try:
        work()
    finally:
        waiting.clear()
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    return results
