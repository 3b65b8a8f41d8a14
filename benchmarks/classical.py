"""Template matching, cascade and HOG detection beside OpenCV, at equal settings and on all cores."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import DATA, Row, in_own_process, median_seconds

SIZES = ((500, 375), (1920, 1080))
TEMPLATES = ((16, "grey"), (64, "grey"), (128, "grey"), (256, "grey"), (64, "colour"))
CASCADE = "haarcascade_frontalface_default.xml"
Job = Callable[[], Any]


def write_scenes(scratch: Path) -> None:
    """Photographs with people at their own resolution, side by side until they fill the frame."""
    from boxwright import open_dataset
    from boxwright.media.pictures import read_picture

    split = open_dataset(DATA / "coco-sample")["val"]
    person = list(split.names).index("person")
    paths = sorted(
        each.path for each in split if person in each.labels and each.width >= 500 and each.height >= 375
    )
    photos = [read_picture(path).pixels[:375, :500] for path in paths[:12]]
    sheet = np.vstack([np.hstack(photos[row : row + 4]) for row in (0, 4, 8)])
    for width, height in SIZES:
        np.save(scratch / f"{width}.npy", sheet[:height, :width])


def _time(scratch: str, zncc: Callable, cascade: Callable, hog: Callable) -> dict[str, float]:
    import cv2

    jobs: dict[str, tuple[Job, int]] = {}
    for width, height in SIZES:
        colour = np.load(Path(scratch, f"{width}.npy"))
        size, repeats = f"{width}x{height}", 21 if width < 1000 else 5
        for side, kind in TEMPLATES:
            image = colour if kind == "colour" else cv2.cvtColor(colour, cv2.COLOR_RGB2GRAY)
            pair = image, image[100 : 100 + side, 200 : 200 + side].copy()
            jobs[f"ZNCC, {kind}, {side} px in {size}"] = (lambda pair=pair: zncc(*pair)), 3 * repeats
        jobs[f"Haar cascade, scale 1.1, {size}"] = (lambda image=colour: cascade(image)), repeats
        jobs[f"HOG 64x128, stride 8, scale 1.05, {size}"] = (lambda image=colour: hog(image)), repeats
    return {name: median_seconds(job, repeats) for name, (job, repeats) in jobs.items()}


def peer(scratch: str) -> dict[str, float]:
    import cv2

    file = Path(cv2.data.haarcascades, CASCADE)
    Path(scratch, CASCADE).write_bytes(file.read_bytes())
    faces = cv2.CascadeClassifier(str(file))
    people = cv2.HOGDescriptor((64, 128), (16, 16), (8, 8), (8, 8), 9)  # no gamma correction, like ours
    people.setSVMDetector(cv2.HOGDescriptor.getDefaultPeopleDetector())
    Path(scratch, "people.json").write_text(json.dumps(people.svmDetector.ravel().tolist()))
    return _time(
        scratch,
        lambda image, template: cv2.matchTemplate(image, template, cv2.TM_CCOEFF_NORMED),
        lambda image: faces.detectMultiScale(image, 1.1, 3),
        lambda image: people.detectMultiScale(image, winStride=(8, 8), padding=(0, 0), scale=1.05),
    )


def ours(scratch: str) -> dict[str, float]:
    import boxwright as bw
    from boxwright.classical.hog.detector import Hog, LinearWindow
    from boxwright.classical.sliding import Search, Window
    from boxwright.core.card import MAX_SIZE, Card

    # OpenCV's own weights. It lists blocks, and the cells of a block, column by column.
    *weights, bias = json.loads(Path(scratch, "people.json").read_text())
    blocks = np.reshape(weights, (7, 15, 2, 2, 9)).transpose(3, 2, 4, 1, 0).reshape(36, 15, 7)
    arrays = (np.array(each, np.float32, order="C") for each in (blocks, [bias], np.zeros((128, 64))))
    card = Card(model="hog", names=["person"], size=MAX_SIZE, threshold=0.5)
    people = Hog(card, Search(step=1.05), [LinearWindow(Window(width=64, height=128), *arrays)])
    faces = bw.load(Path(scratch, CASCADE))
    faces.search = Search(step=1.1)  # OpenCV's levels; by default there are two larger ones
    return _time(scratch, bw.match_template, faces.detect, people.detect)


def run(scratch: Path) -> list[Row]:
    write_scenes(scratch)
    theirs = in_own_process(peer, scratch, peer=True)
    return [
        Row(job, seconds, "OpenCV", theirs[job]) for job, seconds in in_own_process(ours, scratch).items()
    ]
