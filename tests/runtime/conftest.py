import numpy as np
import onnx
import pytest
from PIL import Image

from boxwright.core.card import Card
from boxwright.runtime.graph_interface import CANDIDATE_BOXES, CANDIDATE_SCORES, PICTURES


@pytest.fixture
def write_model():
    """Writes a tiny real model: one box, whose three scores are the picture's mean colour times `gain`."""

    def write(path, gain=1.0):
        model = onnx.parser.parse_model(f"""
            <ir_version: 8, opset_import: ["": 17]>
            colour (uint8[1, h, w, 3] {PICTURES})
                => (float[1, 1, 4] {CANDIDATE_BOXES}, float[1, 1, 3] {CANDIDATE_SCORES}) {{
                values = Cast<to = 1>({PICTURES})
                rows = ReduceMean<axes = [1], keepdims = 0>(values)
                means = ReduceMean<axes = [1]>(rows)
                gain = Constant<value = float {{{gain / 255}}}>()
                {CANDIDATE_SCORES} = Mul(means, gain)
                {CANDIDATE_BOXES} = Constant<value = float[1, 1, 4] {{2, 3, 20, 21}}>()
            }}""")
        card = Card(model="sprint", names=["red", "green", "blue"], size=32)
        onnx.helper.set_model_props(model, card.to_metadata())
        onnx.save(model, path)

    return write


@pytest.fixture
def job(tmp_path, monkeypatch, write_model):
    """Moves to a folder that holds model.onnx, and 40 pictures of different colours under in/."""
    monkeypatch.chdir(tmp_path)
    write_model("model.onnx")
    (tmp_path / "in").mkdir()
    for number, colour in enumerate(np.random.default_rng(0).integers(256, size=(40, 3)).tolist()):
        Image.new("RGB", (40 + number, 40), tuple(colour)).save(f"in/{number}.png")
    return ["predict", "in", "--model", "model.onnx", "--json"]
