"""Greedy NMS beside torchvision, OpenCV and powerboxes, on clustered and scattered boxes."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import Row, in_own_process, median_seconds

IOU = 0.5
CASES = [(count, layout) for layout in ("clustered", "scattered") for count in (1_000, 10_000, 100_000)]
HOPELESS = (
    2  # a peer this many times slower than the best at 10,000 boxes is quadratic, and not run at 100,000
)


def scene(count: int, layout: str) -> tuple[np.ndarray, np.ndarray]:
    """Boxes of 16 to 128 pixels, twenty or one to an object, on a canvas that grows with the objects."""
    random = np.random.default_rng(0)
    objects = count // 20 if layout == "clustered" else count
    centres = random.uniform(0, 100 * objects**0.5, (objects, 2))
    sizes = 16 * 8 ** random.uniform(0, 1, (objects, 1)) * random.uniform(0.7, 1.3, (objects, 2))
    owner = random.permutation(count) % objects
    centres = centres[owner] + sizes[owner] * random.normal(0, 0.08, (count, 2))
    sizes = sizes[owner] * np.exp(random.normal(0, 0.1, (count, 2)))
    boxes = np.hstack([centres - sizes / 2, centres + sizes / 2]) + 200
    return boxes.astype(np.float32), (random.permutation(count) + 1).astype(np.float32) / count


def _measure(job: Callable[[], Any], count: int) -> tuple[float, list[int]]:
    start = time.perf_counter()
    kept = job()
    once = time.perf_counter() - start
    seconds = (
        once if once > 2 else median_seconds(job, repeats=max(5, 100_000 // count if once < 0.02 else 0))
    )
    return seconds, sorted(np.asarray(kept).ravel().tolist())


def ours() -> list[tuple[float, list[int]]]:
    from boxwright import nms

    nms(*scene(10_000, "scattered"))  # loads the compiled code, as any long-running process has
    scenes = [scene(*case) for case in CASES]
    return [_measure(lambda pair=pair: nms(*pair, iou=IOU), len(pair[0])) for pair in scenes]


def _peer_jobs(boxes: np.ndarray, scores: np.ndarray) -> dict[str, Callable[[], Any]]:
    """Each peer gets its input in the form it likes best, made before the clock starts."""
    import cv2
    import powerboxes
    import torch
    import torchvision

    tensors = torch.from_numpy(boxes), torch.from_numpy(scores)
    rectangles = np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]]).astype(float)
    doubles = scores.astype(float)
    return {
        "torchvision": lambda: torchvision.ops.nms(*tensors, IOU),
        "OpenCV": lambda: cv2.dnn.NMSBoxes(rectangles, scores, 0.0, IOU),
        "powerboxes": lambda: powerboxes.nms(boxes, doubles, IOU, 0.0),
        "powerboxes R-tree": lambda: powerboxes.rtree_nms(boxes, doubles, IOU, 0.0),
    }


def peers() -> list[dict[str, tuple[float, list[int]]]]:
    results: list[dict[str, tuple[float, list[int]]]] = []
    for count, layout in CASES:
        jobs = _peer_jobs(*scene(count, layout))
        if count == 100_000:
            times = {name: seconds for name, (seconds, _) in results[-1].items()}
            jobs = {
                name: job
                for name, job in jobs.items()
                if "tree" in name or times[name] < HOPELESS * min(times.values())
            }
        results.append({name: _measure(job, count) for name, job in jobs.items()})
    return results


def run(scratch: Path) -> list[Row]:
    rows = []
    measured = zip(CASES, in_own_process(ours), in_own_process(peers, peer=True), strict=True)
    for (count, layout), (seconds, kept), rivals in measured:
        best, *others = sorted(rivals, key=lambda name: rivals[name][0])
        differing = len(set(kept) ^ set(rivals[best][1]))
        notes = [f"{len(kept):,} kept, " + (f"{differing} differ" if differing else "the same boxes")]
        notes += [f"{name} {rivals[name][0] * 1000:,.2f} ms" for name in others]
        rows.append(Row(f"NMS, {count:,} {layout} boxes", seconds, best, rivals[best][0], "; ".join(notes)))
    return rows
