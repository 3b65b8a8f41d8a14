import json
import os
import subprocess
import sys

import numpy as np
import pytest
import skimage.data
import torch
import transformers as hf
from PIL import Image
from safetensors.torch import load_file, save_file

import boxwright as bw
from boxwright.core import errors
from boxwright.core.card import Card
from boxwright.networks import hub_files
from boxwright.networks.hub import HubNetwork, _without_ignored
from boxwright.nn.backbone import PADDING_GREY
from boxwright.nn.network import Targets
from boxwright.nn.storage import load_network, save_tensors

LABELS = {"id2label": {0: "cat", 1: "N/A", 2: "dog", 3: "bird"}}
SMALL = {"d_model": 32, "encoder_layers": 1, "decoder_layers": 2, "num_queries": 6, **LABELS}
SMALL |= {
    f"{part}_{key}": n
    for part in ("encoder", "decoder")
    for key, n in (("ffn_dim", 16), ("attention_heads", 2))
}
PYRAMID = {
    "encoder_hidden_dim": 32,
    "encoder_in_channels": [8] * 3,
    "decoder_in_channels": [32] * 3,
    "num_denoising": 4,
}
PICTURE = np.array(Image.fromarray(skimage.data.astronaut()).resize((64, 64)))


def tiny(architecture):
    """A configuration and a processor that are small enough to take no time."""
    resnet = hf.ResNetConfig(embedding_size=8, hidden_sizes=[8] * 4, depths=[1] * 4, out_indices=[2, 3, 4])
    sides, square = {"shortest_edge": 64, "longest_edge": 96}, {"height": 64, "width": 64}
    if architecture == "detr":
        return hf.DetrConfig(backbone_config=resnet, **SMALL), hf.DetrImageProcessor(size=sides)
    if architecture == "yolos":
        layers = {
            "hidden_size": 16,
            "num_hidden_layers": 2,
            "num_attention_heads": 2,
            "intermediate_size": 16,
        }
        config = hf.YolosConfig(image_size=[64, 96], num_detection_tokens=6, **layers, **LABELS)
        return config, hf.YolosImageProcessor(size=sides)
    kind = {"rt_detr": hf.RTDetrConfig, "d_fine": hf.DFineConfig}[architecture]
    return kind(backbone_config=resnet, **SMALL, **PYRAMID), hf.RTDetrImageProcessor(size=square)


def publish(architecture, folder):
    torch.manual_seed(0)
    config, processor = tiny(architecture)
    model = hf.AutoModelForObjectDetection.from_config(config).eval()
    for name, weight in model.named_parameters():
        if "class" in name and name.endswith("bias"):
            weight.data[1] = -30  # as in published models, N/A is never the answer
        if weight.ndim > 1:  # fresh weights are so small that every query would say the same
            torch.nn.init.normal_(weight, std=weight[0].numel() ** -0.5)
        elif name.endswith("weight"):
            torch.nn.init.ones_(weight)
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return model, processor


