"""How long a detector takes."""

import statistics
import time
from collections.abc import Sequence

from boxwright.runtime.detector import Detector

TIMED_SECONDS, MOST_PASSES = 1.0, 9


def latency(detector: Detector, paths: Sequence[str]) -> float:
    """The median seconds from a picture's file to its boxes, for a detector that has just been scored."""
    detector.detect(paths[0])  # scoring has warmed every cache, except that of NMS at the model's threshold
    times: list[float] = []
    while sum(times) < TIMED_SECONDS and len(times) < MOST_PASSES * len(paths):
        for path in paths:
            started = time.perf_counter()
            detector.detect(path)
            times.append(time.perf_counter() - started)
    return statistics.median(times)
