"""The row that learns from class folders, which the suite over the catalog leaves out."""

import json
import shutil
import signal

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw
from safetensors.numpy import load_file

import boxwright as bw
from boxwright.core.card import Card
from boxwright.datasets.generated import generate_shapes
from boxwright.exporting.onnx_file import write_onnx
from boxwright.networks.spatial_transformer import AttentiveClassifier
from boxwright.nn.engine import torch_engine
from boxwright.nn.network import Targets
from boxwright.nn.transfer import transfer
from boxwright.runtime.network_detector import NetworkDetector
from boxwright.training import run as network_run
from boxwright.training.trainer import Trainer

MODEL = "spatial-transformer"
RADIUS = 6
COLOURS = {"<b>red": "red", "green": "lime"}


def spot(colour, centre):
    image = Image.new("RGB", (64, 48), (60, 60, 60))
    ImageDraw.Draw(image).circle(centre, RADIUS, colour)
    return image


@pytest.fixture(scope="module")
def spots(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("data") / "spots", np.random.default_rng(0)
    for split, count in (("train", 16), ("val", 4), ("test", 5)):
        for name, colour in COLOURS.items():
            (folder / split / name).mkdir(parents=True)
            for number in range(count):
                spot(colour, random.uniform(8, (56, 40)).tolist()).save(
                    folder / split / name / f"{number}.png"
                )
    return folder


@pytest.fixture(scope="module")
def trained(spots, tmp_path_factory):
    """The run folder, and the network as it was in memory."""
    folder, held = tmp_path_factory.mktemp("runs") / "run", []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(network_run, "write_onnx", lambda *given: (held.append(given[0]), write_onnx(*given)))
        bw.train(spots, model=MODEL, out=folder, epochs=100, device="cpu")
    return folder, held[0]


@pytest.mark.parametrize("name", COLOURS)
def test_it_names_the_class_and_its_window_follows_the_spot_with_no_boxes(trained, name):
    model, spots = bw.load(trained[0]), [(x, y) for x in (12, 25, 38, 52) for y in (12, 24, 36)]
    found = [model.detect(spot(COLOURS[name], centre)) for centre in spots]
    assert [each.class_names for each in found] == [[name]] * len(spots)
    # A glimpse of the spot tells its colour, so the window need not be centred on it.
    corners = np.concatenate([each.boxes for each in found]).reshape(-1, 2, 2)
    for axis in range(2):
        assert np.corrcoef(corners.mean(axis=1)[:, axis], np.array(spots)[:, axis])[0, 1] > 0.7
    assert np.ptp(corners, axis=1).prod(axis=1).max() < 64 * 48 / 2


@pytest.mark.parametrize(
    ("file", "runtime", "tolerance"),
    [("model.safetensors", None, 1e-5), ("model.onnx", None, 1e-3), ("model.onnx", "openvino", 0.05)],
)
def test_its_files_give_the_one_answer_of_the_network_on_any_shape(trained, file, runtime, tolerance):
    loaded = bw.load(trained[0] / file, runtime=runtime)
    original = NetworkDetector(loaded.card, torch_engine(trained[1]))
    for size in ((64, 48), (90, 200), (300, 4)):
        before, after = (model.detect(spot("red", (20, 20)).resize(size)) for model in (original, loaded))
        assert len(before) == 1
        assert before.labels == after.labels
        np.testing.assert_allclose(after.boxes, before.boxes, atol=tolerance * max(size))
        np.testing.assert_allclose(after.scores, before.scores, atol=tolerance)


def test_the_run_speaks_of_accuracy_and_shows_names_as_text(trained):
    metrics, page = (
        json.loads((trained[0] / "metrics.json").read_text()),
        (trained[0] / "report.html").read_text(),
    )
    assert (
        metrics["accuracy"]
        == metrics["history"][-1]["accuracy"]
        == bw.load(trained[0]).card.scores["accuracy"]
        == 1
    )
    assert "AP" not in metrics
    assert "AP50" not in page
    assert "&lt;b&gt;red" in page
    assert "<b>red" not in page


def test_evaluate_counts_a_misfiled_picture_and_names_a_broken_one(trained, spots, tmp_path, cli):
    data = shutil.copytree(spots, tmp_path / "data")
    (data / "test/<b>red/0.png").rename(data / "test/green/misfiled.png")
    outcome = cli("evaluate", data, "--model", trained[0], "--json", "--report", tmp_path / "page.html")
    assert json.loads(outcome.out)["accuracy"] == 0.9
    assert "wrong: it is in green" in (tmp_path / "page.html").read_text()

    (data / "test/green/broken.png").write_bytes(b"no picture")
    outcome = cli("evaluate", data, "--model", trained[0])
    assert (outcome.code, "Accuracy: 0.900" in outcome.out, "broken.png" in outcome.err) == (2, True, True)


def test_the_wrong_kind_of_data_or_option_is_explained(trained, spots, tmp_path, cli):
    generate_shapes(tmp_path / "boxes", {"train": 2}, (64, 64))
    for arguments, cause in (
        (("train", tmp_path / "boxes", "--model", MODEL, "--out", tmp_path / "run"), "these are boxes"),
        (("evaluate", tmp_path / "boxes", "--model", trained[0]), "these are boxes"),
        (("train", spots, "--out", tmp_path / "run"), "a detector needs boxes"),
        (("evaluate", spots, "--model", trained[0], "--iou", 0.5), "--iou is for scoring boxes"),
    ):
        outcome = cli(*arguments)
        assert (outcome.code, cause in outcome.err) == (2, True)


def test_it_resumes_to_the_weights_of_an_unbroken_run(spots, tmp_path, monkeypatch, cli):
    monkeypatch.setattr(network_run, "write_onnx", lambda *_: None)
    options, learn = {"model": MODEL, "epochs": 4, "device": "cpu"}, Trainer.learn
    bw.train(spots, out=tmp_path / "unbroken", **options)

    def interrupted(self, pictures, targets, step, progress):
        if step == 1:
            signal.raise_signal(signal.SIGINT)
        return learn(self, pictures, targets, step, progress)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Trainer, "learn", interrupted)
        bw.train(spots, out=tmp_path / "broken", **options)
    assert cli("train", spots, "--out", tmp_path / "broken", "--resume").out.startswith("Validation accuracy")
    np.testing.assert_equal(
        *(load_file(tmp_path / run / "checkpoint.safetensors") for run in ("broken", "unbroken"))
    )


