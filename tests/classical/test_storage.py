"""Files of the first format version, spelt out here, must open in every release."""

import json

import numpy as np
import pytest
from safetensors.numpy import save_file

import boxwright as bw

SEARCH = {"zoom": 1.0, "least_zoom": 1.0, "step": 1.1, "padding": 0, "border": 0}
WINDOW = {
    "label": 1,
    "width": 24,
    "height": 24,
    "margin_x": 2.0,
    "margin_y": 0.0,
    "least_side": 0,
    "most_side": 99,
}
EDGE = np.repeat(np.uint8([[0] * 12 + [200] * 12]), 24, axis=0)  # dark on the left


def only(shape, channel):
    weights = np.zeros(shape, np.float32)
    weights[..., channel, :, :] = 1
    return weights


TENSORS = {
    "template": {"pattern": np.array([EDGE] * 3), "mask": np.ones((24, 24), bool)},
    "viola-jones": {
        "rectangles": np.int32([[(0, 0, 24, 24), (12, 0, 12, 24), (0, 0, 0, 0)]]),
        "weights": np.float32([(-1, 2, 0)]),
        "tilted": np.zeros(1, bool),
        "splits": np.float32([1]),
        "votes": np.float32([(-1, 1)]),
        "children": np.int32([(-1, -1)]),
        "ends": np.int32([1]),
        "thresholds": np.float32([0]),
        "carries": np.float32([0]),
        "pass_rates": np.float32([0.5]),
        "contrast": np.float32([10]),
    },
    "hog": {
        "weights": only((36, 2, 2), 0),
        "bias": np.float32([-1]),
        "mean_gradient": np.zeros((24, 24), np.float32),
    },
    "dpm": {
        "root": only((32, 3, 3), 0),
        "parts": only((1, 32, 2, 2), 18),
        "anchors": np.int32([(2, 2)]),
        "costs": np.float32([(1, 0, 1, 0)]),
        "biases": np.float32([-1.5, 9]),
    },
}


@pytest.mark.parametrize("model", TENSORS)
def test_a_version_1_file_finds_its_edge(tmp_path, model):
    settings = {"search": SEARCH, "windows": [WINDOW]}
    card = {"format_version": 1, "model": model, "settings": settings, "names": ["other", "edge"], "size": 99}
    tensors = {f"0.{name}": array for name, array in TENSORS[model].items()}
    save_file(tensors, tmp_path / "old.safetensors", {"boxwright": json.dumps(card)})
    detector = bw.load(tmp_path / "old.safetensors")
    found = detector.detect(np.dstack([EDGE] * 3), threshold=0.15)
    assert found.class_names == ["edge"]
    assert found.boxes.tolist() == [[2, 0, 22, 24]]
    assert not len(detector.detect(np.dstack([EDGE.T] * 3), threshold=0.15))
