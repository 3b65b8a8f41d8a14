"""DETR from a JPEG file to boxes, beside transformers' pipeline with the same weights."""

import time
from pathlib import Path

from benchmarks.harness import DATA, Row, in_own_process

TIMED_PICTURES = 12


def _seconds_each(detect, paths: list[str]) -> float:
    """One pass, after a few other pictures: as in real use, most shapes are new."""
    for path in paths[TIMED_PICTURES:]:
        detect(path)
    start = time.perf_counter()
    for path in paths[:TIMED_PICTURES]:
        detect(path)
    return (time.perf_counter() - start) / TIMED_PICTURES


def peer_latency(paths: list[str]) -> float:
    from transformers import pipeline

    return _seconds_each(pipeline("object-detection", "facebook/detr-resnet-50", device="cpu"), paths)


def own_latency(paths: list[str], runtime: str) -> float:
    import boxwright as bw

    return _seconds_each(bw.load("detr", runtime=runtime).detect, paths)


def own_ap() -> float:
    import boxwright as bw

    return bw.evaluate(DATA / "coco-sample", model="detr", split="val", runtime="openvino").scores["AP"]


def run(scratch: Path) -> list[Row]:
    import boxwright as bw

    paths = list(bw.open_dataset(DATA / "coco-sample")["val"].paths[: TIMED_PICTURES + 5])
    notes = {"openvino": f"AP {in_own_process(own_ap):.3f} on coco-sample val", "onnxruntime": ""}
    peer = in_own_process(peer_latency, paths, peer=True)
    return [
        Row(
            f"DETR on {runtime}",
            in_own_process(own_latency, paths, runtime),
            "transformers' pipeline",
            peer,
            note,
        )
        for runtime, note in notes.items()
    ]
