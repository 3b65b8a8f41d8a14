"""AP50 of the classical detectors on public face and pedestrian sets, which may not be redistributed.

    python -m benchmarks.classical_accuracy FOLDER [JOB ...]

FOLDER holds, at any depth, the sets that docs/classical.md lists. No test picture is trained on.
"""

import argparse
import re
import subprocess
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

import boxwright as bw
from benchmarks.harness import DATA, PEER_PYTHON
from boxwright.classical.sliding import Search
from boxwright.datasets.class_folders import Labelled, split_of
from boxwright.datasets.dataset import Dataset
from boxwright.media.headers import PICTURE_SUFFIXES, picture_size
from boxwright.metrics.evaluator import score
from boxwright.runtime.detector import SCORING_THRESHOLD

INRIA_PERSON = (12, 16, 52, 112)  # the set centres a person 96 pixels tall in each 64x128 crop


def find(folder: Path, name: str) -> Path:
    if (found := next(folder.rglob(name), None)) is None:
        raise SystemExit(f"{folder} holds no {name}: see docs/classical.md")
    return found


def pictures(folder: Path, name: str, boxes: Sequence[Sequence[float]] = ()) -> list[Labelled]:
    paths = sorted(
        str(path) for path in find(folder, name).iterdir() if path.suffix.lower() in PICTURE_SUFFIXES
    )
    return [(path, picture_size(path), boxes, 0) for path in paths]


def cmu_mit(folder: Path) -> list[Labelled]:
    boxes = defaultdict(list)
    for name, *numbers in map(str.split, find(folder, "ground_truth_bboxes.txt").read_text().splitlines()):
        boxes[name].append(list(map(float, numbers)))  # rounded points, not a range of whole pixels
    return [(path, size, boxes[Path(path).name], 0) for path, size, _, _ in pictures(folder, "test_jpg")]


def penn_fudan(folder: Path, campus: str = "") -> list[Labelled]:
    labels, rows = find(folder, "PNGImages").parent / "Annotation", []
    for path, size, _, _ in pictures(folder, "PNGImages"):
        if (stem := Path(path).stem).startswith(campus):
            corners = re.findall(r"\((\d+), (\d+)\) - \((\d+), (\d+)\)", (labels / f"{stem}.txt").read_text())
            rows.append((path, size, np.array(corners, float) - [1, 1, 0, 0], 0))  # as in VOC
    return rows


def trained(model: str, name: str, rows: list[Labelled], out: Path) -> tuple[bw.Detector, str]:
    """Every eighth picture is for validation."""
    parts = {"train": [row for index, row in enumerate(rows) if index % 8], "val": rows[::8]}
    splits = {split: split_of(split, [name], part) for split, part in parts.items()}
    started, processor = time.monotonic(), time.process_time()
    detector = bw.train(Dataset(Path(rows[0][0]).parent, "crops", [name], [0], splits), model=model, out=out)
    return (
        detector,
        f"{time.monotonic() - started:.0f} s ({time.process_time() - processor:.0f} core-seconds)",
    )


def ap50(detector: bw.Detector, rows: list[Labelled]) -> str:
    split = split_of("test", detector.names, rows)
    found = [detector.detect(path, threshold=SCORING_THRESHOLD) for path in split.paths]
    return f"{score(split.annotations, found, detector.names).scores['AP50']:.3f}"


def measure(job: str, folder: Path, out: Path) -> Iterator[tuple[str, str, str]]:
    """The test set, its AP50 and the training time."""
    if job == "opencv-cascade":
        where = subprocess.check_output(
            [PEER_PYTHON, "-c", "import cv2; print(cv2.data.haarcascades)"], text=True
        )
        cascade = bw.load(Path(where.strip(), "haarcascade_frontalface_default.xml"))
        yield "CMU-MIT", ap50(cascade, cmu_mit(folder)), ""
        cascade.search = Search(step=1.1)
        yield "CMU-MIT, at OpenCV's own scales", ap50(cascade, cmu_mit(folder)), ""
    elif job == "viola-jones":
        faces = pictures(folder, "Caltech_CropFaces", [(0, 0, 36, 36)])
        detector, took = trained(job, "face", faces + pictures(folder, "train_non_face_scenes"), out)
        yield "CMU-MIT", ap50(detector, cmu_mit(folder)), took
    elif job == "inria-dpm":
        yield "Penn-Fudan", ap50(bw.load(DATA / "dpm" / "inriaperson_final.mat"), penn_fudan(folder)), ""
    elif job.endswith("-on-penn"):
        detector, took = trained(job.partition("-")[0], "person", penn_fudan(folder, "Penn"), out)
        yield "Fudan", ap50(detector, penn_fudan(folder, "Fudan")), took
    else:
        people = pictures(folder, "pos_person", [INRIA_PERSON]) + pictures(folder, "neg_person")
        detector, took = trained(job.partition("-")[0], "person", people, out)
        yield "Fudan", ap50(detector, penn_fudan(folder, "Fudan")), took
        yield "Penn-Fudan (settings were chosen on the Penn part)", ap50(detector, penn_fudan(folder)), took


JOBS = (
    "opencv-cascade",
    "viola-jones",
    "inria-dpm",
    "hog-on-inria",
    "dpm-on-inria",
    "hog-on-penn",
    "dpm-on-penn",
)

if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=f"any of {', '.join(JOBS)}; all by default")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the run folders here")
    arguments = parser.parse_args()
    if unknown := set(arguments.jobs) - set(JOBS):
        parser.error(f"unknown job: {', '.join(sorted(unknown))}")
    print("| job | test set | AP50 | training |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        for job in arguments.jobs or JOBS:
            for row in measure(job, arguments.folder, (arguments.keep or Path(scratch)) / job):
                print("|", " | ".join([job, *row]), "|", flush=True)
