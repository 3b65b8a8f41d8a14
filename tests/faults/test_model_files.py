"""A damaged, foreign or absurd model file gets one message that names it, from every command."""

import io
import json
import shutil

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save, save_file

import boxwright as bw


def with_card(source, target, settings=None, **changes):
    with safe_open(source, "numpy") as opened:
        metadata = opened.metadata()
    card = json.loads(metadata["boxwright"]) | changes
    card["settings"] |= settings or {}
    save_file(load_file(source), target, metadata | {"boxwright": json.dumps(card)})
    return target


def assert_refused(result, file, cause=""):
    (line,) = [line for line in result.err.splitlines() if line.startswith("error: ")]
    assert result.code == 2 and str(file) in line and cause in line and not result.out


@pytest.mark.parametrize("name", ["sprint.safetensors", "hog.safetensors", "sprint.onnx"])
@pytest.mark.parametrize("share", [0, 0.001, 0.5, 0.9999])
def test_a_file_that_was_cut_short(released, tmp_path, cli, name, share):
    content = (released / name).read_bytes()
    (file := tmp_path / name).write_bytes(content[: int(share * len(content))])
    assert_refused(cli("predict", released / "picture.png", "--model", file), file)
    assert_refused(cli("export", file, "--out", tmp_path / "new.onnx"), file)


def test_a_checkpoint_that_was_cut_short_is_left_as_it_is(shapes, unfinished, cli, snapshot):
    file = unfinished / "checkpoint.safetensors"
    file.write_bytes(file.read_bytes()[:-1])
    before = snapshot(unfinished)
    assert_refused(cli("train", shapes, "--out", unfinished, "--resume"), file)
    assert snapshot(unfinished) == before


@pytest.mark.parametrize("damage", ["tensor", "canvas", "batch"])
def test_a_checkpoint_with_a_damaged_training_state(shapes, unfinished, cli, damage):
    file = unfinished / "checkpoint.safetensors"
    with safe_open(file, "numpy") as opened:
        metadata, tensors = opened.metadata(), load_file(file)
    state = json.loads(metadata["training"])
    if damage == "tensor":
        del tensors["training.network.classify.weight"]
    elif damage == "canvas":
        state["plan"]["canvas"] = [10**6, 10**6]
    else:
        state["plan"]["recipe"]["batch"] = 10**9
    save_file(tensors, file, metadata | {"training": json.dumps(state)})
    assert_refused(cli("train", shapes, "--out", unfinished, "--resume"), file)


def test_resuming_a_finished_run_keeps_its_exports(shapes, unfinished):
    bw.train(shapes, out=unfinished, resume=True, device="cpu")
    raw = bw.export(unfinished, raw=True).file
    bw.train(shapes, out=unfinished, resume=True, device="cpu")
    assert raw.exists() and raw.parent == unfinished


@pytest.mark.parametrize("suffix", [".safetensors", ".onnx", ".xml", ".mat", ".pt"])
def test_a_foreign_file(released, tmp_path, cli, suffix):
    np.savez(archive := io.BytesIO(), weights=np.ones(3))
    file = tmp_path / f"other{suffix}"
    for content in (save({"weights": np.ones(3)}), archive.getvalue(), b"<html>404 Not Found</html>"):
        file.write_bytes(content)
        assert_refused(cli("predict", released / "picture.png", "--model", file), file)


@pytest.mark.parametrize(
    ("name", "changes", "cause"),
    [
        ("sprint", {"format_version": 2}, "upgrade boxwright"),
        ("sprint", {"format_version": 0}, "format_version"),
        ("sprint", {"model": "hog"}, "damaged"),
        ("hog", {"model": "sprint"}, "do not fit"),
        ("sprint", {"size": 10**6}, "size"),
        ("sprint", {"names": ["a"] * 50_000}, ""),
        ("sprint", {"class_ids": [1]}, "class_ids"),
        ("sprint", {"settings": {"width": 10**9}}, "width"),
        ("sprint", {"settings": {"strides": [8] * 10**4}}, ""),
        ("hog", {"settings": {"search": {"zoom": 10**6}}}, "zoom"),
        ("hog", {"settings": {"windows": [{"width": 8000, "height": 8000}]}}, "damaged"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_newer_or_absurd_card(released, tmp_path, cli, name, changes, cause):
    file = with_card(released / f"{name}.safetensors", tmp_path / "edited.safetensors", **changes)
    assert_refused(cli("predict", released / "picture.png", "--model", file), file, cause)


def test_a_model_that_this_release_lacks_is_named(released, shapes, tmp_path, cli):
    file = with_card(released / "sprint.safetensors", tmp_path / "checkpoint.safetensors", model="sprint-9")
    for command in (
        ["predict", released / "picture.png", "--model", file],
        ["export", file],
        ["train", shapes, "--model", file, "--out", tmp_path / "new"],
        ["train", shapes, "--resume", "--out", tmp_path],
    ):
        assert_refused(cli(*command), file, "a newer boxwright may know it")


def test_a_loaded_model_is_refused_where_its_file_is_needed(released, shapes):
    model = bw.load(released / "sprint.onnx")
    for call in (
        lambda: bw.export(model),
        lambda: bw.train(shapes, model=model),
        lambda: bw.compare(shapes, models=model),
    ):
        with pytest.raises(bw.InputError, match="run folder or file"):
            call()


def test_a_run_whose_export_is_missing_opens_from_its_weights(released, tmp_path):
    """As after a kill between the two files."""
    shutil.copy(released / "sprint.safetensors", tmp_path / "model.safetensors")
    assert len(bw.load(tmp_path).detect(released / "picture.png"))
