import re
import runpy
import shutil
from pathlib import Path

import msgspec
import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from PIL import Image
from torch import nn
from torchvision.ops import roi_align

import boxwright as bw
from boxwright.exporting import onnx_file
from boxwright.exporting.onnx_file import write_onnx
from boxwright.exporting.parity import ExportMismatchError
from boxwright.nn.network import Network
from boxwright.runtime.network_detector import SHORTER_SIDE


def noise_cells(count, height, width):
    cells = np.random.default_rng(1).integers(256, size=(count, height // 8, width // 8, 3), dtype=np.uint8)
    return cells.repeat(8, axis=1).repeat(8, axis=2)


def run_plainly(path, pictures):
    session = onnxruntime.InferenceSession(path)
    return session.run(["boxes", "scores", "labels", "picture"], {"pictures": pictures})


def test_the_documented_lines_find_the_objects(exported, tmp_path, monkeypatch, capsys):
    page = (Path(__file__).parents[2] / "docs" / "exporting.md").read_text()
    code = re.search(r"```python\n(.*?)```", page, re.S)[1]
    assert len([line for line in code.splitlines() if line]) <= 10 and "import boxwright" not in code
    pixels = np.zeros((360, 480, 3), np.uint8)  # five times the input size
    pixels[160:200, 240:280, 1] = 255
    monkeypatch.chdir(tmp_path)
    Image.fromarray(pixels).save("photo.jpg", quality=100, subsampling=0)
    shutil.copy(exported, "model.onnx")
    Path("use.py").write_text(code)
    runpy.run_path("use.py")
    name, score, *box = capsys.readouterr().out.split()
    assert name == "green" and float(score) > 0.8
    assert list(map(float, box)) == pytest.approx([160, 80, 360, 280], abs=3)


def test_the_interface_is_the_permanent_one(exported):
    model = onnx.load(exported)
    onnx.checker.check_model(model, full_check=True)
    assert [tensor.name for tensor in model.graph.input] == ["pictures"]
    outputs = ["boxes", "scores", "labels", "picture", "candidate_boxes", "candidate_scores"]
    assert [tensor.name for tensor in model.graph.output] == outputs
    assert {"scaled", "scaled_boxes"} <= {name for node in model.graph.node for name in node.output}


@pytest.mark.parametrize("nms_iou", [0.45, 1.0])
def test_the_graph_keeps_the_boxes_that_we_keep(squares, card, tmp_path, nms_iou):
    path, pictures = tmp_path / "model.onnx", noise_cells(3, 64, 96)
    write_onnx(squares, msgspec.structs.replace(card, nms_iou=nms_iou), path)
    boxes, scores, labels, picture = run_plainly(path, pictures)
    assert (np.diff(scores) <= 0).all()
    for index, pixels in enumerate(pictures):
        ours, rows = bw.load(path).detect(pixels), picture == index
        assert len(ours) > 10
        assert (len(ours) == len(bw.load(path).detect(pixels, nms="none"))) == (nms_iou == 1)
        tables = [np.column_stack([ours.labels, ours.scores, ours.boxes])]
        tables.append(np.column_stack([labels[rows], scores[rows], boxes[rows]]))
        np.testing.assert_allclose(*(sorted(table.tolist()) for table in tables), atol=1e-4)
    assert ("NonMaxSuppression" in {node.op_type for node in onnx.load(path).graph.node}) == (nms_iou < 1)
    assert [len(column) for column in run_plainly(path, 0 * pictures)] == [0, 0, 0, 0]


class Fixed(Network):
    """Whatever the picture: a box that scores the threshold exactly, and one outside the picture."""

    def __init__(self):
        super().__init__()
        self.rows = nn.Parameter(torch.tensor([[1, 1, 9, 9, 0.5, 0, 0], [-9, 1, -1, 9, 0.9, 0, 0]]))

    def forward(self, pictures):
        rows = self.rows.expand(pictures.shape[0], -1, -1)
        return rows[..., :4], rows[..., 4:]

    loss = forward


def test_a_score_at_the_threshold_stays_and_a_box_with_no_area_goes(card, tmp_path):
    write_onnx(Fixed(), card, tmp_path / "model.onnx")
    pictures = noise_cells(1, 96, 96)
    assert run_plainly(tmp_path / "model.onnx", pictures)[0].tolist() == [[1, 1, 9, 9]]
    assert bw.load(tmp_path / "model.onnx").detect(pictures[0]).boxes.tolist() == [[1, 1, 9, 9]]


@pytest.mark.parametrize(("shape", "cells"), [((300, 400), 6 * 8), ((400, 400), 6 * 6), ((100, 400), 3 * 12)])
def test_a_limit_on_the_shorter_side_holds_in_the_graph_and_for_us(squares, card, tmp_path, shape, cells):
    path, pixels = tmp_path / "model.onnx", np.zeros((*shape, 3), np.uint8)
    write_onnx(squares, msgspec.structs.replace(card, settings={SHORTER_SIDE: 48}), path)
    assert bw.load(path).engine(pixels[None])[0].shape == (1, cells, 4)
    assert len(bw.load(path).detect(pixels, threshold=0, nms="none")) == 3 * cells


class TwoStage(Fixed):
    """Scores two regions of each picture by RoIAlign and a softmax."""

    def forward(self, pictures):
        count, features = pictures.shape[0], pictures.permute(0, 3, 1, 2).float() / 50
        boxes = (self.rows[:, :4].abs() + torch.tensor([0, 0, 20, 20])).expand(count, -1, -1)
        owners = torch.arange(count).float().view(-1, 1, 1).expand(-1, 2, 1)
        pooled = roi_align(features, torch.cat([owners, boxes], 2).view(-1, 5), 2, 1.0, 2, aligned=True)
        return boxes, pooled.mean((2, 3)).view(count, 2, 3).softmax(dim=2)


def test_roi_align_and_softmax_hold_at_another_batch_and_shape(card, tmp_path):
    write_onnx(TwoStage(), card, tmp_path / "model.onnx")
    pictures = noise_cells(5, 96, 56)
    expected = TwoStage()(torch.tensor(pictures))[1].detach()
    np.testing.assert_allclose(bw.load(tmp_path / "model.onnx").engine(pictures)[1], expected, atol=1e-5)


def remembers_the_height(pictures, boxes, scores):
    return boxes + int(pictures.shape[1]) / 10, scores


def remembers_the_batch(pictures, boxes, scores):
    return boxes, scores + torch.zeros(int(pictures.shape[0]), 1, 1)


def mixes_up_a_batch_of_three(pictures, boxes, scores):
    return boxes, scores.flip(0) if len(pictures) == 3 else scores


def has_priors_in_another_order(pictures, boxes, scores):
    return boxes.flip(1) if torch.jit.is_tracing() else boxes, scores


def picks_boxes_and_has_one_wrong_score(pictures, boxes, scores):
    boxes = boxes + 0 * scores.amax(2).topk(1)[0][..., None]
    return boxes, torch.cat([scores[:, :1] + (0.1 if torch.jit.is_tracing() else 0), scores[:, 1:]], 1)


def gives_nan(pictures, boxes, scores):
    return boxes, (-scores).sqrt()


def with_fault(squares, fault):
    class Faulty(type(squares)):
        def forward(self, pictures):
            return fault(pictures, *super().forward(pictures))

    return Faulty()


@pytest.mark.parametrize(
    "fault",
    [
        remembers_the_height,
        remembers_the_batch,
        mixes_up_a_batch_of_three,
        has_priors_in_another_order,
        picks_boxes_and_has_one_wrong_score,
        gives_nan,
    ],
)
def test_a_mismatch_is_an_error_that_leaves_no_file(squares, card, tmp_path, fault):
    with pytest.raises(ExportMismatchError, match="was not written"):
        write_onnx(with_fault(squares, fault), card, tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


def test_whole_candidates_in_another_order_are_no_mismatch(squares, card, tmp_path, monkeypatch):
    reordered = with_fault(squares, lambda _, boxes, scores: (boxes.flip(1), scores.flip(1)))
    trace = onnx_file.trace
    monkeypatch.setattr(onnx_file, "trace", lambda _, size: trace(reordered, size))
    write_onnx(squares, card, tmp_path / "model.onnx")
    assert bw.load(tmp_path / "model.onnx").names == card.names
