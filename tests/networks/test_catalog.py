"""What every row of the catalog that learns from boxes must do."""

import shutil
import signal

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.numpy import load_file
from torch.overrides import TorchFunctionMode

import boxwright as bw
from boxwright.catalog import CATALOG
from boxwright.classical import run as classical_run
from boxwright.datasets.generated import generate_shapes
from boxwright.nn.engine import torch_engine
from boxwright.nn.network import Targets
from boxwright.nn.transfer import transfer
from boxwright.runtime.network_detector import NetworkDetector
from boxwright.training import run as network_run
from boxwright.training.trainer import Trainer

ROWS = [name for name, entry in CATALOG.items() if entry.trainable and entry.labels == "boxes"]
NETWORKS = [name for name in ROWS if CATALOG[name].is_network]
OUR_NETWORKS = [name for name in NETWORKS if not CATALOG[name].repository]
SIZE = 128
EPOCHS = 80  # of one step each


@pytest.fixture(scope="module")
def few(tmp_path_factory):
    """Six pictures of shapes and two of background, which are the validation pictures too."""
    folder = tmp_path_factory.mktemp("data") / "few"
    generate_shapes(folder, {"train": 6}, (SIZE, 96), seed=1)
    for number in range(2):
        clouds = np.random.default_rng(number).integers(10, 120, (4, 5, 3), dtype=np.uint8)
        Image.fromarray(clouds).resize((SIZE, 96)).save(folder / f"train/images/empty-{number}.jpg")
        (folder / f"train/labels/empty-{number}.txt").touch()
    shutil.copytree(folder / "train", folder / "val")
    return folder


@pytest.fixture(scope="module")
def trained(few, tmp_path_factory):
    """Maps a row to its run folder, and to the model as it was in memory when training ended."""
    runs = {}

    def get(name):
        if name not in runs:
            folder, held = tmp_path_factory.mktemp(name) / "run", []
            options = {"epochs": EPOCHS, "size": SIZE, "device": "cpu"} if name in NETWORKS else {}
            if CATALOG[name].repository:  # its cells are 32 px wide, and it takes two steps an epoch
                options |= {"epochs": 60, "size": 2 * SIZE}
            with pytest.MonkeyPatch.context() as patch:
                for module, writer in ((network_run, "write_onnx"), (classical_run, "save_classical")):
                    write = getattr(module, writer)
                    patch.setattr(module, writer, lambda *a, write=write: (held.append(a[0]), write(*a)))
                bw.train(few, model=name, out=folder, augment="none", **options)
            (folder / "checkpoint.safetensors").unlink(missing_ok=True)
            runs[name] = folder, held[0]
        return runs[name]

    return get


def pictures_of(few, count):
    return np.stack([np.asarray(Image.open(path)) for path in sorted(few.glob("val/images/train*"))[:count]])


@pytest.mark.parametrize("name", ROWS)
def test_it_trains_beside_background_pictures_and_reloads_equal(name, few, trained):
    folder, held = trained(name)
    assert {"model.safetensors", "metrics.json", "report.html"} <= {file.name for file in folder.iterdir()}
    reloaded = bw.load(folder / "model.safetensors")
    original = NetworkDetector(reloaded.card, torch_engine(held)) if name in NETWORKS else held
    for picture in pictures_of(few, 2):
        before, after = (model.detect(picture, threshold=0.02)[:5] for model in (original, reloaded))
        assert len(before) > 0
        assert before.labels.tolist() == after.labels.tolist()
        np.testing.assert_allclose(after.boxes, before.boxes, atol=0.01)
        np.testing.assert_allclose(after.scores, before.scores, atol=1e-4)
    assert len(bw.load(folder).detect(np.full((40, 70, 3), 60, np.uint8), threshold=0.9)) == 0


@pytest.mark.parametrize("name", NETWORKS)
def test_it_overfits_a_few_pictures(name, few, trained):
    assert bw.evaluate(few, model=trained(name)[0], split="val").scores["AP50"] > 0.8


