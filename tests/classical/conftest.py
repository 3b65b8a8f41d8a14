import cv2
import numpy as np
import pytest
from PIL import Image
from skimage import data

from boxwright.classical.sliding import Window
from boxwright.classical.viola_jones.cascade import Cascade
from boxwright.classical.viola_jones.haar import all_features


@pytest.fixture(scope="session")
def astronaut():
    return data.astronaut()


@pytest.fixture(scope="session")
def shapes(tmp_path_factory):
    """A YOLO data set of rings and crosses on cluttered backgrounds."""
    root, random, ground = tmp_path_factory.mktemp("shapes"), np.random.default_rng(0), data.gravel()
    (root / "data.yaml").write_text(
        "train: images/train\nval: images/val\ntest: images/test\nnames: [ring, cross]\n"
    )
    for split, count in (("train", 6), ("val", 3), ("test", 4)):
        for kind in ("images", "labels"):
            (root / kind / split).mkdir(parents=True)
        for number in range(count):
            x, y = random.integers(0, 380, 2)
            pixels, rows = np.dstack([ground[y : y + 96, x : x + 128] // 2] * 3), []
            for label, left in enumerate(random.permutation([32, 96])):
                x, y, radius = (int(n) for n in random.integers((left - 6, 30, 15), (left + 6, 66, 21)))
                if label == 0:
                    cv2.circle(pixels, (x, y), radius - 3, (250, 240, 200), 5)
                else:
                    cv2.drawMarker(pixels, (x, y), (200, 250, 250), cv2.MARKER_CROSS, 2 * radius - 6, 5)
                rows.append(f"{label} {x / 128} {y / 96} {radius / 64} {radius / 48}\n")
            Image.fromarray(pixels).save(root / "images" / split / f"{split}{number}.png")
            (root / "labels" / split / f"{split}{number}.txt").write_text("".join(rows))
    return root


@pytest.fixture
def random_cascade():
    """Three stages of five stumps on a 12x10 window, which each pass about half of all windows."""
    random = np.random.default_rng(0)
    rectangles, weights = all_features(12, 10)
    chosen = random.choice(len(weights), 15)
    return Cascade(
        Window(width=12, height=10),
        rectangles[chosen],
        weights[chosen],
        tilted=np.zeros(15, bool),
        splits=random.normal(0, 0.02, 15).astype(np.float32),
        votes=random.normal(size=(15, 1)).astype(np.float32) * np.float32([1, -1]),
        children=np.full((15, 2), -1, np.int32),
        ends=np.int32([5, 10, 15]),
        thresholds=np.zeros(3, np.float32),
        carries=np.float32([0, 0.5, 0.5]),
        pass_rates=np.zeros(3, np.float32),
        contrast=np.float32([5]),
    )
