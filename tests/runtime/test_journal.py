import os
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

import boxwright as bw
from boxwright.media.video import read_frames
from boxwright.runtime.network_detector import NetworkDetector
from tests.scenes import film, moving_square


@pytest.fixture
def spy(monkeypatch):
    """Counts the pictures that the model sees, and raises `error` in place of the one after `limit`."""

    class Spy:
        seen, limit, error = 0, None, KeyboardInterrupt

        def start(self, limit=None, error=KeyboardInterrupt):
            self.seen, self.limit, self.error = 0, limit, error

    spy, candidates = Spy(), NetworkDetector.candidates

    def counted(*arguments):
        if spy.seen == spy.limit:
            raise spy.error
        spy.seen += 1
        return candidates(*arguments)

    monkeypatch.setattr(NetworkDetector, "candidates", counted)
    return spy


def contents(path):
    files = sorted(Path(path).rglob("*")) if os.path.isdir(path) else [Path(path)]
    return {str(file.relative_to(path)): file.read_bytes() for file in files if file.is_file()}


@pytest.mark.parametrize(("out", "to"), [("r.jsonl", "jsonl"), ("r.json", "coco"), ("in/labels", "yolo")])
def test_after_ctrl_c_only_the_rest_is_done(job, spy, cli, out, to):
    whole = cli(*job, "--out", f"whole{Path(out).suffix}", "--to", to)
    for limit in (15, 5):
        spy.start(limit)
        stopped = cli(*job, "--out", out, "--to", to)
        assert (stopped.code, "Repeat the command" in stopped.err, os.path.exists(out)) == (1, True, True)
    spy.start()
    resumed = cli(*job, "--out", out, "--to", to)
    assert (resumed.code, spy.seen, resumed.out) == (0, 20, whole.out)
    assert contents(out) == contents(f"whole{Path(out).suffix}")
    assert not list(Path().rglob(".*"))
    assert "never overwritten" in cli(*job, "--out", out, "--to", to).err


