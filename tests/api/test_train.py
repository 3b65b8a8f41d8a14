import json
import os
import re
import shutil
import signal
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from safetensors.numpy import load_file

import boxwright as bw
from boxwright.datasets.generated import generate_shapes
from boxwright.datasets.training_splits import training_splits
from boxwright.runtime.run_folder import choose_folder, claimed
from boxwright.training import loop
from boxwright.training.trainer import Trainer
from boxwright.training.validation import Validator

QUICK = {"epochs": 4, "size": 64, "device": "cpu"}


@pytest.fixture(scope="module")
def shapes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data") / "shapes"
    generate_shapes(folder, {"train": 24, "val": 8, "test": 8}, (128, 96))
    return folder


@pytest.fixture
def own_shapes(shapes, tmp_path):
    return shutil.copytree(shapes, tmp_path / "shapes")


@pytest.fixture(scope="module")
def trained(shapes, tmp_path_factory):
    run = tmp_path_factory.mktemp("runs") / "trained"
    bw.train(shapes, out=run, epochs=60, size=128)
    return run


@pytest.fixture(scope="module")
def unbroken(shapes, tmp_path_factory):
    run = tmp_path_factory.mktemp("runs") / "unbroken"
    bw.train(shapes, out=run, **QUICK)
    return run


def assert_same_weights(one, other):
    for name in ("model.safetensors", "checkpoint.safetensors"):
        np.testing.assert_equal(load_file(one / name), load_file(other / name))


def at_step(monkeypatch, wanted, action):
    learn = Trainer.learn

    def hooked(self, pictures, targets, step, progress):
        if step == wanted:
            action()
        return learn(self, pictures, targets, step, progress)

    monkeypatch.setattr(Trainer, "learn", hooked)


def python(code, **environment):
    command = [sys.executable, "-c", code]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | environment, timeout=120)


def test_it_learns_to_find_unseen_shapes(shapes, trained):
    assert bw.evaluate(shapes, model=trained, split="test").scores["AP50"] > 0.8


def test_the_run_folder_holds_the_best_model_and_its_threshold(shapes, trained):
    files = ["checkpoint.safetensors", "metrics.json", "model.onnx", "model.safetensors", "report.html"]
    assert sorted(os.listdir(trained)) == files
    metrics, model = json.loads((trained / "metrics.json").read_text()), bw.load(trained)
    assert model.card.scores["AP"] == max(row["AP"] or 0 for row in metrics["history"])
    assert metrics["AP"] == pytest.approx(model.card.scores["AP"], abs=0.005)
    again = bw.evaluate(shapes, model=model, split="val")
    assert model.card.threshold == pytest.approx(again.best_threshold, abs=1e-3)


@pytest.mark.parametrize("file", ["model.safetensors", "checkpoint.safetensors"])
def test_every_model_file_finds_the_same(shapes, trained, file):
    picture = shapes / "test/images/test-000.jpg"
    expected, found = bw.load(trained).detect(picture), bw.load(trained / file).detect(picture)
    assert found.class_names == expected.class_names != []
    np.testing.assert_allclose(found.boxes, expected.boxes, atol=0.01)


def test_predicting_needs_no_extra(shapes, trained):
    done = python(
        "import sys; sys.modules.update(dict.fromkeys(['torch', 'timm', 'onnx', 'scipy', 'sklearn']));"
        f"sys.argv[1:] = ['predict', {str(shapes / 'test/images')!r}, '--model', {str(trained)!r}, '--json'];"
        "from boxwright.cli.main import main; main()"
    )
    assert done.returncode == 0, done.stderr
    assert [bool(json.loads(line)["detections"]) for line in done.stdout.splitlines()] == [True] * 8


