"""Awkward data and hardware, and `sprint-large`: `python -m benchmarks.situations [NAME ...]`."""

import argparse
import shutil
import tempfile
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator

import boxwright as bw
from benchmarks.harness import DATA
from benchmarks.runs import RUNS, Result, train_and_test
from boxwright.core.boxes import box_iou, convert_boxes

PLATE = (640, 480)


def thirty_pictures(folder: Path) -> Result:
    """Of chess, with no validation split."""
    bw.convert(DATA / "chess", folder, to="yolo")
    dataset = bw.open_dataset(folder)
    spare = np.random.default_rng(0).permutation(list(dataset["train"].paths))[30:]
    kept = folder.with_name("thirty")
    for split in ("train", "test"):
        (kept / split).mkdir(parents=True)
        for path in sorted(set(dataset[split].paths) - set(spare)):
            shutil.copy(path, kept / split)
            shutil.copy(next(folder.rglob(f"{Path(path).stem}.txt")), kept / split)
    (kept / "classes.txt").write_text("\n".join(dataset.names))
    return train_and_test(kept, "thirty-pictures")


def large_objects(_: Path) -> Result:
    return train_and_test(DATA / "thermal", "large-objects")


def without_bfloat16(_: Path) -> Result:
    """As on a CPU with AVX2 alone. Left with plain AVX-512, oneDNN would emulate bfloat16."""
    return train_and_test(DATA / "bccd", "without-bfloat16", ONEDNN_MAX_CPU_ISA="AVX2")


def large_model(_: Path) -> Result:
    return train_and_test(DATA / "aquarium", "aquarium-large", "--model", "sprint-large", "--epochs", 88)


def _plate(random: Generator) -> tuple[np.ndarray, np.ndarray, list[int]]:
    """Brushed, unevenly lit metal with faint slots (0) and holes (1), whose edges are known exactly."""
    light = cv2.resize(random.uniform(90, 170, (3, 4)), PLATE, interpolation=cv2.INTER_CUBIC)
    pixels = light + cv2.blur(random.normal(0, 30, light.shape), (25, 1))
    boxes, labels = np.empty((0, 4)), []
    for _ in range(6):
        sides = random.integers(24, 160, 2)
        corner = random.integers(PLATE - sides)
        box = np.concatenate([corner, corner + sides])
        if (box_iou([box], boxes) > 0).any():
            continue
        boxes, labels = np.vstack([boxes, box]), [*labels, int(random.integers(2))]
        x, y = np.meshgrid(*((np.arange(side) + 0.5) / side * 2 - 1 for side in sides))
        inside = x**2 + y**2 <= (1 if labels[-1] else 2)
        pixels[box[1] : box[3], box[0] : box[2]] += inside * random.choice([-1, 1]) * random.uniform(20, 50)
    pixels = cv2.GaussianBlur(pixels, (0, 0), 0.7) + random.normal(0, 4, pixels.shape)
    return pixels.clip(0, 255).astype(np.uint8), boxes, labels


def exact_edges(folder: Path) -> Result:
    random = np.random.default_rng(0)
    for split, count in (("train", 150), ("val", 30), ("test", 60)):
        (folder / split).mkdir(parents=True)
        for number in range(count):
            pixels, boxes, labels = _plate(random)
            cv2.imwrite(str(folder / split / f"{split}-{number}.png"), pixels)
            rows = np.column_stack([labels, convert_boxes(boxes, "xyxy", "cxcywh normalised", PLATE)])
            np.savetxt(folder / split / f"{split}-{number}.txt", rows, "%d %.6f %.6f %.6f %.6f")
    (folder / "classes.txt").write_text("slot\nhole\n")
    result, model, errors = train_and_test(folder, "exact-edges"), bw.load(RUNS / "exact-edges"), []
    for sample in bw.open_dataset(folder)["test"]:
        found = model.detect(sample.path).boxes
        truths, matches = np.nonzero(box_iou(sample.boxes, found) > 0.5)
        errors += np.abs(sample.boxes[truths] - found[matches]).ravel().tolist()
    print(
        f"A side is off by {np.mean(errors):.2f} px on average; 95% by under {np.quantile(errors, 0.95):.2f}."
    )
    return result


def main() -> None:
    every = thirty_pictures, large_objects, exact_edges, without_bfloat16, large_model
    jobs = {job.__name__: job for job in every}
    parser = argparse.ArgumentParser(prog="python -m benchmarks.situations", description=__doc__)
    parser.add_argument("names", nargs="*", default=list(jobs), help=", ".join(jobs))
    for name in parser.parse_args().names:
        with tempfile.TemporaryDirectory() as scratch:
            seconds, scores = jobs[name](Path(scratch, "data"))
        print(f"{name}: {seconds:.0f} s, test AP {scores['AP']:.3f}, AP50 {scores['AP50']:.3f}", flush=True)


if __name__ == "__main__":
    main()
