"""Time to a trained model, beside Ultralytics."""

import json
import os
import shutil
import time
from pathlib import Path
from statistics import fmean

from benchmarks.harness import DATA, Row, in_own_process
from benchmarks.runs import RUNS, SETS, default_run, train_and_test

PEER_EPOCHS = 100  # Ultralytics' default
TIMED_EPOCHS = 2
SEEDS = (0, 1)
# Test AP by epochs, of YOLOv5nu from COCO weights. These took a GPU, and are not repeated here.
PEER_AP = {
    "bccd": {30: 0.625, 100: 0.619},
    "chess": {30: 0.736, 100: 0.794},
    "aquarium": {30: 0.384, 100: 0.412},
    "uav": {30: 0.479, 100: 0.528},
}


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


def peer_epoch_file(name: str) -> Path:
    return RUNS / f"{name}-peer-epoch.json"


def _time_peer(name: str, scratch: Path) -> float:
    import boxwright as bw

    copy = scratch / name  # Ultralytics writes caches into the data set
    bw.convert(DATA / name, copy, to="yolo")
    seconds = in_own_process(peer_epoch_seconds, copy / "data.yaml", peer=True)
    shutil.rmtree(copy)
    peer_epoch_file(name).write_text(json.dumps(seconds))
    return seconds


def run(scratch: Path) -> list[Row]:
    rows = []
    for name in SETS:
        results = [train_and_test(DATA / name, default_run(name, seed), "--seed", seed) for seed in SEEDS]
        seconds, aps = fmean(each.seconds for each in results), [each.scores["AP"] for each in results]
        epoch = _time_peer(name, scratch)
        enough = [epochs for epochs, ap in PEER_AP.get(name, {}).items() if ap >= fmean(aps)]
        note = f"test AP {fmean(aps):.3f} ({', '.join(f'{ap:.3f}' for ap in aps)})"
        rows += [
            Row(f"train, {name}", seconds, f"Ultralytics YOLOv5nu, {epochs} epochs", epochs * epoch, note)
            for epochs in dict.fromkeys([PEER_EPOCHS, min(enough, default=PEER_EPOCHS)])
        ]
    return rows
