"""A kill, a full disk or a second run loses nothing that was there."""

import shutil
import signal
import subprocess
import sys

import pytest

import boxwright as bw
from boxwright.runtime.run_folder import claimed

WRITE_HALF = """
import pathlib, sys
from boxwright.core.files import atomic_path
from boxwright.runtime.run_folder import claimed
run = pathlib.Path(sys.argv[1])
with claimed(run), atomic_path(run / "checkpoint.safetensors") as scratch:
    scratch.write_bytes(b"half")
    print("writing", flush=True)
    sys.stdin.read()
"""

CONVERT_HALF = """
import shutil, sys
import boxwright as bw
shutil.copyfile = lambda *_: (print("writing", flush=True), sys.stdin.read())
bw.convert(sys.argv[1], sys.argv[2], to="voc")
"""


@pytest.mark.parametrize("exists", [False, True])
def test_a_conversion_keeps_others_out_and_can_be_repeated_after_a_kill(shapes, tmp_path, exists):
    out = tmp_path / "out" / "new"
    (out if exists else out.parent).mkdir(parents=True)
    command = [sys.executable, "-c", CONVERT_HALF, shapes, out]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        assert writer.stdout.readline() == b"writing\n"
        with pytest.raises(bw.InputError, match="another job is writing"):
            bw.convert(shapes, out, to="coco")
        writer.kill()
    bw.convert(shapes, out, to="coco")
    assert bw.open_dataset(out).format == "coco"
    assert not [*out.parent.rglob("*.xml"), *out.parent.rglob(".*")]


def test_a_run_keeps_others_out_until_it_is_killed_while_writing(shapes, unfinished, snapshot, cli):
    before = snapshot(unfinished)
    command = [sys.executable, "-c", WRITE_HALF, unfinished]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        assert writer.stdout.readline() == b"writing\n"
        during = snapshot(unfinished)
        for options in (["--resume"], ["--overwrite", "--model", "template"]):
            second = cli("train", shapes, "--out", unfinished, *options)
            assert (
                second.code == 2 and f"{unfinished}: another training run is using this folder" in second.err
            )
        assert snapshot(unfinished) == during
        writer.kill()
    assert writer.returncode == -signal.SIGKILL and b"half" in snapshot(unfinished).values()
    with claimed(unfinished):
        pass
    assert snapshot(unfinished) == before


def test_a_full_disk_keeps_the_checkpoint(shapes, unfinished, snapshot, disk_with_room_for, cli):
    before = snapshot(unfinished)
    with disk_with_room_for(100_000):
        result = cli("train", shapes, "--out", unfinished, "--resume", "--device", "cpu")
    assert result.code == 2 and "checkpoint.safetensors: cannot be written (File too large)" in result.err
    assert snapshot(unfinished) == before


@pytest.mark.skipif(sys.platform != "linux", reason="workers are forked")
def test_a_dead_loader_is_named_and_keeps_the_checkpoint(shapes, unfinished, snapshot, cli, monkeypatch):
    monkeypatch.setattr("boxwright.training.loader.choose_workers", lambda _: 1)
    monkeypatch.setattr(
        "boxwright.training.loader._Steps.__getitem__", lambda *_: signal.raise_signal(signal.SIGKILL)
    )
    before, result = snapshot(unfinished), cli("train", shapes, "--out", unfinished, "--resume")
    assert result.code == 1 and "a process that loads pictures died" in result.err
    assert snapshot(unfinished) == before


def test_a_full_gpu_is_named_and_keeps_the_checkpoint(shapes, unfinished, snapshot, cli, monkeypatch):
    import torch

    def run_out(*_):
        raise torch.OutOfMemoryError

    monkeypatch.setattr("boxwright.training.trainer.Trainer.learn", run_out)
    before, result = snapshot(unfinished), cli("train", shapes, "--out", unfinished, "--resume")
    assert result.code == 1 and "ran out of memory" in result.err
    assert snapshot(unfinished) == before


def test_a_full_disk_keeps_the_run_that_was_to_be_replaced(shapes, unfinished, snapshot, disk_with_room_for):
    before = snapshot(unfinished)
    with (
        disk_with_room_for(4000),
        pytest.raises(bw.InputError, match=r"model\.safetensors: cannot be written"),
    ):
        bw.train(shapes, model="template", out=unfinished, overwrite=True)
    assert snapshot(unfinished) == before


@pytest.mark.parametrize(
    "command",
    [
        "check shapes --report out/report.html",
        "convert shapes out/new --to coco",
        "evaluate shapes --model model.onnx --report out/report.html",
        "export model.onnx --raw --out out",
        "predict shapes --model model.onnx --threshold 0.01 --out out/boxes.jsonl",
        "predict shapes --model model.onnx --threshold 0.01 --out out/boxes.json --to coco",
        "predict shapes --model model.onnx --draw out",
    ],
)
def test_a_full_disk_is_named_and_leaves_no_part(
    command, shapes, released, snapshot, disk_with_room_for, cli, monkeypatch, tmp_path
):
    monkeypatch.chdir(tmp_path)
    shutil.copy(released / "sprint.onnx", "model.onnx")
    (out := tmp_path / "out").mkdir()
    (out / "report.html").write_text("an earlier report")
    with monkeypatch.context() as patch, disk_with_room_for(1500):
        patch.setattr("boxwright.cli.results._as_text", lambda found: "")  # captured stdout is a file too
        result = cli(*command.split())
    assert result.code == 2 and "cannot be written" in result.err
    assert [content for content in snapshot(out).values() if content] == [b"an earlier report"]


def test_overwriting_leaves_no_export_of_the_earlier_run(shapes, released, tmp_path):
    (run := tmp_path / "run").mkdir()
    shutil.copy(released / "sprint.onnx", run / "model.onnx")
    shutil.copy(bw.export(run, raw=True), run / "model-int8.onnx")
    (run / "notes.txt").write_text("mine")
    bw.train(shapes, model="template", out=run, overwrite=True)
    left = sorted(file.name for file in run.iterdir())
    assert left == ["metrics.json", "model.safetensors", "notes.txt", "report.html"]
