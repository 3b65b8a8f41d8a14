"""Model files of the networks that are too large to keep as fixtures open, and answer as they did.

For each, `networks.json` has the settings that the first release put in its card, digests of its tensors'
names and shapes, and a summary of its output for weights that follow from their names. A row is written
once, by running this file before the design is released, and never again: running it only adds missing rows.
"""

import hashlib
import json
import zlib
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from boxwright.catalog import CATALOG
from boxwright.nn.settings import checked_settings

FOLDER = Path(__file__).parents[1] / "fixtures" / "format-1"
TABLE = FOLDER / "networks.json"
ROWS = json.loads(TABLE.read_text())
CLASSES = 3
OWN_NETWORKS = [name for name, entry in CATALOG.items() if entry.is_network and not entry.repository]
IMPORTED = {"torchvision": True, "own_size": [80, 133]}
VARIANTS = {
    "sprint voting": {"fixed_norms": True, "lean": True, "vote": True},
    "faster-rcnn imported": IMPORTED | {"strides": [4, 8, 16, 32, 64]},
    "fcos imported": IMPORTED | {"norm": "group"},
    "retinanet pyramid": {"norm": "none", "scale": "image-pyramid"},
    "spatial-transformer chained": {"transformers": 2, "chain": 2, "motion": "affine"},
}


def build(row, settings):
    kind = CATALOG[row.split()[0]].implementation("testing")
    return kind(CLASSES, False, **checked_settings(kind, settings)).eval()


def digest(value):
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:16]


def layout(network):
    return {
        "tensors": digest({name: list(value.shape) for name, value in sorted(network.state_dict().items())}),
        # A checkpoint files the optimiser's state by position.
        "trained": digest([name for name, weight in network.named_parameters() if weight.requires_grad]),
    }


@torch.no_grad()
def answer(network):
    """Each class's total score, and the mean of the boxes by their scores. Near ties move these little."""
    for name, weight in network.named_parameters():
        random = np.random.RandomState(
            zlib.crc32(name.encode())
        )  # unlike a Generator's, its stream is frozen
        noise = torch.from_numpy(random.uniform(-1, 1, weight.shape))
        is_gain = weight.ndim == 1 and name.endswith("weight")
        weight.copy_(noise * (3 / weight[0].numel()) ** 0.5 if weight.ndim > 1 else is_gain + noise / 10)
    inputs = [torch.tensor(np.asarray(Image.open(FOLDER / "picture.png")))[None]]
    if "proposer" in network.settings:
        inputs.append(torch.tensor([[[4.0, 6, 50, 40], [30, 10, 90, 60], [60, 30, 80, 55]]]))
    boxes, scores = (output[0].double() for output in network(*inputs))
    weights = scores.amax(1)
    return [*scores.sum(0).tolist(), *(weights @ boxes / weights.sum()).tolist()]


@pytest.mark.parametrize("row", ROWS)
def test_it_has_the_tensors_and_gives_the_answer_of_its_release(row):
    network = build(row, ROWS[row]["settings"])
    assert layout(network) == ROWS[row]["layout"]
    assert answer(network) == pytest.approx(ROWS[row]["answer"], rel=1e-4, abs=1e-4)


def test_every_network_has_a_row():
    assert set(OWN_NETWORKS) <= set(ROWS)


if __name__ == "__main__":
    for row, changes in ({name: CATALOG[name].settings for name in OWN_NETWORKS} | VARIANTS).items():
        if row not in ROWS:
            network = build(row, changes)
            rounded = [float(f"{value:.6g}") for value in answer(network)]
            ROWS[row] = {"settings": network.settings, "layout": layout(network), "answer": rounded}
    lines = (f"{json.dumps(row)}: {json.dumps(content)}" for row, content in ROWS.items())
    TABLE.write_text("{\n" + ",\n".join(lines) + "\n}\n")
