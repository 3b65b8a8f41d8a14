"""What the comparisons share: timing, the peers' own environment, and the result table."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

REPOSITORY = Path(__file__).resolve().parents[1]
DATA = Path(os.environ.get("BOXWRIGHT_DATA", REPOSITORY.parent / "shared" / "data"))
PEER_PYTHON = REPOSITORY / ".venv-peers" / "bin" / "python"

_CALL = """
import importlib, json, pathlib, sys
module, name, arguments, result = sys.argv[1:]
value = getattr(importlib.import_module(module), name)(*json.loads(arguments))
pathlib.Path(result).write_text(json.dumps(value))
"""


@dataclass
class Row:
    """One job, timed for boxwright and for a peer."""

    job: str
    seconds: float
    peer: str
    peer_seconds: float
    note: str = ""


def median_seconds(job: Callable[[], object], repeats: int = 5) -> float:
    """The median time of `job`, after one run that warms caches."""
    job()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def in_own_process(function: Callable[..., Any], *arguments: Any, peer: bool = False) -> Any:
    """Call a top-level function of a comparison in a new process, in the peers' environment if `peer`.

    Arguments and result travel as JSON. The function imports what it measures inside its body.
    """
    with tempfile.TemporaryDirectory() as scratch:
        result = Path(scratch, "result.json")
        environment = os.environ | {
            "PYTHONPATH": str(REPOSITORY),
            # Keeps the peers from phoning home, installing packages or touching the user's settings.
            "ORT_DISABLE_TELEMETRY": "1",
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "OPENVINO_TELEMETRY_OPTOUT": "1",
            "NNCF_CI": "1",
            "YOLO_OFFLINE": "true",
            "YOLO_AUTOINSTALL": "false",
            "YOLO_CONFIG_DIR": scratch,
        }
        call = [function.__module__, function.__name__, json.dumps(arguments, default=str), str(result)]
        python = PEER_PYTHON if peer else sys.executable
        subprocess.run(
            [python, "-c", _CALL, *call], env=environment, cwd=scratch, stdout=sys.stderr, check=True
        )
        return json.loads(result.read_text())


def _duration(seconds: float) -> str:
    return f"{seconds * 1000:.3g} ms" if seconds < 0.9995 else f"{seconds:,.{2 if seconds < 100 else 0}f} s"


def table(rows: list[Row]) -> str:
    lines = ["| job | boxwright | peer | peer's time | ratio | note |", "|---|---|---|---|---|---|"]
    lines += [
        f"| {row.job} | {_duration(row.seconds)} | {row.peer} | {_duration(row.peer_seconds)} "
        f"| {row.peer_seconds / row.seconds:.1f}x | {row.note} |"
        for row in rows
    ]
    return "\n".join(lines)
