"""Time to a trained model, and file-to-boxes latency, beside Ultralytics.

BOXWRIGHT_SETS chooses the data sets (default bccd). BOXWRIGHT_RUNS is a folder in which runs are kept.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from functools import cache
from pathlib import Path
from typing import Any

from benchmarks.harness import DATA, Row, in_own_process, median_seconds

PEER_EPOCHS = 100  # Ultralytics' default
TIMED_EPOCHS = 2
_SCRATCH = tempfile.TemporaryDirectory()


def _boxwright(*arguments: object) -> dict:
    command = [Path(sys.executable).with_name("boxwright"), *map(str, arguments), "--json"]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def _run_folder(name: str) -> Path:
    return Path(os.environ.get("BOXWRIGHT_RUNS", _SCRATCH.name), name).absolute()


def _train(name: str) -> float:
    """The time of the whole command, with no options."""
    start = time.perf_counter()
    _boxwright("train", DATA / name, "--out", _run_folder(name), "--overwrite")
    return time.perf_counter() - start


@cache
def trained_run(name: str) -> Path:
    """A default run on a data set, for the comparisons that need one."""
    if not (_run_folder(name) / "model.onnx").exists():
        _train(name)
    return _run_folder(name)


def peer_epoch_seconds(description: str) -> float:
    """The faster of the first epochs, validation included, of a default run. Weights do not change it."""
    import torch
    from ultralytics import YOLO
    from ultralytics.utils import USER_CONFIG_DIR

    (USER_CONFIG_DIR / "Arial.ttf").touch()  # or it downloads one, for plots that are not timed
    model, marks = YOLO("yolov5n.yaml"), []
    # Its default leaves one core idle; both sides get them all.
    model.add_callback("on_train_start", lambda _: torch.set_num_threads(os.cpu_count()))
    model.add_callback("on_train_epoch_start", lambda _: marks.append(time.perf_counter()))
    model.add_callback("on_fit_epoch_end", lambda _: marks.append(time.perf_counter()))
    model.add_callback(
        "on_fit_epoch_end", lambda trainer: setattr(trainer, "stop", trainer.epoch + 1 >= TIMED_EPOCHS)
    )
    model.train(data=description, epochs=PEER_EPOCHS, device="cpu", pretrained=False, plots=False)
    return min(marks[2 * epoch + 1] - marks[2 * epoch] for epoch in range(TIMED_EPOCHS))


def untrained_yolo26n(classes: int) -> Any:
    """Untrained weights take as long as trained ones."""
    import yaml
    from ultralytics import YOLO

    Path("yolo26n-own.yaml").write_text(yaml.safe_dump(YOLO("yolo26n.yaml").model.yaml | {"nc": classes}))
    return YOLO("yolo26n-own.yaml")


def peer_latency(paths: list[str], exported: str) -> float:
    from ultralytics import YOLO

    model = YOLO(exported, task="detect")
    return median_seconds(lambda: [model.predict(path, verbose=False) for path in paths]) / len(paths)


def peer_onnx_latency(paths: list[str], classes: int) -> float:
    return peer_latency(paths, untrained_yolo26n(classes).export(format="onnx"))


def own_latency(paths: list[str], file: str, runtime: str | None = None) -> float:
    import boxwright as bw

    model = bw.load(file, runtime=runtime)
    return median_seconds(lambda: [model.detect(path) for path in paths]) / len(paths)


def run(scratch: Path) -> list[Row]:
    import boxwright as bw

    rows = []
    for name in os.environ.get("BOXWRIGHT_SETS", "bccd").split(","):
        seconds = _train(name)
        scores = _boxwright("evaluate", DATA / name, "--model", _run_folder(name), "--split", "test")
        copy = scratch / name  # Ultralytics writes caches into the data set
        bw.convert(DATA / name, copy, to="yolo")
        epoch = in_own_process(peer_epoch_seconds, copy / "data.yaml", peer=True)
        shutil.rmtree(copy)
        note = f"test AP {scores['AP']:.3f}, AP50 {scores['AP50']:.3f}; peer: {PEER_EPOCHS} x {epoch:.1f} s"
        rows.append(Row(f"train, {name}", seconds, "Ultralytics YOLOv5nu", PEER_EPOCHS * epoch, note))

        dataset = bw.open_dataset(DATA / name)
        paths = list(dataset["test"].paths)
        own = in_own_process(own_latency, paths, _run_folder(name))
        peer = in_own_process(peer_onnx_latency, paths, len(dataset.names), peer=True)
        rows.append(Row(f"JPEG file to boxes, {name}", own, "Ultralytics YOLO26n ONNX", peer))
    return rows
