"""Training runs of the `boxwright` command, which several comparisons share.

BOXWRIGHT_SETS chooses the data sets (default bccd). BOXWRIGHT_RUNS is a folder in which runs are kept.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from benchmarks.harness import DATA

SETS = os.environ.get("BOXWRIGHT_SETS", "bccd").split(",")
_SCRATCH = tempfile.TemporaryDirectory()
RUNS = Path(os.environ.get("BOXWRIGHT_RUNS", _SCRATCH.name)).absolute()
RESULT_FILE = "benchmark.json"


class Result(NamedTuple):
    seconds: float  # of the whole command
    scores: dict[str, float]  # on the test split


def _boxwright(*arguments: object, **environment: str) -> dict:
    command = [Path(sys.executable).with_name("boxwright"), *map(str, arguments), "--json"]
    done = subprocess.run(command, check=True, stdout=subprocess.PIPE, env=os.environ | environment)
    return json.loads(done.stdout)


def train_and_test(data: Path, run: str, *options: object, **environment: str) -> Result:
    """Train into the folder `run` of RUNS, and keep the result there too."""
    start = time.perf_counter()
    _boxwright("train", data, "--out", RUNS / run, "--overwrite", *options, **environment)
    seconds = time.perf_counter() - start
    result = Result(seconds, _boxwright("evaluate", data, "--model", RUNS / run, "--split", "test"))
    (RUNS / run / RESULT_FILE).write_text(json.dumps(result))
    print(f"{run}: test AP {result.scores['AP']:.3f} in {seconds:.0f} s", file=sys.stderr)
    return result


def kept_result(data: Path, run: str, *options: object) -> Result:
    """As `train_and_test`, unless RUNS has that run already."""
    if (RUNS / run / RESULT_FILE).exists():
        return Result(*json.loads((RUNS / run / RESULT_FILE).read_text()))
    return train_and_test(data, run, *options)


def default_run(name: str, seed: int = 0) -> str:
    return f"{name}-seed-{seed}"


def trained_run(name: str) -> Path:
    """A default run on a data set, for the comparisons that need one."""
    kept_result(DATA / name, default_run(name))
    return RUNS / default_run(name)
