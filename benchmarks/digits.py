"""What a spatial transformer adds on shifted, rotated digits among clutter: `python -m benchmarks.digits`.

The same classifier is trained with and without it, from a folder per digit, with the defaults.
"""

import argparse
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator
from PIL import Image
from sklearn.datasets import load_digits

import boxwright as bw
from boxwright.core.boxes import box_area
from boxwright.media.draw import draw
from boxwright.runtime.detector import Detector

SIDE, DIGIT_SIDE, SCRAP_SIDE, SCRAPS = 64, 20, 8, 10
MOST_ANGLE = 60  # degrees either way
COUNTS = {"train": 2200, "val": 500, "test": 1000}
SOURCES = {"train": slice(0, 1100), "val": slice(1100, 1400), "test": slice(1400, None)}
TURNS = (-50, -25, 25, 50)


class Scene(NamedTuple):
    digit: np.ndarray
    name: str
    centre: np.ndarray
    angle: float
    clutter: np.ndarray

    def picture(self, angle: float | None = None) -> np.ndarray:
        ink = _placed(self.digit, self.centre, self.angle if angle is None else angle)
        return np.dstack([np.maximum(ink, self.clutter)] * 3)


def _placed(patch: np.ndarray, centre: np.ndarray, angle: float) -> np.ndarray:
    middle = (len(patch) - 1) / 2
    matrix = cv2.getRotationMatrix2D((middle, middle), angle, 1)
    matrix[:, 2] += centre - 0.5 - middle
    return cv2.warpAffine(patch, matrix, (SIDE, SIDE))


def make_scenes(split: str) -> list[Scene]:
    """No source digit is in two splits, not even as clutter, which is scraps of other digits."""
    source, random = load_digits(), np.random.default_rng(list(COUNTS).index(split))
    chosen = np.random.default_rng(0).permutation(len(source.target))[SOURCES[split]]
    small = (source.images[chosen] * 255 / 16).astype(np.uint8)
    digits = [cv2.resize(each, (DIGIT_SIDE, DIGIT_SIDE), interpolation=cv2.INTER_CUBIC) for each in small]
    scenes = []
    for index in np.arange(COUNTS[split]) % len(digits):
        centre = random.uniform(DIGIT_SIDE / 2, SIDE - DIGIT_SIDE / 2, 2)
        angle = random.uniform(-MOST_ANGLE, MOST_ANGLE)
        clutter = np.max([_scrap(digits, random) for _ in range(SCRAPS)], axis=0)
        scenes.append(Scene(digits[index], str(source.target[chosen[index]]), centre, angle, clutter))
    return scenes


def _scrap(digits: list[np.ndarray], random: Generator) -> np.ndarray:
    x, y = random.integers(DIGIT_SIDE - SCRAP_SIDE + 1, size=2)
    patch = digits[random.integers(len(digits))][y : y + SCRAP_SIDE, x : x + SCRAP_SIDE]
    return _placed(patch, random.uniform(0, SIDE, 2), random.uniform(0, 360))


def write_folders(folder: Path) -> None:
    for split in ("train", "val"):
        for number, scene in enumerate(make_scenes(split)):
            (folder / split / scene.name).mkdir(parents=True, exist_ok=True)
            Image.fromarray(scene.picture()).save(folder / split / scene.name / f"{number}.png")


def measure(model: Detector, scenes: list[Scene]) -> dict[str, float]:
    found = [model.detect(scene.picture()) for scene in scenes]
    boxes, centres = (
        np.concatenate([each.boxes for each in found]),
        np.array([each.centre for each in scenes]),
    )
    holds = ((boxes[:, :2] <= centres) & (centres <= boxes[:, 2:])).all(axis=1)
    shares = box_area(boxes) / SIDE**2
    # The digit alone is turned, so the clutter and the place stay as they are.
    turned = [[model.detect(scene.picture(angle)) for angle in (0, *TURNS)] for scene in scenes[:250]]
    labels = np.array([[each.labels[0] for each in row] for row in turned])
    scores = np.array([[each.scores[0] for each in row] for row in turned])
    same = labels[:, 1:] == labels[:, :1]
    return {
        "accuracy": np.mean(
            [each.class_names == [scene.name] for each, scene in zip(found, scenes, strict=True)]
        ),
        "window holds the centre and covers under a third": np.mean(holds & (shares < 1 / 3)),
        "median share of the picture in the window": np.median(shares),
        "answers that change when the digit turns by 25 or 50 degrees": 1 - same.mean(),
        "mean change of the top score in those turns": np.abs(scores[:, 1:] - scores[:, :1]).mean(),
    }


def save_figure(model: Detector, scenes: list[Scene], file: Path, columns: int = 6, zoom: int = 2) -> None:
    """The first pictures, not a choice of good ones."""
    side = SIDE * zoom
    sheet = Image.new("RGB", (columns * (side + 4) - 4, 2 * side + 4), "white")
    for index, scene in enumerate(scenes[: 2 * columns]):
        picture = cv2.resize(scene.picture(), (side, side))
        sheet.paste(
            draw(picture, model.detect(picture)), [(side + 4) * n for n in divmod(index, columns)[::-1]]
        )
    sheet.quantize(64).save(file, optimize=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.digits", description=__doc__)
    parser.add_argument("--split", choices=("val", "test"), default="test", help="val is for tuning")
    parser.add_argument("--figure", type=Path, metavar="FILE", help="save a PNG of attended windows")
    arguments = parser.parse_args()
    scenes, columns = make_scenes(arguments.split), []
    with tempfile.TemporaryDirectory() as scratch:
        write_folders(Path(scratch, "digits"))
        for transformers in (0, 1):
            started = time.perf_counter()
            model = bw.train(
                Path(scratch, "digits"),
                model="spatial-transformer",
                settings={"transformers": transformers},
                out=Path(scratch, f"run-{transformers}"),
            )
            seconds = time.perf_counter() - started
            columns.append(measure(model, scenes) | {"training, seconds": seconds})
        if arguments.figure:
            save_figure(model, scenes, arguments.figure)
    print(f"| {len(scenes):,} {arguments.split} pictures | without | with the transformer |\n|---|---|---|")
    for name in columns[0]:
        print(f"| {name} | {columns[0][name]:.3g} | {columns[1][name]:.3g} |")


if __name__ == "__main__":
    main()
