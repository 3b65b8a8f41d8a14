"""A small labelled set of drawn shapes, for trying boxwright without data."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw

from boxwright.core.boxes import box_iou, convert_boxes

SHAPES = ("disc", "square", "triangle")


def generate_shapes(folder: Path, counts: Mapping[str, int], size: tuple[int, int], seed: int = 0) -> None:
    """Write a YOLO data set with `counts` pictures in each split."""
    random = np.random.default_rng(seed)
    for split, count in counts.items():
        for part in ("images", "labels"):
            (folder / split / part).mkdir(parents=True)
        for number in range(count):
            image, boxes, labels = _scene(size, random)
            image.save(folder / split / "images" / f"{split}-{number:03d}.jpg", quality=90)
            rows = zip(labels, convert_boxes(boxes, "xyxy", "cxcywh normalised", size), strict=True)
            text = "".join("{} {:.6f} {:.6f} {:.6f} {:.6f}\n".format(label, *box) for label, box in rows)
            (folder / split / "labels" / f"{split}-{number:03d}.txt").write_text(text)
    (folder / "classes.txt").write_text("\n".join(SHAPES) + "\n")


def _scene(size: tuple[int, int], random: Generator) -> tuple[Image.Image, list[list[int]], list[int]]:
    """Bright shapes of any colour on a dark, cloudy ground, crossed by lines that are no object."""
    clouds = random.integers(10, 120, (4, 5, 3), dtype=np.uint8)
    image = Image.fromarray(clouds).resize(size, Image.Resampling.BICUBIC)
    pen = ImageDraw.Draw(image)
    for _ in range(5):
        pen.line((random.random(4) * (size * 2)).tolist(), tuple(random.integers(256, size=3).tolist()), 2)

    boxes: list[list[int]] = []
    labels = []
    for _ in range(random.integers(2, 7)):
        side = int(min(size) * random.uniform(0.14, 0.36))
        left, top = random.integers(np.subtract(size, side)).tolist()
        box = [left, top, left + side, top + side]
        if (box_iou([box], boxes) > 0.05).any():
            continue
        boxes.append(box)
        labels.append(int(random.integers(len(SHAPES))))
        colour = tuple(random.permutation([255, *random.integers(60, 256, 2)]).tolist())
        right, bottom = left + side - 1, top + side - 1  # Pillow's last pixel is inside the shape
        if SHAPES[labels[-1]] == "disc":
            pen.ellipse((left, top, right, bottom), colour)
        elif SHAPES[labels[-1]] == "square":
            pen.rectangle((left, top, right, bottom), colour)
        else:
            pen.polygon([(left, bottom), (right, bottom), ((left + right) / 2, top)], colour)
    return image, boxes, labels
