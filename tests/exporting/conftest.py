import json

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

from boxwright.core.card import Card
from boxwright.exporting.onnx_file import write_onnx
from boxwright.nn.grid import Grid, flatten_levels
from boxwright.nn.network import Network

CELL, SIZE, NAMES = 8, 96, ["red", "green", "blue"]


class Squares(Network):
    """Finds red, green and blue cells with weights set by hand. Neighbouring boxes overlap, as NMS needs."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.settings = {}
        self.pool = nn.Conv2d(3, 3, CELL, CELL)
        self.depthwise = nn.Conv2d(3, 3, 3, padding=1, groups=3)
        self.mix = nn.Conv2d(3, 3, 1)
        self.classify, self.regress = nn.Conv2d(3, 3, 1), nn.Conv2d(3, 4, 1)
        same = torch.eye(3)[..., None, None]
        faint = torch.tensor([1, 0.1, 0.002]).view(3, 1, 1, 1)  # one INT8 scale cannot hold all three
        with torch.no_grad():
            for weight in self.parameters():
                weight.normal_(std=1e-7)
            self.pool.weight += faint * same / CELL**2
            self.depthwise.weight[:, 0, 1, 1] += 1 / faint.flatten()
            self.mix.weight += same
            self.classify.weight += 6 * same
            self.classify.bias -= 3
            self.regress.weight.normal_(std=0.2)

    def forward(self, pictures):
        level = self.depthwise(self.pool(pictures.permute(0, 3, 1, 2).float() / 255).relu()).relu()
        level = self.mix(level) + 0.01 * level
        centres = Grid([level], [CELL]).centres
        reach = flatten_levels([self.regress(level)]) + 2.5 * CELL
        boxes = torch.cat([centres - reach[..., :2], centres + reach[..., 2:]], dim=2)
        return boxes, flatten_levels([self.classify(level)]).sigmoid()

    def loss(self, pictures, targets):
        raise NotImplementedError


@pytest.fixture(scope="session")
def squares():
    return Squares().eval()


@pytest.fixture(scope="session")
def card():
    return Card(model="squares", names=NAMES, size=SIZE, threshold=0.5, nms_iou=0.45)


@pytest.fixture(scope="session")
def exported(squares, card, tmp_path_factory):
    path = tmp_path_factory.mktemp("squares") / "model.onnx"
    write_onnx(squares, card, path)
    return path


@pytest.fixture(scope="session")
def squares_data(tmp_path_factory):
    """A COCO data set with one cell of each colour in every picture."""
    root, random = tmp_path_factory.mktemp("data"), np.random.default_rng(0)
    for split in ("train", "val"):
        (root / split).mkdir()
        images, annotations = [], []
        for number in range(6):
            pixels = random.integers(40, size=(SIZE, SIZE, 3), dtype=np.uint8)
            for label, (x, y) in enumerate((random.integers(2, 10, (3, 2)) * CELL).tolist()):
                pixels[y : y + CELL, x : x + CELL, label] = random.integers(200, 256)
                box = [x - 2 * CELL, y - 2 * CELL, 5 * CELL, 5 * CELL]
                annotations.append(
                    {"id": len(annotations), "image_id": number, "category_id": label, "bbox": box}
                )
            Image.fromarray(pixels).save(root / split / f"{split}{number}.png")
            images.append({"id": number, "file_name": f"{split}{number}.png", "width": SIZE, "height": SIZE})
        categories = [{"id": label, "name": name} for label, name in enumerate(NAMES)]
        document = {"images": images, "annotations": annotations, "categories": categories}
        (root / split / "_annotations.coco.json").write_text(json.dumps(document))
    return root
