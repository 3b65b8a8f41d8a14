"""Running one job in a new interpreter, so that its crash, threads and memory touch no other model.

`multiprocessing` would run the user's script again in the child, and cannot show its output in a notebook.
"""

import json
import os
import signal
import subprocess
import sys
from collections.abc import Collection
from contextlib import suppress
from typing import Any

from boxwright.core.errors import FailureError
from boxwright.core.messages import say

WORKER = "boxwright.api.comparing.worker"
FAILED = 3  # the worker's exit code when its last line says why


def run_job(job: dict[str, Any], known_lines: Collection[str] = ()) -> None:
    """Pass on the worker's messages, less the `known_lines`, and raise `FailureError` if it fails."""
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(map(str, filter(None, sys.path))),
        "PYTHONIOENCODING": "utf-8:backslashreplace",
    }
    for name in ("FORCE_COLOR", "TTY_COMPATIBLE"):  # notebooks set these, and a pipe shows no progress bar
        environment.pop(name, None)
    last = ""
    with subprocess.Popen(
        [sys.executable, "-P", "-u", "-m", WORKER],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env=environment,
    ) as worker:
        assert worker.stdin and worker.stdout
        try:
            with suppress(BrokenPipeError):  # it died at once, and its output says why
                worker.stdin.write(json.dumps(job).encode() + b"\n")
                worker.stdin.flush()
            for line in worker.stdout:
                last = line.decode(errors="replace").rstrip() or last
                if line.strip() and last not in known_lines:
                    say(f"  {last}")
            code = worker.wait()
        finally:
            worker.kill()
            with suppress(BrokenPipeError):
                worker.stdin.close()
    if code:
        raise FailureError(last.removeprefix("error: ") if code == FAILED else _cause_of_death(code))


def _cause_of_death(code: int) -> str:
    if code > 0:
        return f"its process ended with exit code {code}"
    if -code == signal.SIGKILL:
        return "its process was killed, as happens when memory runs out"
    return f"its process was stopped by a signal ({signal.strsignal(-code)})"
