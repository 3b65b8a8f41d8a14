"""Files that the first release wrote open in every later one, and find what they found then."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from safetensors import safe_open

import boxwright as bw

FILES = [
    "sprint.onnx",
    *(f"{name}.safetensors" for name in ("sprint", "sprint-checkpoint", "detr")),
    *(f"{name}.safetensors" for name in ("template", "viola-jones", "hog", "dpm")),
]


def assert_finds_the_same(model, released, name):
    expected = json.loads((released / "detections.json").read_text())[name]
    found = bw.load(model).detect(released / "picture.png", threshold=0.02, max_detections=4)
    assert found.class_names == [each["label"] for each in expected]
    np.testing.assert_allclose(found.boxes, [each["box"] for each in expected], atol=0.01)
    np.testing.assert_allclose(found.scores, [each["score"] for each in expected], atol=1e-4)


@pytest.mark.parametrize("name", FILES)
def test_it_finds_what_it_found(released, name):
    assert_finds_the_same(released / name, released, name)


def test_its_network_exports(released, tmp_path):
    exported = bw.export(released / "sprint.safetensors", out=tmp_path / "new.onnx")
    assert_finds_the_same(exported, released, "sprint.safetensors")


def test_its_checkpoint_resumes(shapes, unfinished):
    with safe_open(unfinished / "checkpoint.safetensors", "numpy") as stored:
        before = json.loads(stored.metadata()["training"])["history"]
    bw.train(shapes, out=unfinished, resume=True, device="cpu")
    after = json.loads((unfinished / "metrics.json").read_text())["history"]
    assert after[: len(before)] == before
    assert [row["epoch"] for row in after[len(before) :]] == [118, 119, 120]
    assert after[-1]["loss"] < before[0]["loss"] / 2 and after[-1]["AP50"] > 0.4


@pytest.mark.parametrize("name", FILES)
def test_one_detector_serves_several_threads(released, name):
    paths = sorted((released / "shapes").rglob("*.jpg"))[:4]
    alone, shared, start = bw.load(released / name), bw.load(released / name), threading.Barrier(4)

    def detect_all(first):
        start.wait()
        return {path: shared.detect(path, threshold=0.02).to_dict() for path in paths[first:] + paths[:first]}

    expected = {path: alone.detect(path, threshold=0.02).to_dict() for path in paths}
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(detect_all, range(4))) == [expected] * 4
