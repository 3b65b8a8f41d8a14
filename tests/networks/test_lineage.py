"""What is particular to each of the anchor-based and region-based detectors."""

import numpy as np
import pytest
import torch

import boxwright as bw
from boxwright.catalog import CATALOG
from boxwright.core.card import Card
from boxwright.core.request import gather_settings
from boxwright.datasets.generated import generate_shapes
from boxwright.exporting.onnx_file import write_onnx
from boxwright.exporting.rehearsal import rehearse
from boxwright.networks.faster_rcnn import FasterRcnn
from boxwright.networks.fcos import assign_cells, centreness
from boxwright.networks.yolo_v1 import YoloV1
from boxwright.nn.backbone import Backbone
from boxwright.nn.grid import Grid
from boxwright.nn.network import Targets
from boxwright.nn.settings import checked_settings
from boxwright.proposals.proposer import Proposer

TINY = "test_resnet"


@pytest.fixture(scope="module")
def shapes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data") / "shapes"
    generate_shapes(folder, {"train": 8, "val": 4}, (128, 96))
    return folder


def objects(*boxes):
    zeros = torch.zeros(len(boxes), dtype=torch.long)
    return Targets(zeros, torch.tensor(boxes).float(), zeros, zeros.bool())


def pictures(count=1, height=64, width=96):
    return torch.randint(256, (count, height, width, 3), generator=torch.manual_seed(1), dtype=torch.uint8)


def test_yolo_predicts_seven_by_seven_by_thirty():
    assert YoloV1(20, False, TINY).eval().predict(pictures()).shape == (1, 7, 7, 30)


def test_yolos_loss_on_a_worked_example():
    network, grid = YoloV1(2, False, TINY, grid=2), torch.zeros(1, 2, 2, 12)
    # In the top right cell, the second box is exact, with confidence 0.8; the first is smaller, with 0.4.
    grid[0, 0, 1] = torch.tensor([0, 0, -0.2, -0.2, 0.4, 0, 0, 0, 0, 0.8, 0.7, 0.1])
    network.predict = lambda _: grid
    loss = network.loss(pictures(1, 64, 64), objects([32, 0, 64, 32], [34, 2, 38, 6]))
    assert loss == pytest.approx(0.2**2 + 0.5 * 0.4**2 + 0.3**2 + 0.1**2, abs=1e-5)