@pytest.mark.parametrize("name", NETWORKS)
@pytest.mark.parametrize("batch", [1, 3])
def test_its_export_agrees_with_torch(name, batch, few, trained):
    exported, original = (bw.load(trained(name)[0] / file) for file in ("model.onnx", "model.safetensors"))
    size = exported.card.size
    pictures = pictures_of(few, batch).repeat(size // SIZE, axis=1).repeat(size // SIZE, axis=2)
    for boxes, scores, their_boxes, their_scores in zip(
        *exported.engine(pictures), *original.engine(pictures), strict=True
    ):
        theirs = np.hstack([their_boxes.clip(0, [size, size * 3 / 4] * 2) / size, their_scores])
        best = np.hstack([boxes / size, scores])[np.argsort(-scores.max(axis=1))[:10]]
        assert scores.max() == pytest.approx(their_scores.max(), abs=1e-3)
        assert np.abs(best[:, None] - theirs).max(axis=2).min(axis=1).max() < 1e-3


@pytest.mark.parametrize("name", OUR_NETWORKS)
def test_its_export_runs_on_openvino(name, few, trained):
    model = bw.load(trained(name)[0], runtime="openvino")
    assert bw.evaluate(few, model=model, split="val").scores["AP50"] > 0.75


@pytest.mark.parametrize("name", NETWORKS)
def test_it_resumes_to_the_weights_of_an_unbroken_run(name, few, tmp_path, monkeypatch):
    monkeypatch.setattr(network_run, "write_onnx", lambda *_: None)
    options = {"model": name, "epochs": 4, "size": 64, "device": "cpu"}
    bw.train(few, out=tmp_path / "unbroken", **options)

    learn = Trainer.learn

    def interrupted(self, pictures, targets, step, progress):
        if step == 1:
            signal.raise_signal(signal.SIGINT)
        return learn(self, pictures, targets, step, progress)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Trainer, "learn", interrupted)
        bw.train(few, out=tmp_path / "broken", **options)
    bw.train(few, out=tmp_path / "broken", resume=True)
    for file in ("model.safetensors", "checkpoint.safetensors"):
        np.testing.assert_equal(*(load_file(tmp_path / run / file) for run in ("broken", "unbroken")))
    shutil.rmtree(tmp_path)  # DETR's checkpoints are large


def untrained(name, classes):
    entry = CATALOG[name]
    return entry.implementation("testing")(classes, False, **entry.settings)


@pytest.mark.parametrize("name", OUR_NETWORKS)
@pytest.mark.parametrize("boxes", [(), ([5, 5, 5.01, 5.01],), ([0, 0, 96, 64],) * 2], ids=str)
def test_no_objects_slivers_and_twins_give_finite_gradients(name, boxes):
    network, zeros = untrained(name, 2).train(), torch.zeros(len(boxes), dtype=torch.long)
    pictures = torch.randint(256, (2, 64, 96, 3), generator=torch.manual_seed(1), dtype=torch.uint8)
    targets = Targets(zeros, torch.tensor(boxes).view(-1, 4).float(), zeros, zeros.bool())
    for stage in range(len(network.recipe.stages)):
        network.stage = stage
        loss = network.loss(pictures, targets)
        loss.backward()
        gradients = [weight.grad for weight in network.parameters() if weight.grad is not None]
        assert loss.isfinite()
        assert gradients
        assert all(gradient.isfinite().all() for gradient in gradients)


@pytest.mark.parametrize("name", OUR_NETWORKS)
def test_its_loss_needs_no_float64_which_mps_lacks(name):
    class Watch(TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            result = function(*args, **kwargs or {})
            assert getattr(result, "dtype", None) != torch.float64, function
            return result

    network, zero = untrained(name, 2).train(), torch.zeros(1, dtype=torch.long)
    targets = Targets(zero, torch.tensor([[8.0, 8, 56, 48]]), zero, zero.bool())
    with Watch():
        assert network.loss(torch.zeros(2, 64, 96, 3, dtype=torch.uint8), targets).isfinite()


@pytest.mark.parametrize("name", OUR_NETWORKS)
def test_fine_tuning_starts_with_the_known_classes_still_known(name, few, trained):
    folder, old = trained(name)
    card, names = bw.load(folder).card, ["triangle", "star", "Disc", "square"]
    new = untrained(name, len(names))
    assert transfer(old, card.names, new, names) == ["triangle", "Disc", "square"]
    renamed = type(card)(model=name, settings=card.settings, names=[n.lower() for n in names], size=card.size)
    assert (
        bw.evaluate(few, model=NetworkDetector(renamed, torch_engine(new)), split="val").scores["AP50"] > 0.6
    )
