"""Running one of our modules in a new interpreter, which ends when this process does.

`multiprocessing`, and Dask's own launcher, would run the user's script again in the child.
"""

import json
import os
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any


@contextmanager
def child_process(module: str, environment: Mapping[str, str], **options: Any) -> Iterator[subprocess.Popen]:
    """`options` are `Popen`'s. The child imports from where this process does, and is killed at the end."""
    places = [place for place in sys.path if place and isinstance(place, str)]
    places += [os.curdir] * ("" in sys.path)  # last, since the working folder may have changed meanwhile
    with subprocess.Popen(
        [sys.executable, "-P", "-u", "-m", module],
        stdin=subprocess.PIPE,
        env={**environment, "PYTHONPATH": os.pathsep.join(places)},
        **options,
    ) as child:
        assert child.stdin
        try:
            yield child
        finally:
            child.kill()
            with suppress(BrokenPipeError):
                child.stdin.close()


def give_orders(child: subprocess.Popen, orders: Mapping[str, Any]) -> None:
    """Send JSON through stdin, which unlike arguments is hidden from other users."""
    assert child.stdin
    with suppress(BrokenPipeError):  # it has died, which its exit code tells
        child.stdin.write(json.dumps(orders).encode() + b"\n")
        child.stdin.flush()


def take_orders() -> dict[str, Any]:
    """In the child: wait for the orders, and from then on end with the parent."""

    def end_with_parent() -> None:
        os.read(sys.stdin.fileno(), 1)  # returns when the pipe closes, however the parent ended
        os._exit(1)

    orders = json.loads(sys.stdin.buffer.readline() or sys.exit(1))
    threading.Thread(target=end_with_parent, daemon=True).start()
    return orders
