"""Objects that overlap too much for NMS: `python -m benchmarks.crowds`.

`sequential` and `fcos` are trained alike on generated crowds. Each scored picture has two pairs that overlap
above IoU 0.6, which greedy NMS at 0.5 must merge even if their boxes are perfect, and some single objects.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw
from scipy.optimize import linear_sum_assignment

import boxwright as bw
from boxwright.runtime.detector import Detector

SIDE, PAIRS, EPOCHS = 192, 2, 12
COUNTS = {"train": 600, "val": 100, "test": 100}
LEAST_OVERLAP, MOST_OVERLAP = 0.6, 0.8
RIGHT = 0.5  # the IoU at which a box has found an object
TIGHT = MOST_OVERLAP  # the same, so strictly that a second box on one of a pair cannot pass for the other
CLASS = "figure"

Scene = tuple[Image.Image, np.ndarray]  # the pairs come first among the boxes


def make_scenes(split: str) -> list[Scene]:
    random = np.random.default_rng(list(COUNTS).index(split))
    return [_scene(random) for _ in range(COUNTS[split])]


def _scene(random: Generator) -> Scene:
    groups: list[np.ndarray] = []
    while len(groups) < PAIRS:
        groups = []
        for attempt in range(14):
            group = _group(random, 2 if len(groups) < PAIRS else 1)
            if attempt == 0 or bw.box_iou(group, np.concatenate(groups)).max() < 0.15:
                groups += [group] if len(groups) < PAIRS + 3 else []
    boxes = np.concatenate(groups)

    clouds = random.integers(10, 120, (5, 5, 3), dtype=np.uint8)
    image = Image.fromarray(clouds).resize((SIDE, SIDE), Image.Resampling.BICUBIC)
    pen = ImageDraw.Draw(image)
    for _ in range(5):
        pen.line((random.random(4) * SIDE).tolist(), tuple(random.integers(256, size=3).tolist()), 2)
    for left, top, right, bottom in random.permutation(boxes).tolist():  # opaque, so one hides the other
        colour, width = tuple(random.integers(70, 256, 3).tolist()), right - left
        pen.rounded_rectangle(
            (left, top + round(0.4 * width), right - 1, bottom - 1), width // 3, colour, "black"
        )
        pen.ellipse((left + width / 4, top, right - width / 4, top + width / 2), colour, "black")
    return image, boxes


def _group(random: Generator, count: int) -> np.ndarray:
    """The boxes of one figure, or of two in nearly the same place."""
    while True:
        sizes = random.uniform(26, 42) * np.array([1, 1.7]) * random.uniform(0.9, 1.1, (count, 2))
        centres = random.uniform(0, SIDE, 2) + sizes * random.uniform(-0.15, 0.15, (count, 2))
        boxes = np.hstack([centres - sizes / 2, centres + sizes / 2]).round().astype(int)
        if (
            boxes.min() >= 0
            and boxes.max() <= SIDE
            and (count == 1 or LEAST_OVERLAP < bw.box_iou(boxes, boxes)[0, 1] < MOST_OVERLAP)
        ):
            return boxes


def write_labelled(folder: Path) -> None:
    for split in ("train", "val"):
        (folder / split).mkdir(parents=True)
        for number, (image, boxes) in enumerate(make_scenes(split)):
            image.save(folder / split / f"{number}.png")
            rows = bw.convert_boxes(boxes, "xyxy", "cxcywh normalised", size=image.size)
            np.savetxt(folder / split / f"{number}.txt", rows, "0 %.6f %.6f %.6f %.6f")
    (folder / "classes.txt").write_text(f"{CLASS}\n")


def measure(model: Detector, scenes: list[Scene], nms_iou: float, right: float) -> list[float]:
    """The share of pairs with both returned, precision and recall. A box counts for one object only."""
    both = hits = returned = objects = 0
    for image, truth in scenes:
        boxes = model.detect(image, nms_iou=nms_iou).boxes
        iou = bw.box_iou(truth, boxes)
        rows, columns = linear_sum_assignment((iou >= right) * (len(truth) + iou), maximize=True)
        found = np.isin(np.arange(len(truth)), rows[iou[rows, columns] >= right])
        both += found[: 2 * PAIRS].reshape(-1, 2).all(axis=1).sum()
        hits, returned, objects = hits + found.sum(), returned + len(boxes), objects + len(truth)
    return [both / (PAIRS * len(scenes)), hits / max(returned, 1), hits / objects]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.crowds", description=__doc__)
    parser.add_argument("--split", choices=("val", "test"), default="test", help="val is for tuning")
    split = parser.parse_args().split
    scenes, lines = make_scenes(split), []
    with tempfile.TemporaryDirectory() as scratch:
        write_labelled(Path(scratch, "crowds"))
        for name in ("sequential", "fcos"):
            started = time.perf_counter()
            model = bw.train(
                Path(scratch, "crowds"), model=name, epochs=EPOCHS, size=SIDE, out=Path(scratch, name)
            )
            seconds = time.perf_counter() - started
            # A user with crowds would loosen NMS, so that is shown too.
            for limit in sorted({model.card.nms_iou, *([0.5, 0.7] if name == "fcos" else [])}):
                cells = [name, "none" if limit == 1 else f"{limit:g}", f"{model.card.threshold:.2f}"]
                values = [*measure(model, scenes, limit, RIGHT), measure(model, scenes, limit, TIGHT)[0]]
                cells += [f"{value:.3f}" for value in values]
                lines.append(f"| {' | '.join(cells)} | {seconds:.0f} s |")
    print(f"{PAIRS * len(scenes)} pairs in {len(scenes)} {split} pictures\n")
    print(
        f"| model | NMS | threshold | both returned | precision | recall | both at IoU {TIGHT} | training |"
    )
    print("|---|---|---|---|---|---|---|---|", *lines, sep="\n")


if __name__ == "__main__":
    main()
