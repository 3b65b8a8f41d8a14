import copy
import json
import shutil

import numpy as np
import onnx
import pytest
import torch

import boxwright as bw
from boxwright.core.card import Card
from boxwright.exporting import int8, tracing
from boxwright.exporting.conditioning import condition
from boxwright.exporting.wrapping import unwrap, wrap
from boxwright.networks.sprint import Sprint
from boxwright.nn.storage import save_tensors
from boxwright.runtime.onnx_runtime import open_onnx

PICTURE = np.random.default_rng(0).integers(256, size=(64, 96, 3), dtype=np.uint8)


@pytest.fixture
def run(tmp_path):
    """A run folder of an untrained sprint, with no ONNX file yet."""
    torch.manual_seed(0)
    network = Sprint(2, False, backbone="test_resnet", width=8)
    card = Card(model="sprint", settings=network.settings, names=["a", "b"], size=96)
    save_tensors(tmp_path / "run" / "model.safetensors", network.state_dict(), card.to_metadata())
    return tmp_path / "run"


def test_a_run_is_exported_beside_its_weights(cli, run):
    outcome = cli("export", run, "--json")
    assert outcome.code == 0 and json.loads(outcome.out)["file"] == str(run / "model.onnx")
    ours, reference = (
        bw.load(run / name).engine(PICTURE[None])[1] for name in ("model.onnx", "model.safetensors")
    )
    np.testing.assert_allclose(ours, reference, atol=1e-5)


def test_a_mismatch_exits_with_1_and_keeps_the_earlier_file(cli, run, exported, monkeypatch):
    shutil.copy(exported, run / "model.onnx")
    other, trace = Sprint(2, False, backbone="test_resnet", width=8), tracing.trace
    torch.nn.init.constant_(other.classify.bias, 0)
    monkeypatch.setattr(tracing, "trace", lambda _, size: trace(other, size))
    outcome = cli("export", run)
    assert outcome.code == 1 and "was not written" in outcome.err and not outcome.out
    assert (run / "model.onnx").read_bytes() == exported.read_bytes()


def test_faint_scores_that_are_a_tenth_off_are_a_mismatch(cli, run, monkeypatch):
    def lowered(network, size, trace=tracing.trace):
        network = copy.deepcopy(network)
        network.classify.bias.data -= 0.1
        return trace(network, size)

    monkeypatch.setattr(tracing, "trace", lowered)
    assert (cli("export", run).code, (run / "model.onnx").exists()) == (1, False)


def test_another_runs_model_is_not_replaced(cli, run, exported):
    shutil.copy(exported, run / "model.onnx")
    outcome = cli("export", exported, "--out", run)
    assert outcome.code == 2 and "another run's model" in outcome.err


def test_a_raw_file_has_no_nms_and_predicts_the_same(exported, tmp_path):
    result = bw.export(exported, out=tmp_path, raw=True)
    graph = onnx.load(result.file).graph
    assert result.file == tmp_path / "model-raw.onnx"
    assert [tensor.name for tensor in graph.output] == ["candidate_boxes", "candidate_scores"]
    assert not {"NonMaxSuppression", "TopK"} & {node.op_type for node in graph.node}
    assert bw.load(result).detect(PICTURE).to_dict() == bw.load(exported).detect(PICTURE).to_dict()


def test_int8_is_measured_and_never_quantises_boxes_or_scores(cli, exported, squares_data, tmp_path):
    path = tmp_path / "small.onnx"
    outcome = cli("export", exported, "--int8", "--data", squares_data, "--out", path, "--json")
    report = json.loads(outcome.out)
    assert report["split"] == "val" and report["int8"]["ms"] > 0
    assert report["float"]["AP"] > 0.95 and report["int8"]["AP"] >= report["float"]["AP"] - 0.01
    assert bw.load(path).card.scores["AP"] == report["int8"]["AP"]
    assert bw.evaluate(squares_data, model=path).scores["AP"] == report["int8"]["AP"]

    nodes = onnx.load(path).graph.node
    makers = {name: node.op_type for node in nodes for name in node.output}
    convolutions = [node for node in nodes if node.op_type == "Conv"]
    assert {makers[name] for node in convolutions[1:] for name in node.input} == {"DequantizeLinear"}
    after_heads = {
        node.output[0] for node in convolutions if node.name in ("/classify/Conv", "/regress/Conv")
    }
    assert len(after_heads) == 2
    for node in nodes:
        if after_heads & set(node.input):
            assert node.op_type != "QuantizeLinear"
            after_heads.update(node.output)
    assert {"candidate_boxes", "candidate_scores"} <= after_heads

    assert "in INT8 already" in cli("export", path, "--int8", "--data", squares_data).err


def test_an_int8_file_that_loses_a_class_is_not_written(cli, exported, squares_data, tmp_path, monkeypatch):
    monkeypatch.setattr(int8, "condition", lambda *_: None)  # the faint blue channel then rounds to nothing
    outcome = cli("export", exported, "--int8", "--data", squares_data, "--out", tmp_path)
    assert outcome.code == 1 and "INT8 takes AP from" in outcome.err and not list(tmp_path.iterdir())


def test_conditioning_keeps_what_the_network_computes(exported, card):
    bare = unwrap(onnx.load(exported))
    condition(bare, [PICTURE], rounded=[])
    conditioned = open_onnx(exported, wrap(bare, card).SerializeToString())
    for new, old in zip(
        conditioned.engine(PICTURE[None]), bw.load(exported).engine(PICTURE[None]), strict=True
    ):
        np.testing.assert_allclose(new, old, atol=1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--int8"], "needs --data"),
        (["--data", "."], "only for --int8"),
        ([], "an export already"),
        (["--out", "model.txt"], "ends in .onnx"),
        (["--out", "theirs.onnx"], "not one of our exports"),
    ],
)
def test_bad_options_are_refused_and_no_file_is_lost(cli, exported, tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "theirs.onnx").write_text("another tool's")
    outcome = cli("export", exported, *options)
    assert outcome.code == 2 and message in outcome.err
    assert [file.read_text() for file in tmp_path.iterdir()] == ["another tool's"]


def test_a_classical_model_is_not_exported(cli, tmp_path):
    card = Card(model="hog", names=["person"], size=64)
    save_tensors(tmp_path / "model.safetensors", {"weights": torch.zeros(1)}, card.to_metadata())
    assert "only networks" in cli("export", tmp_path).err
