"""From a JPEG file to boxes beside Ultralytics' YOLO26n, and the time that a command takes to start."""

import shutil
import subprocess
import sys
from pathlib import Path

from benchmarks.harness import DATA, Row, in_own_process, median_seconds
from benchmarks.runs import SETS, trained_run

PEER_FORMATS = {"onnxruntime": "onnx", "openvino": "openvino"}
PICTURES, CALIBRATION_SHARE = 40, 0.1


def save_untrained_peer(classes: int, weights: str) -> None:
    """Untrained weights take as long as trained ones."""
    import yaml
    from ultralytics import YOLO

    Path("yolo26n-own.yaml").write_text(yaml.safe_dump(YOLO("yolo26n.yaml").model.yaml | {"nc": classes}))
    YOLO("yolo26n-own.yaml").save(weights)


def peer_latency(paths: list[str], weights: str, runtime: str, calibration: str | None) -> float:
    """Its own export with its defaults; in INT8 if there is a data set to calibrate on."""
    from ultralytics import YOLO
    from ultralytics.utils import USER_CONFIG_DIR

    (USER_CONFIG_DIR / "Arial.ttf").touch()  # or it downloads one
    int8 = {"quantize": 8, "data": calibration, "fraction": CALIBRATION_SHARE} if calibration else {}
    exported = YOLO(shutil.copy(weights, ".")).export(format=PEER_FORMATS[runtime], **int8)
    model = YOLO(exported, task="detect")
    return median_seconds(lambda: [model.predict(path, verbose=False) for path in paths]) / len(paths)


def own_latency(paths: list[str], file: str, runtime: str) -> float:
    import boxwright as bw

    model = bw.load(file, runtime=runtime)
    return median_seconds(lambda: [model.detect(path) for path in paths]) / len(paths)


def command_seconds(program: str, *arguments: str) -> float:
    command = [Path(sys.executable).with_name(program), *arguments]
    return median_seconds(lambda: subprocess.run(command, check=True, capture_output=True), repeats=3)


def _latencies(name: str, paths: list[str], file: Path, weights: Path) -> list[Row]:
    import boxwright as bw

    copy = weights.with_name(name)  # Ultralytics writes caches into the data set
    bw.convert(DATA / name, copy, to="yolo")
    int8 = bw.export(file, out=weights.with_suffix(".int8.onnx"), int8=True, data=DATA / name).file
    rows = []
    for kind, model, calibration in (("float", file, None), ("INT8", int8, copy / "data.yaml")):
        for runtime in PEER_FORMATS:
            # The peer exports first, so in this order the two timings are seconds apart.
            peer = in_own_process(peer_latency, paths, weights, runtime, calibration, peer=True)
            own = in_own_process(own_latency, paths, model, runtime)
            job = f"JPEG file to boxes, {name}, {kind} on {runtime}"
            rows.append(Row(job, own, "Ultralytics YOLO26n, the same way", peer))
    return rows


def _starts(path: str, file: Path, weights: Path) -> list[Row]:
    return [
        Row(
            job,
            in_own_process(command_seconds, "boxwright", *ours),
            f"yolo {theirs[0]}",
            in_own_process(command_seconds, "yolo", *theirs, peer=True),
        )
        for job, ours, theirs in (
            (
                "one picture, from a cold process",
                ["predict", path, "--model", file],
                ["predict", f"model={weights}", f"source={path}", "save=False"],
            ),
            ("help", ["--help"], ["help"]),
        )
    ]


def run(scratch: Path) -> list[Row]:
    import boxwright as bw

    rows = []
    for name in SETS:
        dataset, weights = bw.open_dataset(DATA / name), scratch / f"{name}.pt"
        paths, file = list(dataset["test"].paths)[:PICTURES], trained_run(name) / "model.onnx"
        in_own_process(save_untrained_peer, len(dataset.names), weights, peer=True)
        rows += _latencies(name, paths, file, weights)
    return rows + _starts(paths[0], file, weights)
