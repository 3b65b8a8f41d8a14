"""COCO evaluation beside hotcoco, the fastest exact evaluator, on generated labels shaped like COCO's."""

import contextlib
import io
import json
import subprocess
import sys
from pathlib import Path

import numpy as np

from benchmarks.harness import PEER_PYTHON, Row, in_own_process, median_seconds

CLASSES, DETECTIONS = 80, 100

_PEER_COMMAND = """
import sys
from hotcoco import COCO, COCOeval
truth = COCO(sys.argv[1])
evaluation = COCOeval(truth, truth.load_res(sys.argv[2]), "bbox")
evaluation.evaluate(), evaluation.accumulate(), evaluation.summarize()
"""


def scene(pictures):
    """Objects and detections as (picture, class, xywh) columns, and the scores.

    A picture has about 7 objects. Three in ten of its detections are near one, and those score higher.
    """
    random = np.random.default_rng(0)
    frequencies = 1 / np.arange(1, CLASSES + 1)

    def anywhere(count):
        sides = np.exp(random.uniform(np.log(8), np.log(400), (count, 1)) + random.normal(0, 0.2, (count, 2)))
        labels = random.choice(CLASSES, count, p=frequencies / frequencies.sum())
        return labels, np.hstack([random.uniform(0, 400, (count, 2)), sides])

    counts = 1 + random.poisson(6.3, pictures)
    true_labels, true_boxes = anywhere(counts.sum())
    owner = np.repeat(np.arange(pictures), DETECTIONS)
    labels, boxes = anywhere(len(owner))
    near = random.random(len(owner)) < 0.3
    aim = ((np.cumsum(counts) - counts)[owner] + random.integers(counts[owner]))[near]
    error = random.uniform(0.01, 0.3, len(aim))
    noise = random.normal(0, error[:, None], (len(aim), 4)).clip(-0.9) * np.tile(true_boxes[aim, 2:], 2)
    boxes[near], labels[near] = true_boxes[aim] + noise, true_labels[aim]
    scores = random.random(len(owner)) * 0.3
    scores[near] += 0.7 * random.random(len(aim)) * (1 - error / 0.3) ** 3
    truth = np.repeat(np.arange(pictures), counts), true_labels, true_boxes.round(2)
    return truth, (owner, labels, boxes.round(2)), scores.round(5)


def write_scene(folder, pictures):
    truth, found, scores = scene(pictures)

    def records(columns):
        rows = zip(*(column.tolist() for column in columns), strict=True)
        return [{"image_id": image + 1, "category_id": label + 1, "bbox": box} for image, label, box in rows]

    document = {
        "images": [
            {"id": id, "file_name": f"{id}.jpg", "width": 640, "height": 640} for id in range(1, pictures + 1)
        ],
        "categories": [{"id": id, "name": f"class {id}"} for id in range(1, CLASSES + 1)],
        "annotations": [
            each | {"id": id, "area": each["bbox"][2] * each["bbox"][3], "iscrowd": int(id % 100 == 0)}
            for id, each in enumerate(records(truth), 1)
        ],
    }
    results = [each | {"score": score} for each, score in zip(records(found), scores.tolist(), strict=True)]
    folder.mkdir()
    (folder / "labels.json").write_text(json.dumps(document))
    (folder / "results.json").write_text(json.dumps(results))
    return str(folder / "labels.json"), str(folder / "results.json")


def ours(labels, results, repeats):
    from dataclasses import replace

    import boxwright as bw
    from boxwright.metrics.evaluator import score

    first = bw.evaluate(labels, predictions=results)
    return {
        "scores": [-1 if value is None else value for value in first.scores.values()],
        # A fresh copy, so that nothing cached on the predictions is reused.
        "loaded data": median_seconds(lambda: score(first.truth, replace(first.found), first.names), repeats),
        "from files": median_seconds(lambda: bw.evaluate(labels, predictions=results), repeats),
    }


def hotcoco(labels, results, repeats):
    from hotcoco import COCO, COCOeval

    def load():
        truth = COCO(labels)
        return truth, truth.load_res(results)

    def evaluate(truth, found):
        evaluation = COCOeval(truth, found, "bbox")
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
        return list(evaluation.stats)

    loaded = load()
    with contextlib.redirect_stdout(io.StringIO()):
        return {
            "scores": evaluate(*loaded),
            "loaded data": median_seconds(lambda: evaluate(*loaded), repeats),
            "from files": median_seconds(lambda: evaluate(*load()), repeats),
        }


def growth(pictures):
    """The seconds and the peak bytes of scoring loaded data."""
    import tracemalloc
    from dataclasses import replace

    from boxwright import convert_boxes
    from boxwright.core.annotations import Annotations
    from boxwright.metrics.evaluator import score
    from boxwright.metrics.predictions import Predictions

    (owner, labels, boxes), found, scores = scene(pictures)
    offsets, no = np.searchsorted(owner, np.arange(pictures + 1)), np.zeros(len(owner), bool)
    truth = Annotations(offsets, convert_boxes(boxes, "xywh"), labels, boxes[:, 2] * boxes[:, 3], no, no)
    predictions = Predictions.from_rows(pictures, found[0], convert_boxes(found[2], "xywh"), scores, found[1])
    names = [str(label) for label in range(CLASSES)]
    seconds = median_seconds(lambda: score(truth, replace(predictions), names), 3)
    tracemalloc.start()
    score(truth, replace(predictions), names)
    return seconds, tracemalloc.get_traced_memory()[1]


def _command_seconds(*command):
    return median_seconds(lambda: subprocess.run(command, check=True, capture_output=True), 3)


def run(scratch: Path) -> list[Row]:
    rows = []
    for pictures, repeats in ((100, 31), (5000, 5)):
        labels, results = write_scene(scratch / str(pictures), pictures)
        own = in_own_process(ours, labels, results, repeats)
        peer = in_own_process(hotcoco, labels, results, repeats, peer=True)
        gap = np.abs(np.subtract(own["scores"], peer["scores"])).max()
        size, note = f"{pictures:,} pictures x {DETECTIONS}", f"the twelve numbers differ by {gap:.0e}"
        rows += [
            Row(f"evaluate {size}, {job}", own[job], "hotcoco", peer[job], note)
            for job in ("loaded data", "from files")
        ]
        command = Path(sys.executable).with_name("boxwright"), "evaluate", labels, "--predictions", results
        seconds = (
            _command_seconds(*command),
            _command_seconds(PEER_PYTHON, "-c", _PEER_COMMAND, labels, results),
        )
        note = "ours also analyses the mistakes and bootstraps an interval"
        rows.append(Row(f"evaluate {size}, new process", seconds[0], "hotcoco", seconds[1], note))

    (small, small_bytes), (large, large_bytes) = (in_own_process(growth, count) for count in (5000, 50_000))
    note = f"linear is 1.0x; peak memory {large_bytes / 1e6:.0f} MB against 10 x {small_bytes / 1e6:.0f} MB"
    rows.append(
        Row(f"evaluate 50,000 pictures x {DETECTIONS}", large, "10 x our time for 5,000", 10 * small, note)
    )
    return rows
