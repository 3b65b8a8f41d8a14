"""What tiles gain on large pictures assembled from uav's, beside supervision's slicer on the same model.

Both sides spend most of their time in that model, so the comparison is about AP.
"""

import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from benchmarks.harness import DATA, Row
from benchmarks.runs import trained_run

SIDE = 4  # pictures across and down
TILE = 640  # the longer side of uav's pictures
THRESHOLD = 0.001


def assemble(folder: Path, split_name: str = "test") -> list[Path]:
    """Write mosaics of a split's pictures, with their labels, as a COCO data set."""
    import boxwright as bw

    split = bw.open_dataset(DATA / "uav")[split_name]
    width, height = split.sizes.max(axis=0).tolist()
    images, annotations = [], []
    for number in range(len(split) // SIDE**2):
        mosaic = Image.new("RGB", (SIDE * width, SIDE * height))
        for place in range(SIDE**2):
            sample, corner = split[number * SIDE**2 + place], (place % SIDE * width, place // SIDE * height)
            mosaic.paste(Image.open(sample.path), corner)
            boxes = bw.convert_boxes(sample.boxes + corner * 2, "xyxy", "xywh").tolist()
            for box, label in zip(boxes, sample.labels.tolist(), strict=True):
                annotations.append(
                    {"id": len(annotations), "image_id": number, "category_id": label, "bbox": box}
                )
        mosaic.save(folder / f"{number}.jpg", quality=95)
        images.append(
            {"id": number, "file_name": f"{number}.jpg", "width": mosaic.width, "height": mosaic.height}
        )
    categories = [{"id": label, "name": name} for label, name in enumerate(split.names)]
    labels = {"images": images, "annotations": annotations, "categories": categories}
    (folder / "test.json").write_text(json.dumps(labels))
    return [folder / image["file_name"] for image in images]


def _sliced(model: Any) -> Callable[[Path], Any]:
    import supervision

    from boxwright import Detections

    slicer = supervision.InferenceSlicer(
        lambda tile: model.detect(np.ascontiguousarray(tile), threshold=THRESHOLD).to_supervision(),
        slice_wh=TILE,
    )

    def detect(path: Path) -> Detections:
        pixels = np.asarray(Image.open(path))
        found, (height, width) = slicer(pixels), pixels.shape[:2]
        return Detections(found.xyxy, found.confidence, found.class_id, model.names, width, height, str(path))

    return detect


def measure(detect: Callable[[Path], Any], paths: list[Path]) -> tuple[float, float]:
    """Seconds per picture, and AP."""
    import boxwright as bw

    detect(paths[0])
    start = time.perf_counter()
    results = [detect(path) for path in paths]
    seconds = (time.perf_counter() - start) / len(paths)
    lines = paths[0].parent.with_suffix(".jsonl")
    lines.write_text("".join(json.dumps(found.to_dict()) + "\n" for found in results))
    return seconds, bw.evaluate(paths[0].parent, predictions=lines, max_detections=10_000).to_dict()["AP"]


def run(scratch: Path) -> list[Row]:
    import boxwright as bw
    from boxwright.runtime.tiling import TiledDetector

    (scratch / "mosaics").mkdir()
    paths, model = assemble(scratch / "mosaics"), bw.load(trained_run("uav"))
    tiled = TiledDetector(model, TILE)
    _, whole_ap = measure(lambda path: model.detect(path, threshold=THRESHOLD), paths)
    seconds, ap = measure(lambda path: tiled.detect(path, threshold=THRESHOLD), paths)
    peer_seconds, peer_ap = measure(_sliced(model), paths)
    note = f"AP {ap:.3f}; the peer {peer_ap:.3f}; without tiles {whole_ap:.3f}"
    return [Row(f"tiles, {SIDE}x{SIDE} uav mosaic", seconds, "supervision's slicer", peer_seconds, note)]
