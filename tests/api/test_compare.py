import json
import os
import shutil
import subprocess
import sys
import time

import numpy as np
import pytest
from PIL import Image

import boxwright as bw
from boxwright.api import compare as compare_module
from boxwright.api.comparing import pictures, process
from boxwright.api.comparing.contestants import find_contestants
from boxwright.catalog import CATALOG
from boxwright.datasets.generated import generate_shapes
from boxwright.runtime.run_folder import claimed


@pytest.fixture(scope="module")
def shapes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data") / "shapes"
    generate_shapes(folder, {"train": 8, "val": 4, "test": 3}, (96, 64))
    return folder


@pytest.fixture(scope="module")
def finished(shapes, tmp_path_factory):
    """Made by a script with no main guard, in a folder whose files would shadow the standard library."""
    place = tmp_path_factory.mktemp("work")
    (place / "statistics.py").write_text("raise SystemExit('shadowed')")
    script = tmp_path_factory.mktemp("script") / "race.py"
    script.write_text(f"import boxwright as bw\nprint(bw.compare({str(shapes)!r}, models='template'))")
    done = subprocess.run([sys.executable, script], cwd=place, capture_output=True, text=True)
    assert done.stdout.count("shapes, val split, 4 pictures") == 1, done.stderr
    return place / "comparison"


@pytest.fixture
def own(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "comparison")


@pytest.fixture
def jobs(monkeypatch):
    """The jobs that were started, as (what, which model)."""
    started = []

    def noted(job, **options):
        started.append((job["do"], os.path.basename(job["folder"])))
        process.run_job(job, **options)

    monkeypatch.setattr(compare_module, "run_job", noted)
    return started


def test_scores_are_the_evaluators_on_validation(shapes, finished):
    (row,) = json.loads((finished / "results.json").read_text())["models"]
    run = finished / "models" / "template"
    expected = bw.evaluate(shapes, model=run, split="val")
    assert (row["AP"], row["AP50"]) == (expected.scores["AP"], expected.scores["AP50"]) and row["AP"] > 0
    assert tuple(row["AP_interval"]) == expected.interval
    assert row["file_bytes"] == (run / "model.safetensors").stat().st_size
    assert row["latency_seconds"] > 0 and row["training_seconds"] > 0
    assert f"| template | 1973 | {row['AP']:.3f} |" in (finished / "table.md").read_text()
    assert Image.open(finished / "plot.png").format == "PNG"
    assert (finished / "report.html").read_text().count(" correct, ") == 4


def test_nothing_is_redone_and_a_trained_model_joins(shapes, finished, own, jobs, cli, tmp_path):
    trained = shutil.copytree(own / "models" / "template", tmp_path / "my run, v2")
    assert cli("compare", shapes, "--models", "template", "--out", own).code == 0
    assert jobs == []
    result = cli("compare", shapes, "--models", trained, "--out", own, "--json")
    rows = {row["model"]: row for row in json.loads(result.out)["models"]}
    assert [what for what, _ in jobs] == ["score"]
    assert rows["my run, v2"]["AP"] == rows["template"]["AP"]
    assert rows["my run, v2"]["training_seconds"] is None

    (trained / "model.safetensors").write_bytes(b"cut short")
    result = cli("compare", shapes, "--models", trained, "--out", own)
    assert result.code == 1 and "not a readable safetensors file" in result.out
    assert [line.split()[0] for line in result.out.splitlines() if "1973" in line] == ["template"]


def test_a_moved_comparison_points_at_its_own_files(shapes, own, jobs):
    (row,) = bw.compare(shapes, models="template", out=own).models
    assert jobs == [] and row.file == str(own / "models" / "template" / "model.safetensors")


def test_another_split_is_scored_without_training_again(shapes, own, jobs):
    result = bw.compare(shapes, models=["template"], split="test", out=own)
    assert jobs == [("score", "template")] and (result.split, result.images) == ("test", 3)
    assert bw.evaluate(shapes, model=own / "models" / "template").scores["AP"] == result.models[0].AP


