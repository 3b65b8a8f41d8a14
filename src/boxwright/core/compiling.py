"""Numba's `njit`, with a cache on disk that loads quickly and is never a reason to fail.

Numba's own `cache=True` raises on import if no folder is writable, and at the first call if the disk is full.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

from boxwright.core.messages import say


class _OptionalCache(FunctionCache):
    def load_overload(self, signature: Any, context: Any) -> Any:
        """Numba's own first sets up its whole compiler, SciPy included. Cached code needs only the runtime.

        On a miss the compiler sets itself up. A kernel that hashed strings would need more: the symbols that
        `numba.cpython.hashing` defines.
        """
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):
            super().save_overload(signature, compiled)


def njit(*, cache: bool = False, **options: Any) -> Callable[[Callable[..., Any]], Any]:
    def compiled(function: Callable[..., Any]) -> Any:
        dispatcher = numba.njit(**options)(function)
        if cache:
            try:
                dispatcher._cache = _OptionalCache(function)  # all that `enable_caching` does
            except RuntimeError:
                _say_uncached()
        return dispatcher

    return compiled


@cache
def _say_uncached() -> None:
    say("No folder can hold compiled kernels, so every start is slow: set NUMBA_CACHE_DIR to a writable one.")
