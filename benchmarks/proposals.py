"""Selective search and edge boxes beside OpenCV's, at equal settings, and our recall on coco-sample val.

Neither side reduces the picture. OpenCV's edge boxes has no edge detector of its own, so it is handed our
edge map before its clock starts; our time includes making that map.

OpenCV's quality mode takes a minute and a half on the large picture, so that row needs BOXWRIGHT_SLOW=1.
"""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import DATA, PEER_PYTHON, Row, in_own_process, median_seconds

TOP = 1000
SIZES = ("500x375", "1920x1080")
METHODS = ("selective search, fast", "selective search, quality", "edge boxes")
JOBS = [f"{method}, {size}" for method in METHODS for size in SIZES]
SKIPPED = () if os.environ.get("BOXWRIGHT_SLOW") else ("selective search, quality, 1920x1080",)
COMMAND_PICTURES = (1, 9)

_PEER_COMMAND = """
import cv2, json, sys
for path in sys.argv[1:]:
    search = cv2.ximgproc.segmentation.createSelectiveSearchSegmentation()
    search.setBaseImage(cv2.imread(path))
    search.switchToSelectiveSearchFast()
    print(json.dumps(search.process()[:1000].tolist()))
"""


def prepare(scratch: str) -> dict[str, float]:
    """Write the pictures and their edge maps, and return our edge boxes' settings in OpenCV's words."""
    from PIL import Image, ImageOps

    from boxwright.proposals import contours, edge_boxes, edges, enclosure, windows

    photos = [Image.open(path).convert("RGB") for path in sorted(DATA.glob("coco-sample/train2017/*.jpg"))]
    photos = [photo for photo in photos if photo.width == 640 and photo.height >= 360][:9]
    # An enlarged photo would be smooth and easy, so the large picture is nine at their own resolution.
    mosaic = Image.new("RGB", (1920, 1080))
    for index, photo in enumerate(photos):
        mosaic.paste(ImageOps.fit(photo, (640, 360)), (index % 3 * 640, index // 3 * 360))
        ImageOps.fit(photo, (500, 375)).save(f"{scratch}/{index}.jpg", quality=95)
    for size, picture in zip(SIZES, (ImageOps.fit(photos[0], (500, 375)), mosaic), strict=True):
        strengths, normals, _ = edges.find_edges(np.asarray(picture))
        np.savez(f"{scratch}/{size}.npz", pixels=np.asarray(picture), strengths=strengths, normals=normals)
    return {
        "alpha": windows.NEIGHBOUR_IOU,
        "beta": edge_boxes.NMS_IOU,
        "minScore": edge_boxes.MIN_SCORE,
        "maxBoxes": TOP,
        "edgeMinMag": contours.MIN_STRENGTH,
        "clusterMinMag": contours.MIN_GROUP_STRENGTH,
        "maxAspectRatio": windows.MAX_ASPECT,
        "minBoxArea": windows.MIN_AREA,
        "kappa": enclosure.KAPPA,
    }


def _seconds(job: Callable[[], Any]) -> float:
    """A slow job is run once."""
    start = time.perf_counter()
    job()
    once = time.perf_counter() - start
    return once if once > 1.5 else median_seconds(job, repeats=3)


def _times(jobs: list[Callable[[], Any]]) -> dict[str, float]:
    return {name: _seconds(job) for name, job in zip(JOBS, jobs, strict=True) if name not in SKIPPED}


def ours(scratch: str) -> tuple[dict[str, float], dict[str, str]]:
    from boxwright import propose
    from boxwright.proposals.edge_boxes import EdgeBoxes
    from boxwright.proposals.selective_search import SelectiveSearch

    jobs = []
    pictures = [np.load(f"{scratch}/{size}.npz")["pixels"] for size in SIZES]
    for proposer in (SelectiveSearch(size=1920), SelectiveSearch("quality", size=1920), EdgeBoxes(size=1920)):
        proposer.propose(pictures[0])  # loads the compiled code, as any long-running process has
        jobs += [partial(proposer.propose, pixels, TOP) for pixels in pictures]

    notes = {}
    for name, method in ((JOBS[0], "selective-search"), (JOBS[-2], "edge-boxes")):
        recall = propose(data=DATA / "coco-sample", split="val", method=method).recall
        shares = ", ".join(f"{found[-1]:.3f} at IoU {iou}" for iou, found in recall.items())
        notes[name] = f"our recall on coco-sample val at {TOP:,} boxes: {shares}"
    return _times(jobs), notes


def peer(scratch: str, settings: dict[str, float]) -> dict[str, float]:
    import cv2

    def search(pixels: np.ndarray, mode: str) -> Any:
        searcher = cv2.ximgproc.segmentation.createSelectiveSearchSegmentation()
        searcher.setBaseImage(pixels)
        getattr(searcher, f"switchToSelectiveSearch{mode}")()
        return searcher.process()[:TOP]

    def edge_boxes(strengths: np.ndarray, normals: np.ndarray) -> Any:
        return cv2.ximgproc.createEdgeBoxes(**settings).getBoundingBoxes(strengths, normals)

    inputs = [dict(np.load(f"{scratch}/{size}.npz")) for size in SIZES]
    jobs = [
        partial(search, each["pixels"][..., ::-1].copy(), mode)
        for mode in ("Fast", "Quality")
        for each in inputs
    ]
    jobs += [partial(edge_boxes, each["strengths"], each["normals"]) for each in inputs]
    return _times(jobs)


def _commands(scratch: Path, count: int) -> Row:
    files = [str(scratch / f"{index}.jpg") for index in range(count)]
    commands = (
        [str(Path(sys.executable).with_name("boxwright")), "propose", "--json"],
        [str(PEER_PYTHON), "-c", _PEER_COMMAND],
    )
    seconds, peer_seconds = (
        _seconds(partial(subprocess.run, command + files, stdout=subprocess.DEVNULL, check=True))
        for command in commands
    )
    job = f"`propose --json` with start-up, {count} x 500x375"
    return Row(job, seconds, "an OpenCV script", peer_seconds)


def run(scratch: Path) -> list[Row]:
    settings = in_own_process(prepare, scratch)
    times, notes = in_own_process(ours, scratch)
    peer_times = in_own_process(peer, scratch, settings, peer=True)
    rows = [Row(job, times[job], "OpenCV", peer_times[job], notes.get(job, "")) for job in times]
    return rows + [_commands(scratch, count) for count in COMMAND_PICTURES]
