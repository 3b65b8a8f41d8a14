"""Running one job in a new interpreter, so that its crash, threads and memory touch no other model."""

import os
import signal
import subprocess
from collections.abc import Collection
from typing import Any

from boxwright.core.errors import FailureError
from boxwright.core.messages import say
from boxwright.runtime.children import child_process, give_orders

WORKER = "boxwright.api.comparing.worker"
FAILED = 3  # the worker's exit code when its last line says why


def run_job(job: dict[str, Any], known_lines: Collection[str] = ()) -> None:
    """Pass on the worker's messages, less the `known_lines`, and raise `FailureError` if it fails."""
    environment = os.environ | {"PYTHONIOENCODING": "utf-8:backslashreplace"}
    for name in ("FORCE_COLOR", "TTY_COMPATIBLE"):  # notebooks set these, and a pipe shows no progress bar
        environment.pop(name, None)
    last = ""
    with child_process(WORKER, environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as worker:
        assert worker.stdout
        give_orders(worker, job)
        for line in worker.stdout:  # passed on from here, since a notebook shows no other process's output
            last = line.decode(errors="replace").rstrip() or last
            if line.strip() and last not in known_lines:
                say(f"  {last}")
        code = worker.wait()
    if code:
        raise FailureError(last.removeprefix("error: ") if code == FAILED else _cause_of_death(code))


def _cause_of_death(code: int) -> str:
    if code > 0:
        return f"its process ended with exit code {code}"
    if -code == signal.SIGKILL:
        return "its process was killed, as happens when memory runs out"
    return f"its process was stopped by a signal ({signal.strsignal(-code)})"