def test_a_killed_run_resumes_to_the_same_weights(shapes, unbroken, tmp_path, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(loop, "CHECKPOINT_SECONDS", 0)
        at_step(patch, 6, sys.exit)
        bw.train(shapes, out=tmp_path, **QUICK)
    assert os.listdir(tmp_path) == ["checkpoint.safetensors"]
    bw.train(shapes, out=tmp_path, resume=True, device="cpu")
    assert_same_weights(tmp_path, unbroken)


def test_ctrl_c_leaves_a_usable_model_that_resumes(shapes, unbroken, tmp_path, monkeypatch, cli):
    command = ["train", shapes, "--out", tmp_path, "--epochs", 4, "--size", 64, "--device", "cpu"]
    with monkeypatch.context() as patch:
        at_step(patch, 4, lambda: signal.raise_signal(signal.SIGINT))
        stopped = cli(*command)
    assert (stopped.code, "--resume" in stopped.err) == (1, True)
    assert bw.load(tmp_path / "model.onnx").names == ["disc", "square", "triangle"]
    resumed = cli(*command, "--resume", "--json")
    assert json.loads(resumed.out)["complete"]
    assert_same_weights(tmp_path, unbroken)


def test_test_pictures_have_no_influence(own_shapes, unbroken, tmp_path):
    shutil.rmtree(own_shapes / "test")
    before = sorted(own_shapes.rglob("*"))
    bw.train(own_shapes, out=tmp_path / "run", **QUICK)
    assert_same_weights(tmp_path / "run", unbroken)
    assert sorted(own_shapes.rglob("*")) == before


def test_a_training_picture_that_is_also_in_test_is_left_out(own_shapes):
    shutil.copy(own_shapes / "train/images/train-003.jpg", own_shapes / "test/images/test-000.jpg")
    train, _ = training_splits(bw.open_dataset(own_shapes), 0)
    assert (len(train), "train-003" in train.ids) == (23, False)


def test_without_a_validation_split_a_seeded_one_is_held_out(own_shapes, capfd):
    shutil.rmtree(own_shapes / "val")
    dataset = bw.open_dataset(own_shapes)
    (train, held), (_, same), (_, other) = (training_splits(dataset, seed) for seed in (0, 0, 1))
    assert sorted([*train.ids, *held.ids]) == sorted(dataset["train"].ids)
    assert held.ids == same.ids != other.ids
    assert "holding out 5 of the 24" in capfd.readouterr().err


def test_a_finished_run_can_be_lengthened_but_not_otherwise_changed(own_shapes, unbroken, tmp_path):
    run = shutil.copytree(unbroken, tmp_path / "run")
    with pytest.raises(bw.InputError, match="--size 64"):
        bw.train(own_shapes, out=run, resume=True, size=96)
    bw.train(own_shapes, out=run, resume=True, epochs=6)
    history = json.loads((run / "metrics.json").read_text())["history"]
    assert [(row["epoch"], row["AP"] is not None) for row in history[3:]] == [(4, True), (5, True), (6, True)]
    with pytest.raises(bw.InputError, match="6 epochs"):
        bw.train(own_shapes, out=run, resume=True, epochs=2)
    (own_shapes / "train/labels/train-000.txt").write_text("")
    with pytest.raises(bw.InputError, match="other labels"):
        bw.train(own_shapes, out=run, resume=True)


def test_minutes_end_the_run(shapes, tmp_path):
    bw.train(shapes, out=tmp_path, minutes=0.05, size=64)
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    assert (metrics["complete"], metrics["plan"]["epochs"]) == (True, None)


def test_minutes_go_to_steps_and_anneal_when_validation_is_slow(shapes, tmp_path, monkeypatch):
    now, shares, scored = [0.0], [], Validator.scored

    def learn(self, pictures, targets, step, progress):
        shares.append(progress)
        now[0] += 1
        return 1.0

    def slowly(*arguments):
        now[0] += 12
        return scored(*arguments)

    for module in ("api.train", "training.run", "training.loop"):
        monkeypatch.setattr(f"boxwright.{module}.time", SimpleNamespace(monotonic=lambda: now[0]))
    monkeypatch.setattr(Trainer, "learn", learn)
    monkeypatch.setattr(Validator, "scored", slowly)
    monkeypatch.setattr(Validator, "seconds_per_picture", lambda self, *_: 12 / len(self.split))
    bw.train(shapes, out=tmp_path, minutes=3, size=64)
    assert now[0] == len(shares) + 12 <= 180
    assert len(shares) > 60 and shares[-1] > 0.98

    # A finished run stays finished, although this start is quicker.
    monkeypatch.setattr(Validator, "seconds_per_picture", lambda *_: 0)
    (tmp_path / "model-int8.onnx").touch()
    steps = len(shares)
    bw.train(shapes, out=tmp_path, minutes=3, resume=True)
    assert len(shares) == steps and (tmp_path / "model-int8.onnx").exists()
    bw.train(shapes, out=tmp_path, minutes=3.2, resume=True)
    assert len(shares) > steps


@pytest.mark.parametrize(("augment", "stretch"), [(None, 0), ("flip=0", 0), ("stretch=0.2", 0.2)])
def test_classes_that_differ_in_proportions_are_not_stretched(own_shapes, tmp_path, capfd, augment, stretch):
    for file in own_shapes.glob("*/labels/*.txt"):
        file.write_text("0 0.25 0.25 0.3 0.3\n1 0.7 0.7 0.375 0.3\n")
    bw.train(own_shapes, out=tmp_path / "run", epochs=1, size=64, augment=augment)
    assert ("not stretched" in capfd.readouterr().err) == (stretch == 0)
    bw.train(own_shapes, out=tmp_path / "run", resume=True, augment=augment)
    assert (
        json.loads((tmp_path / "run/metrics.json").read_text())["plan"]["augmentation"]["stretch"] == stretch
    )


def test_an_existing_run_is_never_overwritten_by_accident(shapes, unbroken, tmp_path, monkeypatch, cli):
    before = (unbroken / "model.onnx").read_bytes()
    refused = cli("train", shapes, "--out", unbroken)
    assert (refused.code, "already holds a run" in refused.err) == (2, True)
    assert (unbroken / "model.onnx").read_bytes() == before

    monkeypatch.chdir(tmp_path)
    shutil.copytree(unbroken, "run")
    assert str(choose_folder(None, shapes, resume=False, overwrite=False)) == "run-2"
    assert str(choose_folder(None, shapes, resume=True, overwrite=False)) == "run"
    with claimed(tmp_path / "busy"), pytest.raises(bw.InputError, match="another training run"):
        bw.train(shapes, out="busy")


def test_a_run_never_goes_into_the_data_set(shapes, monkeypatch):
    monkeypatch.chdir(shapes)
    assert choose_folder(None, shapes, resume=False, overwrite=False) == shapes.with_name("shapes-run")
    with pytest.raises(bw.InputError, match="inside the data set"):
        bw.train(".", out="run")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--epochs", 0], "--epochs"),
        (["--epochs", 1, "--minutes", 1], "not both"),
        (["--size", 5], "--size"),
        (["--model", "yolo"], "sprint"),
        (["--augment", "blur"], "blur"),
        (["--device", "tpu"], "tpu"),
        (["--resume"], "no checkpoint"),
    ],
)
def test_bad_options_stop_at_once(shapes, tmp_path, cli, options, cause):
    refused = cli("train", shapes, "--out", tmp_path / "run", *options)
    assert (refused.code, refused.out, os.listdir(tmp_path)) == (2, "", [])
    assert cause in refused.err.splitlines()[-1]