def test_fine_tuning_keeps_the_known_classes_and_where_to_look(trained):
    new = AttentiveClassifier(3, False).eval()
    transfer(trained[1], list(COLOURS), new, ["green", "blue", "<b>red"])
    pictures = torch.tensor(np.array(spot("red", (15, 15)).resize((128, 96))))[None]
    (old_box, _), (box, scores) = trained[1](pictures), new(pictures)
    assert scores.argmax() == 2
    assert bw.box_iou(old_box[0].detach(), box[0].detach()) > 0.5


@pytest.mark.parametrize(
    "settings", [{"transformers": 0}, {"transformers": 2, "chain": 2, "motion": "affine"}], ids=str
)
def test_other_arrangements_take_empty_batches_and_export_with_parity(settings, tmp_path):
    torch.manual_seed(0)
    network, none = AttentiveClassifier(3, False, **settings), torch.zeros(0, dtype=torch.long)
    for localiser in network.attend.localisers:
        for layer in (localiser.score, localiser.shape):
            torch.nn.init.normal_(layer.weight, std=0.3)
    pictures = torch.randint(256, (2, 64, 96, 3), dtype=torch.uint8)
    assert network.loss(pictures, Targets(none, torch.zeros(0, 4), none, none.bool())).isfinite()
    card = Card(model=MODEL, settings=network.settings, names=list("abc"), size=128, threshold=0, nms_iou=1)
    write_onnx(network, card, tmp_path / "model.onnx")  # which checks parity at batch 1 and 3
    found = bw.load(tmp_path / "model.onnx").detect(pictures[0].numpy())
    assert len(found) == 1
    assert (found.boxes.tolist() == [[0, 0, 96, 64]]) or settings["transformers"]