def test_fcos_sends_each_size_to_its_level_and_a_contested_cell_to_the_smaller_object():
    strides = [8, 16, 32]
    grid = Grid([torch.zeros(1, 1, 512 // stride, 512 // stride) for stride in strides], strides)
    boxes = objects(
        [100, 100, 140, 140], [110, 110, 130, 130], [200, 200, 340, 340], [0, 0, 500, 500], [9, 9, 11, 11]
    )
    row, cell = assign_cells(grid, boxes)
    assert [set(grid.strides[cell[row == each], 0].tolist()) for each in range(1, 5)] == [
        {8},
        {16},
        {32},
        {8},
    ]
    assert len(cell.unique()) == len(cell)
    assert centreness(torch.tensor([[2.0, 5, 2, 5], [1, 5, 4, 5]])).tolist() == [1, 0.5]


def test_faster_rcnn_has_nine_anchors_on_one_level_or_three_on_each_and_300_proposals():
    single, pyramid = (FasterRcnn(2, False, TINY, scale).eval() for scale in ("single", "fpn"))
    assert (single.rpn.anchors.shapes.shape, pyramid.rpn.anchors.shapes.shape) == ((1, 9, 2), (4, 3, 2))
    assert pyramid(pictures(1, 192, 256))[0].shape == (1, 300 * 2, 4)


@pytest.mark.parametrize(
    ("name", "scale"),
    [
        ("faster-rcnn", "single"),
        ("faster-rcnn", "image-pyramid"),
        ("retinanet", "hierarchy"),
        ("fcos", "image-pyramid"),
        ("ssd", "fpn"),
    ],
)
def test_each_answer_to_scale_learns_and_exports(name, scale, tmp_path):
    torch.manual_seed(0)
    network = CATALOG[name].implementation("testing")(2, False, TINY, scale)
    network.loss(pictures(2), objects([10, 10, 50, 40])).backward()
    assert network.neck.lateral[0].weight.grad.abs().sum() > 0
    write_onnx(
        network, Card(model=name, settings=network.settings, names=["a", "b"], size=96), tmp_path / "a.onnx"
    )


def test_an_image_pyramid_adds_candidates_in_the_pictures_own_pixels():
    single, pyramid = (
        CATALOG["ssd"].implementation("")(1, False, TINY, scale) for scale in ("single", "image-pyramid")
    )
    one, three = (network.eval()(pictures(1, 320, 320))[0][0] for network in (single, pyramid))
    assert len(three) > 3 * len(one)
    centres = (three[:, :2] + three[:, 2:]) / 2
    assert centres.min() > 0
    assert 300 < centres.max() < 350


def test_a_trained_rpn_is_a_proposer(shapes, tmp_path, cli):
    run = tmp_path / "run"
    bw.train(
        shapes,
        model="faster-rcnn",
        out=run,
        epochs=60,
        augment="none",
        size=128,
        settings={"anchors": "fitted", "scale": "single"},
    )
    split, best = bw.open_dataset(shapes)["train"], []
    for sample, found in zip(split, bw.propose(split.paths, method=run, top=30), strict=True):
        assert (len(found), found.names) == (30, ["object"])
        best += bw.box_iou(sample.boxes, found.boxes).max(axis=1).tolist()
    assert np.mean(np.array(best) > 0.5) > 0.7
    assert cli("propose", "--data", shapes, "--method", run, "--json").code == 0


def test_proposals_are_computed_once_for_all_runs_and_are_an_input_of_the_export(
    shapes, tmp_path, monkeypatch
):
    import onnxruntime

    from boxwright.runtime.outside_proposals import OutsideProposals

    monkeypatch.setenv("BOXWRIGHT_CACHE", str(tmp_path / "cache"))
    calls, propose = [], Proposer.propose
    monkeypatch.setattr(Proposer, "propose", lambda *given: calls.append(1) or propose(*given))
    settings, pixels = {"proposer": "edge-boxes", "proposals": 30}, pictures()[0].numpy()
    np.testing.assert_equal(*(OutsideProposals(settings, cached=True)(pixels) for _ in range(2)))
    assert len(calls) == 1

    bw.train(shapes, model="fast-rcnn", out=tmp_path / "run", epochs=2, size=64, settings=settings)
    assert len(list((tmp_path / "cache" / "proposals").iterdir())) == 1 + 8 + 4
    session = onnxruntime.InferenceSession(tmp_path / "run" / "model.onnx")
    feeds = {
        "pictures": np.zeros((1, 300, 400, 3), np.uint8),
        "proposals": np.float32([[[100, 50, 300, 250]]]),
    }
    (boxes,) = session.run(["candidate_boxes"], feeds)
    assert bw.box_iou(boxes[0], feeds["proposals"][0]).min() > 0.5


@pytest.mark.parametrize(
    "given",
    [
        ["scale=hierarchy", "strides=8,16"],
        ["Scale = Hierarchy, strides=[8, 16]"],
        "strides=8;16 scale=hierarchy",
    ],
)
def test_settings_as_people_type_them(given):
    settings = checked_settings(FasterRcnn, gather_settings("timm/resnet18", given))
    assert settings == {"scale": "hierarchy", "strides": [8, 16], "backbone": "resnet18"}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--set", "scale=big"], "choose from fpn, hierarchy"),
        (["--set", "colour=red"], "unknown setting 'colour': choose from backbone, scale"),
        (["--set", "width=1000000"], "<= 4096"),
        (["--set", "strides=8,32"], "twice the one before"),
        (["--set", "fpn"], "name=value"),
        (["--set", "own_size=800"], "only for `boxwright import`"),
        (["--backbone", "no-such-net"], "unknown backbone"),
        (["--model", "hog", "--backbone", "resnet18"], "for networks"),
        (["--model", "runs/missing"], "no such model file"),
    ],
)
def test_a_wrong_setting_is_named(options, cause, shapes, tmp_path, cli):
    outcome = cli("train", shapes, "--model", "fcos", "--out", tmp_path / "run", *options)
    assert (outcome.code, (tmp_path / "run").exists()) == (2, False)
    assert cause in outcome.err


@pytest.mark.parametrize(
    "name", ["test_vit", "swin_tiny_patch4_window7_224", "test_convnext", "test_efficientnet"]
)
def test_transformers_and_convolutional_backbones_give_every_stride(name):
    backbone = Backbone(name, [8, 16, 32], pretrained=False).eval()
    shapes = [tuple(level.shape[1:]) for level in backbone(pictures(2, 90, 160))]
    assert shapes == list(zip(backbone.channels, (12, 6, 3), (20, 10, 5), strict=True))


def test_a_backbone_that_would_not_export_is_refused_before_training():
    rehearse(Backbone(TINY, [8, 16], pretrained=False), TINY)
    with pytest.raises(bw.InputError, match="does not export"):
        rehearse(Backbone("mobilevit_xxs", [16], pretrained=False), "mobilevit_xxs")
