"""Training on 20,000 pictures, most of which stay on disk, beside the same on pictures that are all cached.

The 20,000 are hard links to the 200 generated files of the cached run. Each is decoded and cached as a
picture of its own, but they come from the system's file cache, so the disk's speed is not measured.
"""

import os
import resource
import shutil
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

from benchmarks.harness import Row, in_own_process

PICTURES, DISTINCT, SIZE = 20_000, 200, (640, 480)
VALIDATION = 500  # as many as training ever caches
WARM_UP, STEPS = 16, 80  # multiples of the number of batches that are made together


def train_briefly(data: str, out: str) -> tuple[float, float]:
    """Seconds per step, and the peak memory in GB of a default run that is stopped as by Ctrl-C."""
    import boxwright as bw
    from boxwright.training.trainer import Trainer

    learn, ends = Trainer.learn, []

    def timed(*arguments):
        loss = learn(*arguments)
        ends.append(time.perf_counter())
        if len(ends) == WARM_UP + STEPS:
            signal.raise_signal(signal.SIGINT)
        return loss

    Trainer.learn = timed
    with suppress(KeyboardInterrupt):
        bw.train(data, out=out, size=max(SIZE), epochs=1000, device="cpu")  # too long to validate meanwhile
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return (ends[-1] - ends[WARM_UP - 1]) / STEPS, peak / 1e9


def run(scratch: Path) -> list[Row]:
    from boxwright.datasets.generated import generate_shapes

    few, many = scratch / "few", scratch / "many"
    generate_shapes(few, {"train": DISTINCT, "val": 20}, SIZE)
    shutil.copytree(few, many, copy_function=os.link)
    for split, count in (("train", PICTURES), ("val", VALIDATION)):
        for part in ("images", "labels"):
            originals = sorted((few / split / part).iterdir())
            for number in range(len(originals), count):
                original = originals[number % len(originals)]
                os.link(original, many / split / part / f"copy-{number}{original.suffix}")
    (cached, cached_peak), (streamed, peak) = (
        in_own_process(train_briefly, data, f"{data}-run") for data in (few, many)
    )
    note = (
        f"{streamed / cached:.2f} times as long; peak memory {peak:.1f} GB, and {cached_peak:.1f} GB cached"
    )
    return [Row(f"a step, {PICTURES:,} pictures", streamed, f"{DISTINCT} cached pictures", cached, note)]
