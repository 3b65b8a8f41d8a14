import argparse

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision.models import detection
from torchvision.ops import FrozenBatchNorm2d

import boxwright as bw
from boxwright.datasets.generated import generate_shapes

BUILDERS = {
    "faster-rcnn": detection.fasterrcnn_resnet50_fpn,
    "retinanet": detection.retinanet_resnet50_fpn,
    "fcos": detection.fcos_resnet50_fpn,
}
SCALES = {"cls_logits": 1, "cls_score": 2, "bbox_ctrness": 1, "bbox_reg": 0.3, "bbox_pred": 0.3}


def random_model(name, classes=4):
    """torchvision's model, with weights scaled so that varied scores and boxes come out."""
    torch.manual_seed(0)
    model = BUILDERS[name](weights=None, weights_backbone=None, num_classes=classes).eval()
    for path, layer in model.named_modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.weight.data.uniform_(0.2, 0.4) if "bn3" in path else layer.weight.data.uniform_(0.8, 1.2)
            layer.running_var.uniform_(0.5, 1.5)
            layer.running_mean.normal_(0, 0.1)
        elif isinstance(layer, torch.nn.Conv2d | torch.nn.Linear):
            scale = SCALES.get(path.rpartition(".")[2], 1.2)
            layer.weight.data.normal_(0, scale / layer.weight[0].numel() ** 0.5)
            if layer.bias is not None:
                layer.bias.data.normal_(1 if "bbox_reg" in path and name == "fcos" else 0, 0.05)
                layer.bias.data -= 3 * ("classification_head.cls_logits" in path)
    return model


@pytest.fixture(scope="module")
def picture():
    coarse = np.random.default_rng(0).integers(256, size=(6, 25, 3), dtype=np.uint8)
    return np.array(Image.fromarray(coarse).resize((613, 141), Image.Resampling.BICUBIC))


@pytest.fixture(scope="module")
def retinanet():
    return random_model("retinanet").state_dict()


@pytest.mark.parametrize("name", BUILDERS)
def test_an_import_and_its_export_give_torchvisions_detections(name, picture, tmp_path, cli):
    model = random_model(name)
    with torch.no_grad():
        (theirs,) = model([torch.from_numpy(picture).permute(2, 0, 1) / 255])
    has_area = (theirs["boxes"][:, 2:] > theirs["boxes"][:, :2]).all(1)
    boxes, scores, labels = (theirs[key][has_area].numpy() for key in ("boxes", "scores", "labels"))
    assert len(boxes) >= 50
    assert np.ptp(scores) > 0.01

    torch.save(model.state_dict(), tmp_path / "weights.pth")
    outcome = cli("import", tmp_path / "weights.pth")
    assert (outcome.code, outcome.out) == (0, f"{tmp_path / 'weights.safetensors'}\n")
    for file in (tmp_path / "weights.safetensors", bw.export(tmp_path / "weights.safetensors")):
        ours = bw.load(file)
        found = ours.detect(picture, threshold=0.05)[: len(boxes) + 5]
        # Near ties may change places, so each of their boxes is looked up among ours.
        same_class = labels[:, None] == np.take(ours.card.class_ids, found.labels)
        gaps = np.where(same_class, np.abs(boxes[:, None] - found.boxes).max(axis=2), np.inf)
        assert gaps.min(axis=1).max() < 1e-3
        np.testing.assert_allclose(found.scores[gaps.argmin(axis=1)], scores, atol=1e-4)
        np.testing.assert_allclose(found.scores[: len(scores)], scores, atol=1e-4)


def imported(content, folder, name="weights", **options):
    torch.save(content, folder / f"{name}.pth")
    return bw.import_weights(folder / f"{name}.pth", **options)


def test_checkpoints_wrappers_and_older_names_give_the_same_model(retinanet, tmp_path):
    def older(name):
        for block in range(4):
            name = name.replace(f"_blocks.{block}.0.", f"_blocks.{block}.")
            name = name.replace(f"head.conv.{block}.0.", f"head.conv.{2 * block}.")
        return f"module.{name}"

    wrapped = {older(name): value for name, value in retinanet.items()}
    checkpoint = {"epoch": 3, "args": argparse.Namespace(lr=0.1), "model": wrapped}
    assert imported(checkpoint, tmp_path, "old").read_bytes() == imported(retinanet, tmp_path).read_bytes()


def test_frozen_batch_norms_keep_the_epsilon_of_the_published_weights(retinanet, tmp_path):
    from safetensors.torch import load_file

    frozen = {name: value for name, value in retinanet.items() if "num_batches" not in name}
    frozen["backbone.body.bn1.running_var"] = torch.full((64,), 1e-6)
    theirs, ours = FrozenBatchNorm2d(64, eps=0.0), torch.nn.BatchNorm2d(64).eval()
    for norm, weights in ((theirs, frozen), (ours, load_file(imported(frozen, tmp_path)))):
        norm.load_state_dict({key: weights[f"backbone.body.bn1.{key}"] for key in norm.state_dict()})
    inputs = torch.rand(1, 64, 2, 2)
    torch.testing.assert_close(ours(inputs), theirs(inputs), rtol=1e-4, atol=1e-3)


def test_an_import_fine_tunes_and_keeps_named_classes(retinanet, tmp_path, capfd):
    generate_shapes(tmp_path / "shapes", {"train": 4, "val": 2}, (96, 64))
    start = imported(retinanet, tmp_path, names="square, cat; disc")
    assert bw.load(start).names == ["unused 0", "square", "cat", "disc"]
    model = bw.train(tmp_path / "shapes", model=start, out=tmp_path / "run", epochs=1, size=64)
    assert (model.card.model, model.names, model.card.size) == (
        "retinanet",
        ["disc", "square", "triangle"],
        64,
    )
    assert "knows 2 of the 3 classes" in capfd.readouterr().err


class Trap:
    def __init__(self, file):
        self.file = file

    def __reduce__(self):
        return open, (str(self.file), "w")


def test_other_files_are_refused_with_the_cause_and_run_no_code(retinanet, tmp_path):
    for content, cause in (
        ({"backbone.body.conv1.weight": Trap(tmp_path / "ran")}, "not safe to open"),
        ([1, 2], "it has no backbone"),
        ({name: value for name, value in retinanet.items() if "head" not in name}, "none of their heads"),
        ({name: value for name, value in retinanet.items() if "p7" not in name}, "nothing for coarser.1"),
        (retinanet | {"roi_heads.mask_head.0.weight": torch.ones(1)}, "unknown roi_heads.mask_head"),
    ):
        with pytest.raises(bw.InputError, match=cause):
            imported(content, tmp_path)
    with pytest.raises(bw.InputError, match="labels 1 to 3"):
        imported(retinanet, tmp_path, names="a,b")
    assert [file.name for file in tmp_path.iterdir()] == ["weights.pth"]
