"""`predict --cluster` with two one-thread workers, beside one such worker and beside no cluster.

The pictures are hard links to copies of bccd's. The times are the whole command's, start-up included.
"""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.harness import DATA, Row
from benchmarks.runs import trained_run

ALONE_SECONDS = 18  # one thread's share of the work, which keeps the comparison under a minute anywhere
ONE_THREAD = {"ORT_INTRA_OP_NUM_THREADS": "1", "OPENCV_FOR_THREADS_NUM": "1"}


def _predict(pictures: Path, *options: str) -> tuple[float, bytes]:
    command = [Path(sys.executable).with_name("boxwright"), "predict", pictures, "--json", *options]
    start = time.perf_counter()
    done = subprocess.run(
        [*command, "--model", trained_run("bccd")],
        check=True,
        stdout=subprocess.PIPE,
        env=os.environ | ONE_THREAD,
    )
    return time.perf_counter() - start, done.stdout


def run(scratch: Path) -> list[Row]:
    trained_run("bccd")
    originals, pictures = scratch / "originals", scratch / "pictures"
    originals.mkdir()
    pictures.mkdir()
    copies = [shutil.copy(path, originals) for path in sorted((DATA / "bccd").rglob("*.jpg"))[:200]]
    start_up, sample = _predict(Path(copies[0]))[0], _predict(originals)[0]
    count = round(ALONE_SECONDS * len(copies) / max(sample - start_up, 0.1))
    for number in range(count):
        os.link(copies[number % len(copies)], pictures / f"{number}.jpg")

    alone, expected = _predict(pictures)
    (one, by_one), (two, by_two) = (_predict(pictures, "--cluster", f"local:{n}") for n in (1, 2))
    if not expected == by_one == by_two:
        raise SystemExit("the cluster's results differ from one process's")
    job = f"predict {count:,} pictures, two workers"
    return [
        Row(job, two, "one worker", one, "the same output, byte for byte"),
        Row(job, two, "one thread, no cluster", alone),
    ]
