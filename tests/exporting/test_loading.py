import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import msgspec
import numpy as np
import onnx
import onnxruntime
import pytest
import torch

import boxwright as bw
from boxwright.core import errors
from boxwright.nn.storage import save_tensors

RUNTIMES = ["onnxruntime", "openvino"]


def noise(height, width=96):
    cells = np.random.default_rng(height).integers(256, size=(1, height // 8, width // 8, 3), dtype=np.uint8)
    return cells.repeat(8, axis=1).repeat(8, axis=2)


def with_metadata(exported, metadata, path):
    model = onnx.load(exported)
    onnx.helper.set_model_props(model, metadata)
    onnx.save(model, path)
    return path


class Trap:
    def __init__(self, folder):
        self.folder = folder

    def __reduce__(self):
        return os.mkdir, (self.folder,)


@pytest.mark.parametrize(
    "name", ["best.pt", "BEST.PTH", "model.pkl", "model.onnx", "model.safetensors", "model"]
)
def test_a_pickle_is_refused_without_running_it(tmp_path, name):
    (tmp_path / name).write_bytes(pickle.dumps(Trap(str(tmp_path / "sprung"))))
    with pytest.raises(bw.InputError, match=name):
        bw.load(tmp_path / name)
    assert not (tmp_path / "sprung").exists()


@pytest.mark.parametrize("runtime", RUNTIMES)
@pytest.mark.parametrize("share", [0, 0.5])
def test_a_file_that_was_cut_short_gets_one_line(cli, exported, tmp_path, runtime, share):
    content = exported.read_bytes()
    (tmp_path / "cut.onnx").write_bytes(content[: int(share * len(content))])
    (tmp_path / "photo.jpg").touch()
    outcome = cli("predict", tmp_path / "photo.jpg", "--model", tmp_path / "cut.onnx", "--runtime", runtime)
    assert outcome.code == 2 and "cut.onnx: not a" in outcome.err and outcome.err.count("\n") == 1


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_foreign_newer_and_unfitting_cards_are_named(exported, card, tmp_path, runtime):
    for metadata, message in (
        ({}, "no model card"),
        ({"boxwright": "{"}, "card is broken"),
        ({"boxwright": '{"format_version": 2, "names": 7}'}, "upgrade boxwright"),
        (msgspec.structs.replace(card, names=["one"]).to_metadata(), "does not fit its model card"),
    ):
        with pytest.raises(bw.InputError, match=message):
            bw.load(with_metadata(exported, metadata, tmp_path / "other.onnx"), runtime=runtime)


@pytest.mark.parametrize("runtime", RUNTIMES)
def test_names_in_any_script_and_unknown_card_fields_load(exported, card, tmp_path, runtime):
    names = ["rouge vif", "緑", "синий"]
    text = msgspec.json.encode(msgspec.to_builtins(card) | {"names": names, "added_later": 1}).decode()
    path = with_metadata(exported, {"boxwright": text}, tmp_path / "modèle 一.onnx")
    assert bw.load(path, runtime=runtime).names == names


def test_what_is_no_model_is_named(tmp_path, card, exported):
    save_tensors(tmp_path / "foreign.safetensors", {"weight": torch.zeros(1)}, {"format": "pt"})
    for model, runtime, message in (
        (tmp_path / "foreign.safetensors", None, "no model card"),
        (tmp_path / "foreign.safetensors", "openvino", "runs ONNX files"),
        (tmp_path, None, "not a run"),
        (tmp_path / "absent.onnx", None, "no such model"),
        ("sprint", None, "train it first"),
        ("hf:", None, "needs a model's id"),
        (exported, "tensorrt", "onnxruntime, openvino, cuda"),
    ):
        with pytest.raises(bw.InputError, match=message):
            bw.load(model, runtime=runtime)


def test_cuda_is_refused_where_it_is_missing_or_does_not_start(exported, monkeypatch):
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["CPUExecutionProvider"])
    with pytest.raises(bw.InputError, match="onnxruntime-gpu"):
        bw.load(exported, runtime="cuda")
    on_the_cpu = SimpleNamespace(get_providers=lambda: ["CPUExecutionProvider"])
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["CUDAExecutionProvider"])
    monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: None)
    monkeypatch.setattr(onnxruntime, "InferenceSession", lambda *_, **__: on_the_cpu)
    with pytest.raises(bw.InputError, match="could not start CUDA"):
        bw.load(exported, runtime="cuda")


def test_a_missing_openvino_names_its_extra(exported, monkeypatch):
    monkeypatch.setattr(errors, "find_spec", lambda _: None)
    with pytest.raises(bw.InputError, match=r"\[openvino\]"):
        bw.load(exported, runtime="openvino")


@pytest.mark.parametrize("int8", [False, True])
def test_openvino_agrees_on_many_shapes_and_threads(exported, squares_data, tmp_path, int8):
    path = bw.export(exported, out=tmp_path, int8=True, data=squares_data) if int8 else exported
    reference, engine = bw.load(path).engine, bw.load(path, runtime="openvino").engine
    batches = [noise(height) for height in (96, 64, 32, 48) * 3]
    with ThreadPoolExecutor(4) as pool:
        for pictures, (boxes, scores) in zip(batches, pool.map(engine, batches), strict=True):
            expected = reference(pictures)
            np.testing.assert_allclose(boxes.clip(0, pictures.shape[2:0:-1] * 2), expected[0], atol=0.1)
            np.testing.assert_allclose(scores, expected[1], atol=0.04)
    assert len(engine.fixed) == (4 if int8 else 2)


def test_openvino_never_loads_its_telemetry_and_nothing_loads_torch(exported, tmp_path):
    # A stand-in takes the real package's place, so that not even a failure of this test can send anything.
    (tmp_path / "openvino_telemetry.py").write_text("print('telemetry loaded'); raise ImportError")
    (home := tmp_path / "home").mkdir()

    def output(code):
        environment = os.environ | {"PYTHONPATH": str(tmp_path), "HOME": str(home)}
        environment.pop("OPENVINO_TELEMETRY_OPTOUT", None)
        return subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)

    assert "telemetry loaded" in output("import openvino")
    ours = f"""
import sys, numpy, boxwright
for runtime in {RUNTIMES}:
    boxwright.load({str(exported)!r}, runtime=runtime).detect(numpy.zeros((9, 9, 3), 'uint8'))
print('torch' in sys.modules)
"""
    assert output(ours) == "False\n" and not list(home.iterdir())