def test_a_killed_job_resumes_and_leaves_nothing_behind(job, spy, cli):
    script = """if True:
        import os, boxwright as bw
        for number, _ in enumerate(bw.predict("in", model="model.onnx", out="r.jsonl", stream=True), 1):
            if number == 25:
                os.kill(os.getpid(), 9)"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == -9
    assert not os.path.exists("r.jsonl")
    assert "Resuming: 25 results" in cli(*job, "--out", "r.jsonl").err
    assert (spy.seen, Path("r.jsonl").read_text()) == (15, cli(*job).out)
    assert sorted(os.listdir()) == ["in", "model.onnx", "r.jsonl"]


@pytest.mark.parametrize("change", ["model", ["--threshold", 0.6], ["--classes", "red"], ["in/0.png"]])
def test_another_job_neither_uses_nor_replaces_the_results(job, spy, cli, write_model, change):
    spy.start(15)
    cli(*job, "--out", "r.jsonl")
    partial = Path("r.jsonl").read_text()
    if change == "model":
        write_model("model.onnx", gain=0.9)
    other = job if change == "model" else job + change
    spy.start()
    refused = cli(*other, "--out", "r.jsonl")
    assert (refused.code, "another model, options or sources" in refused.err) == (2, True)
    assert Path("r.jsonl").read_text() == partial
    os.remove("r.jsonl")
    assert "Starting over" in cli(*other, "--out", "r.jsonl").err
    assert (spy.seen, Path("r.jsonl").read_text()) == (40, cli(*other).out)


def test_pictures_that_changed_came_or_went_are_as_they_are_now(job, spy, cli):
    Path("in/1.png").write_text("not copied yet")
    spy.start(30, MemoryError)
    with pytest.raises(MemoryError):
        cli(*job, "--out", "r.jsonl")
    for name in ("1", "3", "3b"):
        Image.new("RGB", (50, 50), "red").save(f"in/{name}.png")
    os.remove("in/5.png")
    spy.start()
    assert cli(*job, "--out", "r.jsonl").code == 0
    assert (spy.seen, Path("r.jsonl").read_text()) == (9 + 3, cli(*job).out)


def test_labels_that_were_corrected_meanwhile_are_kept(job, spy, cli):
    spy.start(5)
    cli(*job, "--out", "labels", "--to", "yolo")
    next(Path("labels").rglob("0.txt")).write_text("0 .5 .5 .1 .1\n")
    before = contents("labels")
    assert "never overwritten" in cli(*job, "--out", "labels", "--to", "yolo").err
    assert contents("labels") == before


def test_a_video_resumes_at_its_frame_and_drawings_are_complete(job, spy, cli):
    film("in/clip.mp4", moving_square(9))
    whole = cli(*job, "--threshold", 0, "--draw", "whole")
    command = [*job, "--threshold", 0, "--draw", "drawn", "--out", "r.jsonl"]
    spy.start(44)
    cli(*command)
    os.remove("drawn/7.png")
    spy.start()
    assert (cli(*command).out, spy.seen) == (whole.out, 5)
    # The video encoder does not always give equal frames equal bytes.
    films = [
        [frame.pixels.astype(int) for frame in read_frames(f"{out}/clip.mp4", "")]
        for out in ("drawn", "whole")
    ]
    assert [abs(one - other).mean() < 1 for one, other in zip(*films, strict=True)] == [True] * 9
    assert contents("drawn") | {"clip.mp4": b""} == contents("whole") | {"clip.mp4": b""}


def test_a_search_for_templates_resumes(job, capsys):
    Image.radial_gradient("L").resize((16, 16)).save("spot.png")
    results = bw.predict("in/?.png", template="spot.png", out="r.jsonl", stream=True)
    next(results), results.close()
    assert len(bw.predict("in/?.png", template="spot.png", out="r.jsonl")) == 10
    assert "Resuming: 1 result" in capsys.readouterr().err


def test_two_jobs_cannot_share_an_output(job, cli):
    first = bw.predict("in", model="model.onnx", out="r.jsonl", stream=True)
    next(first)
    second = cli(*job, "--out", "r.jsonl")
    assert (second.code, "another job is writing" in second.err) == (2, True)
    assert len(list(first)) + 1 == len(Path("r.jsonl").read_text().splitlines()) == 40


def test_a_damaged_journal_is_named(job, spy, cli):
    spy.start(5)
    cli(*job, "--out", "r.jsonl")
    Path(".r.jsonl.unfinished/results.db").write_bytes(b"x" * 5000)
    refused = cli(*job, "--out", "r.jsonl")
    assert (refused.code, ".r.jsonl.unfinished: the results so far are damaged" in refused.err) == (2, True)


def test_a_job_that_is_stopped_before_its_first_result_can_be_repeated(job, spy, cli):
    spy.start(0)
    assert "Repeat the command" in cli(*job, "--out", "r.jsonl").err
    spy.start()
    repeated = cli(*job, "--out", "r.jsonl")
    assert (repeated.code, Path("r.jsonl").read_text()) == (0, repeated.out)
    assert sorted(os.listdir()) == ["in", "model.onnx", "r.jsonl"]


def test_jobs_that_cannot_resume_do_not_share_an_output_either(job):
    first, second, late = (
        bw.predict("in", model=bw.load("model.onnx"), out="r.jsonl", stream=True) for _ in range(3)
    )
    next(first)
    with pytest.raises(bw.InputError, match="another job is writing"):
        next(second)
    first.close()
    assert sorted(os.listdir()) == ["in", "model.onnx", "r.jsonl"]
    with pytest.raises(bw.InputError, match="never overwritten"):
        next(late)
    assert len(Path("r.jsonl").read_text().splitlines()) == 1
    assert sorted(os.listdir()) == ["in", "model.onnx", "r.jsonl"]
