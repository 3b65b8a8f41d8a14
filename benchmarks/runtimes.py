"""INT8 and OpenVINO beside Ultralytics' YOLO26n on OpenVINO, and the time that a command takes to start."""

import os
import subprocess
import sys
from pathlib import Path

from benchmarks.detector import own_latency, peer_latency, trained_run, untrained_yolo26n
from benchmarks.harness import DATA, Row, in_own_process, median_seconds


def peer_openvino_latency(paths: list[str], classes: int, weights: str) -> float:
    """The weights are saved for the command's turn."""
    os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
    from ultralytics import YOLO

    untrained_yolo26n(classes).save(weights)
    # A square input would waste a quarter of its work on padding.
    return peer_latency(paths, YOLO(weights).export(format="openvino", imgsz=(480, 640)))


def command_seconds(program: str, *arguments: str) -> float:
    command = [Path(sys.executable).with_name(program), *arguments]
    return median_seconds(lambda: subprocess.run(command, check=True, capture_output=True), repeats=3)


def run(scratch: Path) -> list[Row]:
    import boxwright as bw

    dataset, weights = bw.open_dataset(DATA / "bccd"), scratch / "yolo26n-own.pt"
    paths, file = list(dataset["test"].paths), trained_run("bccd") / "model.onnx"
    int8 = bw.export(file, out=scratch, int8=True, data=dataset).file
    peer = in_own_process(peer_openvino_latency, paths, len(dataset.names), weights, peer=True)
    rows = [
        Row(
            f"JPEG file to boxes, bccd, {name}",
            in_own_process(own_latency, paths, model, runtime),
            "Ultralytics YOLO26n on OpenVINO",
            peer,
        )
        for name, model, runtime in (
            ("INT8 on OpenVINO", int8, "openvino"),
            ("float on OpenVINO", file, "openvino"),
            ("INT8 on ONNX Runtime", int8, "onnxruntime"),
        )
    ]
    for job, ours, theirs in (
        (
            "one picture, from a cold process",
            ["predict", paths[0], "--model", file],
            ["predict", f"model={weights}", f"source={paths[0]}", "save=False"],
        ),
        ("help", ["--help"], ["help"]),
    ):
        own = in_own_process(command_seconds, "boxwright", *ours)
        rows.append(
            Row(job, own, f"yolo {theirs[0]}", in_own_process(command_seconds, "yolo", *theirs, peer=True))
        )
    return rows