@pytest.mark.parametrize(
    ("missing", "cause"), [("", "no such"), ("*/images", "pictures"), ("*/labels", "labels")]
)
def test_missing_data_is_named(own_shapes, tmp_path, cli, missing, cause):
    for folder in list(own_shapes.glob(missing)) if missing else [own_shapes]:
        shutil.rmtree(folder)
    refused = cli("train", own_shapes, "--out", tmp_path / "run", "--epochs", 1)
    assert (refused.code, len(refused.err.splitlines())) == (2, 1)
    assert cause in refused.err


def test_a_broken_label_file_stops_training_unless_skipped(own_shapes, tmp_path, cli):
    bw.convert(own_shapes, tmp_path / "voc", to="voc")
    broken = next((tmp_path / "voc").rglob("train-001.xml"))
    broken.write_text(broken.read_text()[:200])
    command = ["train", tmp_path / "voc", "--out", tmp_path / "run", "--epochs", 1, "--size", 64]
    refused = cli(*command)
    assert (refused.code, "train-001.xml" in refused.err, (tmp_path / "run").exists()) == (2, True, False)
    assert "train: 23 pictures" in cli(*command, "--skip-broken").err
    assert (tmp_path / "run/model.onnx").exists()


def test_a_bad_row_stops_training_with_its_line(own_shapes, tmp_path, cli):
    (own_shapes / "train/labels/train-002.txt").write_text("0 .5 .5 .2 .2\n1 40 40 20 20\n")
    refused = cli("train", own_shapes, "--out", tmp_path / "run", "--epochs", 1)
    assert (refused.code, len(refused.err.splitlines())) == (2, 1)
    assert re.search(r"train-002.txt\D+2\b.*pixels", refused.err)


def test_no_network_for_the_backbone_is_one_message(shapes, tmp_path):
    done = python(
        f"import sys; sys.argv[1:] = ['train', {str(shapes)!r}, '--out', {str(tmp_path / 'run')!r}];"
        "from boxwright.cli.main import main; main()",
        HF_HUB_CACHE=str(tmp_path / "empty"),
        HF_HUB_OFFLINE="1",
    )
    assert (done.returncode, "Traceback" in done.stderr, (tmp_path / "run").exists()) == (2, False, False)
    assert "network connection" in done.stderr.splitlines()[-1]


def test_the_demo_trains_scores_and_draws(shapes, tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    done = cli("demo", shapes, "--minutes", 0.05)
    assert (done.code, "on 8 test pictures" in done.out, f"train {shapes} --out run" in done.out) == (
        0,
        True,
        True,
    )
    assert len(list(tmp_path.glob("boxwright-demo/drawn/*.jpg"))) == 8


def test_resuming_finds_its_run_from_inside_the_data_set(own_shapes, unbroken, tmp_path, monkeypatch):
    """The description lies apart from the pictures, so only reading it tells where the run was put."""
    shutil.copytree(unbroken, run := tmp_path / "shapes-run")
    (run / "model.onnx").unlink()
    (description := tmp_path / "config" / "data.yaml").parent.mkdir()
    folders = "".join(f"{split}: {own_shapes / split / 'images'}\n" for split in ("train", "val", "test"))
    description.write_text(f"{folders}names: [disc, square, triangle]\n")
    monkeypatch.chdir(own_shapes)
    bw.train(description, resume=True, device="cpu")
    assert (run / "model.onnx").exists()