def test_other_budgets_and_data_are_never_mixed(shapes, own, tmp_path, jobs):
    with pytest.raises(bw.InputError, match="made without --minutes and with --seed 0"):
        bw.compare(shapes, models="hog", minutes=1, seed=1, out=own)
    moved = shutil.copytree(shapes, tmp_path / "moved")
    assert len(bw.compare(moved, models="template", out=own).models) == 1
    Image.new("RGB", (96, 64)).save(moved / "train" / "images" / "train-000.jpg")
    with pytest.raises(bw.InputError, match="on other pictures or labels"):
        bw.compare(moved, models="hog", out=own)
    with pytest.raises(bw.InputError, match="would delete this model"):
        bw.compare(moved, models=own / "models" / "template", out=own, overwrite=True)
    with pytest.raises(bw.InputError, match="holds other files"):
        bw.compare(shapes, models="hog", out=tmp_path, overwrite=True)
    with claimed(own), pytest.raises(bw.InputError, match=r"another .*run is using"):
        bw.compare(shapes, models="hog", out=own)
    assert jobs == []
    (tmp_path / "broken.onnx").touch()
    assert bw.compare(moved, models=tmp_path / "broken.onnx", out=own, overwrite=True).models == []


def test_a_killed_network_loses_no_other_model_and_goes_on(shapes, tmp_path, monkeypatch, jobs, capfd):
    options = {"models": "sprint template", "minutes": 0.08, "device": "cpu", "out": tmp_path / "out"}
    checkpoint, workers = tmp_path / "out" / "models" / "sprint" / "checkpoint.safetensors", []

    class Noted(subprocess.Popen):
        def __enter__(self):
            workers.append(self)
            return self

    def kill_once_saved(line):
        if "Training sprint" in line:
            while not checkpoint.exists() and workers[-1].poll() is None:
                time.sleep(0.01)
            workers[-1].kill()

    with monkeypatch.context() as patch:
        patch.setattr(subprocess, "Popen", Noted)
        patch.setattr(process, "say", kill_once_saved)
        first = bw.compare(shapes, **options)
    assert [row.model for row in first.models] == ["template"]
    assert "killed" in first.failures["sprint"]

    jobs.clear()
    second = bw.compare(shapes, **options)
    assert jobs == [("train", "sprint"), ("score", "sprint")] and "Resuming at" in capfd.readouterr().err
    assert len(second.models) == 2 and not second.failures


@pytest.mark.parametrize(
    "models",
    ["hog,dpm", "HOG; dpm,", " hog dpm hog", "hog\ndpm", "hog+dpm", "hog | dpm", ["hog,", "dpm"]],
)
def test_any_usual_separator(models):
    assert [each.name for each in find_contestants(models)] == ["hog", "dpm"]


def test_all_and_wrong_names():
    names = {each.name for each in find_contestants("all")}
    assert {"sprint", "hog", "detr"} <= names and all(CATALOG[name].labels == "boxes" for name in names)
    for models, cause in [("hog,hgo", "unknown model 'hgo'"), (",", "names no model"), ("a/b", "no such")]:
        with pytest.raises(bw.InputError, match=cause):
            find_contestants(models)


def test_without_validation_labels_all_share_one_held_out_part(tmp_path):
    generate_shapes(tmp_path, {"train": 10, "test": 2}, (64, 48))
    training, scoring = pictures.choose_pictures(bw.open_dataset(tmp_path), None, 0, trains=True)
    assert list(training) == ["train", "val"] and scoring["val"].paths == training["val"].paths
    assert len(scoring["val"]) == 2 and not set(scoring["val"].paths) & set(training["train"].paths)
    sent = pictures.from_plain(json.loads(json.dumps(pictures.to_plain(training))))
    for name, split in training.items():
        np.testing.assert_equal(vars(sent[name].annotations), vars(split.annotations))
        np.testing.assert_equal(vars(sent[name]) | {"annotations": 0}, vars(split) | {"annotations": 0})


@pytest.mark.parametrize("overwrite", [False, True])
def test_another_programs_setup_and_models_are_left_alone(shapes, tmp_path, overwrite):
    (tmp_path / "models").mkdir()
    files = [tmp_path / "setup.json", tmp_path / "models" / "mine.json"]
    for file in files:
        file.write_text('{"name": "mine"}')
    with pytest.raises(bw.InputError, match="holds other files"):
        bw.compare(shapes, models="template", out=tmp_path, overwrite=overwrite)
    assert [file.read_text() for file in files] == ['{"name": "mine"}'] * 2
