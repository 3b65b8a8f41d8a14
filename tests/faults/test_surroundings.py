"""Folders that cannot be written, pictures that vanish, and readers that leave."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import boxwright as bw
from boxwright.api import train as train_module

COMMAND = [sys.executable, "-c", "from boxwright.cli.main import main; main()"]
USE_KERNELS = """
import importlib, pathlib, boxwright as bw
home = pathlib.Path(bw.__file__).parent
for file in home.rglob("*.py"):
    if "cache=True" in file.read_text() and file.parent.name != "networks":
        importlib.import_module(".".join(file.relative_to(home.parent).with_suffix("").parts))
from boxwright.classical.filters import correlate
import numpy
print(home, correlate(numpy.ones((1, 9, 9), "float32"), numpy.ones((1, 2, 2), "float32"))[0, 0])
"""


def test_an_install_with_nowhere_to_cache_kernels_works(tmp_path):
    """A file stands where each cache folder would go, since permissions do not stop root."""
    ignore = shutil.ignore_patterns("__pycache__")
    install = shutil.copytree(Path(bw.__file__).parent, tmp_path / "boxwright", ignore=ignore)
    for folder in [install, *install.rglob("*/")]:
        (folder / "__pycache__").touch()
    places = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), str(install / "__pycache__"))
    done = subprocess.run(
        [sys.executable, "-c", USE_KERNELS],
        cwd=tmp_path,
        env=os.environ | places,
        capture_output=True,
        text=True,
    )
    assert done.stdout == f"{install} 4.0\n", done.stderr
    assert done.stderr.count("set NUMBA_CACHE_DIR") == 1


def test_kernels_are_cached_if_there_is_room_and_run_if_not(tmp_path, disk_with_room_for):
    source = "from boxwright.core.compiling import njit\n@njit(cache=True)\ndef double(x): return 2 * x\n"
    (file := tmp_path / "kernel.py").write_text(source)

    def declared():
        exec(compile(source, file, "exec"), names := {"__name__": "builtins"})
        return names["double"]

    with disk_with_room_for(100):
        assert declared()(2) == 4
    for hits in (0, 1):
        kernel = declared()
        assert kernel(3) == 6 and kernel.stats.cache_hits.total() == hits


def test_no_command_writes_into_the_data(shapes, unfinished, tmp_path):
    def state():
        return {path: path.stat().st_mtime_ns for path in [shapes, *shapes.rglob("*")]}

    before = state()
    for path in before:
        path.chmod(0o555 if path.is_dir() else 0o444)
    try:
        bw.check(shapes, report=tmp_path / "check.html")
        bw.convert(shapes, tmp_path / "converted", to="voc")
        for model in (
            bw.train(shapes, out=unfinished, resume=True, device="cpu"),
            bw.train(shapes, model="template", out=tmp_path / "template"),
        ):
            assert bw.evaluate(shapes, model=model, report=tmp_path / "report.html").scores["AP"] > 0
        assert state() == before
    finally:
        for path in before:
            path.chmod(0o755)


@pytest.mark.parametrize("model", ["template", "hog", "sprint"])
def test_pictures_that_vanish_during_training_are_named(model, shapes, unfinished, cli, monkeypatch):
    summarise, gone = (
        train_module.summarise,
        [next(shapes.glob(f"{part}/*/*0.jpg")) for part in ("train", "val")],
    )

    def vanish_once_listed(dataset):
        for picture in gone:
            picture.unlink()
        return summarise(dataset)

    monkeypatch.setattr(train_module, "summarise", vanish_once_listed)
    options = ["--resume"] if model == "sprint" else ["--overwrite", "--model", model, "--epochs", 1]
    result = cli("train", shapes, "--out", unfinished, "--device", "cpu", "--json", *options)
    assert result.code == 0 and json.loads(result.out)["images"] == 2
    assert all(picture.name in result.err for picture in gone)


def test_a_picture_that_vanishes_during_scoring_is_left_out_and_named(shapes, released):
    dataset = bw.open_dataset(shapes)
    os.remove(gone := dataset["val"].paths[1])
    result = bw.evaluate(dataset, model=released / "sprint.onnx", report=shapes.parent / "report.html")
    assert len(result.truth) == 2 and [gone in message for message in result.unreadable] == [True]


def test_a_picture_that_vanishes_during_conversion_is_named(shapes, tmp_path):
    dataset = bw.open_dataset(shapes)
    os.remove(dataset["val"].paths[1])
    with pytest.raises(bw.InputError, match=r"val-001\.jpg"):
        bw.convert(dataset, tmp_path / "new", to="coco")
    assert sorted(tmp_path.iterdir()) == [shapes]


@pytest.mark.parametrize("arguments", ["models", "check shapes --json", "predict shapes --model sprint.onnx"])
@pytest.mark.parametrize("stdout", ["closed pipe", "full disk"])
def test_stdout_that_takes_nothing_gives_no_traceback(released, arguments, stdout):
    if stdout == "closed pipe":
        reader, writer = os.pipe()
        os.close(reader)
    elif os.path.exists("/dev/full"):
        writer = os.open("/dev/full", os.O_WRONLY)
    else:
        pytest.skip("this system has no /dev/full")
    buffered = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"}
    done = subprocess.run(
        [*COMMAND, *arguments.split()],
        cwd=released,
        env=buffered,
        stdout=writer,
        stderr=subprocess.PIPE,
        text=True,
    )
    os.close(writer)
    assert done.returncode == 1 and "Traceback" not in done.stderr and "Exception" not in done.stderr
    assert ("error: No space left on device" in done.stderr) == (stdout == "full disk")