def edit_config(folder, **entries):
    file = folder / "config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | entries))


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("BOXWRIGHT_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def repository(tmp_path):
    publish("detr", tmp_path / "repository")
    return tmp_path / "repository"


@pytest.mark.parametrize("architecture", ["detr", "rt_detr", "d_fine", "yolos"])
def test_a_converted_model_finds_what_transformers_does(architecture, tmp_path):
    model, processor = publish(architecture, tmp_path / "repository")
    with torch.no_grad():
        output = model(pixel_values=processor(PICTURE, return_tensors="pt")["pixel_values"])
    theirs = processor.post_process_object_detection(output, threshold=0, target_sizes=[(64, 64)])[0]
    ours = bw.load(f"hf:{tmp_path / 'repository'}").detect(PICTURE, threshold=1e-6)
    assert ours.names == ["cat", "dog", "bird"]
    named = theirs["labels"] != 1
    assert named.any()
    for box, score, label in zip(*(theirs[key][named] for key in ("boxes", "scores", "labels")), strict=True):
        same = (np.abs(ours.boxes - box.clip(0, 64).numpy()).max(1) < 0.05) & (
            abs(ours.scores - score.item()) < 1e-3
        )
        assert LABELS["id2label"][label.item()] in ours[same].class_names


def test_a_model_that_stretches_gets_a_wide_picture_at_its_full_height(tmp_path):
    publish("rt_detr", tmp_path / "repository")
    detector, shapes = bw.load(f"hf:{tmp_path / 'repository'}"), []
    engine, detector.engine = detector.engine, lambda batch: shapes.append(batch.shape) or engine(batch)
    detector.detect(np.zeros((1080, 1920, 3), np.uint8))
    assert shapes == [(1, 64, 114, 3)]


@pytest.mark.parametrize("architecture", ["detr", "rt_detr", "d_fine", "yolos"])
def test_the_loss_is_finite_with_and_without_objects_and_the_file_stands_alone(architecture, tmp_path):
    publish(architecture, tmp_path / "repository")
    network = HubNetwork(2, True, str(tmp_path / "repository")).train()
    (tmp_path / "repository").rename(tmp_path / "gone")
    pictures = torch.tensor(np.stack([PICTURE, PICTURE[::-1]]))
    one = Targets(
        torch.tensor([1]), torch.tensor([[8.0, 8, 40, 30]]), torch.tensor([1]), torch.tensor([False])
    )
    for targets in (one, one.select(torch.tensor([False]))):
        with torch.autocast("cpu", torch.bfloat16):
            loss = network.loss(pictures, targets)
        loss.backward()
        assert loss.isfinite()

    card = Card(model="hf:gone/away", settings=network.settings, names=["a", "b"], size=64)
    save_tensors(tmp_path / "model.safetensors", network.state_dict(), card.to_metadata())
    again = bw.load(tmp_path / "model.safetensors").engine(pictures.numpy())
    np.testing.assert_allclose(again[1], network.eval()(pictures)[1].detach(), atol=1e-6)


def test_a_model_whose_queries_all_tie_converts(tmp_path):
    config, processor = tiny("rt_detr")
    model = hf.AutoModelForObjectDetection.from_config(config)
    torch.nn.init.zeros_(model.model.enc_score_head.weight)
    model.save_pretrained(tmp_path / "tied")
    processor.save_pretrained(tmp_path / "tied")
    assert bw.load(f"hf:{tmp_path / 'tied'}").engine(PICTURE[None])[0].shape == (1, 6, 4)


def test_weights_are_stored_under_the_hubs_names_and_other_names_load_too(repository, tmp_path):
    network = HubNetwork(2, True, str(repository)).eval()
    published = {f"model.{name}" for name in load_file(repository / "model.safetensors")}
    current = {f"model.{name}": value for name, value in network.model.state_dict().items()}
    assert set(network.state_dict()) == published != set(current)

    card = Card(model="detr", settings=network.settings, names=["a", "b"], size=64)
    save_tensors(tmp_path / "other.safetensors", current, card.to_metadata())
    again = load_network(HubNetwork, card, tmp_path / "other.safetensors")
    assert all(torch.equal(again.state_dict()[name], value) for name, value in network.state_dict().items())


def test_fine_tuning_writes_a_run_that_needs_no_repository(repository, shared_data, tmp_path):
    dataset = bw.open_dataset(shared_data / "bccd")
    dataset.splits.update(train=dataset["train"].subset(range(8)), val=dataset["val"].subset(range(2)))
    model = bw.train(dataset, model=f"hf:{repository}", out=tmp_path / "run", epochs=2, size=64)
    before, after = (
        load_file(repository / "model.safetensors"),
        load_file(tmp_path / "run" / "model.safetensors"),
    )
    moved = (
        (after["model.model.input_projection.weight"] - before["model.input_projection.weight"]).abs().max()
    )
    assert 0 < moved < 0.01 and model.card.nms_iou == 1 and model.names == list(dataset.names)
    repository.rename(tmp_path / "gone")
    assert bw.load(tmp_path / "run" / "model.safetensors").engine(PICTURE[None])[1].shape == (1, 6, 3)


def test_ignored_regions_are_painted_over_but_objects_in_them_stay():
    boxes = torch.tensor([[0.0, 0, 6, 4], [1, 1, 3, 3]])
    targets = Targets(torch.tensor([0, 0]), boxes, torch.tensor([0, 0]), torch.tensor([True, False]))
    painted = _without_ignored(torch.zeros((1, 8, 8, 3), dtype=torch.uint8), targets)[0, ..., 0]
    assert (painted == PADDING_GREY).sum() == 6 * 4 - 2 * 2 and not painted[1:3, 1:3].any()


def test_the_first_use_names_the_extra_and_later_ones_need_none(repository, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(errors, "find_spec", lambda _: None)
        with pytest.raises(bw.InputError, match=r"first use of detr needs the \[hub\] extra"):
            bw.load("detr")
    bw.load(f"hf:{repository}")
    code = f"import sys, boxwright; boxwright.load({f'hf:{repository}'!r}); print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
    edit_config(repository, id2label={0: "cat", 1: "cat", 2: "dog", 3: "N/A"})
    assert bw.load(f"hf:{repository}").names == ["cat 0", "cat 1", "dog"]


def test_a_repositorys_code_is_never_run(repository, tmp_path):
    (repository / "own.py").write_text(f"open({str(tmp_path / 'sprung')!r}, 'w')")
    classes = {"AutoConfig": "own.Config", "AutoModelForObjectDetection": "own.Model"}
    edit_config(repository, auto_map=classes, attn_implementation="no-such-kernel")
    assert "own.Model" not in json.dumps(HubNetwork(None, True, str(repository)).settings)
    edit_config(repository, model_type="their_own")
    with pytest.raises(bw.InputError, match="code is never run"):
        bw.load(f"hf:{repository}")
    assert not (tmp_path / "sprung").exists()


def test_a_backbone_cannot_name_another_place(repository, tmp_path):
    edit_config(
        repository, backbone_config={"model_type": "timm_backbone", "backbone": f"local-dir:{tmp_path}"}
    )
    with pytest.raises(bw.InputError, match="not the name of a timm model"):
        bw.load(f"hf:{repository}")


def test_incomplete_and_pickled_weights_are_refused(repository):
    weights = load_file(repository / "model.safetensors")
    del weights["class_labels_classifier.bias"]
    save_file(weights, repository / "model.safetensors")
    with pytest.raises(bw.InputError, match=r"missing .* class_labels_classifier\.bias"):
        bw.load(f"hf:{repository}")
    torch.save(weights, repository / "pytorch_model.bin")
    os.remove(repository / "model.safetensors")
    with pytest.raises(bw.InputError, match="pickle"):
        bw.load(f"hf:{repository}")


def test_a_failed_download_is_explained(monkeypatch):
    def offline(*_, **__):
        raise ConnectionError

    monkeypatch.setattr(hub_files, "snapshot_download", offline)
    with pytest.raises(bw.InputError, match="needs a network connection"):
        bw.load("detr")


def test_the_published_detr_finds_the_cat(cli, tmp_path):
    Image.fromarray(skimage.data.chelsea()).save(tmp_path / "photo.png")
    outcome = cli("predict", tmp_path / "photo.png", "--json")
    if "cannot be downloaded" in outcome.err and not os.environ.get("CI"):
        pytest.skip("the Hugging Face hub is out of reach")
    best = json.loads(outcome.out)["detections"][0]
    assert best["label"] == "cat" and best["score"] > 0.9
    assert bw.box_iou([best["box"]], [[0, 0, 420, 300]])[0, 0] > 0.8
