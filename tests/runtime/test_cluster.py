import itertools
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
from distributed import Client, LocalCluster
from PIL import Image

import boxwright as bw
from boxwright.core.errors import FailureError
from boxwright.runtime import cluster
from tests.scenes import BlobDetector, film, moving_square, paint

HOST = "127.0.0.1"


@pytest.fixture(scope="module")
def scheduler(tmp_path_factory):
    """A real scheduler, and a function that brings its workers, each a process, up to two."""
    elsewhere, workers = tmp_path_factory.mktemp("workers"), []
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    with (
        LocalCluster(n_workers=0, host=HOST, dashboard_address=f"{HOST}:0") as dask,
        Client(dask, set_as_default=False) as client,
    ):

        def two_workers():
            command = [sys.executable, "-m", "distributed.cli.dask_worker", dask.scheduler_address]
            command += ["--no-nanny", "--nthreads=1", f"--host={HOST}", f"--dashboard-address={HOST}:0"]
            for _ in range(2 - len(client.nthreads())):
                workers.append(subprocess.Popen(command, cwd=elsewhere, env=environment))
            client.wait_for_workers(2, timeout=120)
            return dask.scheduler_address

        yield two_workers, client
        for worker in workers:
            worker.kill()
            worker.wait()


@pytest.fixture
def address(scheduler):
    return scheduler[0]()


def logging_detector(folder, fatal_width=None):
    """Notes each time it arrives in a process or sees a picture; one picture kills its first worker."""

    def note(name, text=""):
        with open(folder / name, "a") as log:
            print(os.getpid(), text, file=log)

    class Logging(BlobDetector):
        def __setstate__(self, state):
            vars(self).update(state)
            note("arrivals")

        def candidates(self, picture, threshold):
            note("seen", picture.width)
            if picture.width == fatal_width and not (folder / "killed").exists():
                note("killed")
                os.kill(os.getpid(), 9)
            time.sleep(0.02)
            return super().candidates(picture, threshold)

    return Logging()


def as_bytes(results):
    return [(f.image, f.width, f.boxes.tobytes(), f.scores.tobytes(), f.class_names) for f in results]


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_results_messages_and_drawings_are_one_processs(job, address, cli):
    Path("in/7.png").write_text("no picture")
    film("in/clip.mp4", moving_square(5))
    options = ["--classes", "red,blue", "--tile", 48, "--threshold", 0.1]
    alone = cli(*job, *options, "--draw", "alone")
    shared = cli(*job, *options, "--draw", "shared", "--cluster", address, "--out", "r.jsonl")
    assert (shared.code, shared.out, Path("r.jsonl").read_text()) == (2, alone.out, alone.out)
    assert alone.err.strip() in shared.err and "in/7.png" in alone.err
    drawn = [{file.name: file.read_bytes() for file in Path(name).iterdir()} for name in ("alone", "shared")]
    assert drawn[0] == drawn[1] and len(drawn[0]) == 40


def test_evaluation_is_one_processs(job, address, cli):
    bw.predict("in", model="model.onnx", threshold=0.6, out="labels", to="coco")
    command = ["evaluate", "labels", "--model", "model.onnx", "--json"]
    assert (
        cli(*command, "--cluster", address, "--out", "shared.json").out
        == cli(*command, "--out", "a.json").out
    )
    assert Path("shared.json").read_text() == Path("a.json").read_text() != "[]"


@pytest.mark.skipif(sys.platform != "linux", reason="needs a path that differs between processes")
def test_workers_need_neither_the_models_file_nor_the_pictures(job, address):
    sources = ["/proc/self/cwd/in", paint(40, 40, (0, 0, 40, 30)), Image.open("in/3.png")]
    shared = bw.predict(sources, model="/proc/self/cwd/model.onnx", cluster=address)
    assert as_bytes(shared) == as_bytes(bw.predict(sources, model="model.onnx"))


def test_the_model_arrives_once_in_each_worker_and_leaves_with_the_job(job, address, scheduler, tmp_path):
    bw.predict("in", model=logging_detector(tmp_path), cluster=address)
    arrivals, seen = Path("arrivals").read_text().split(), Path("seen").read_text().split()
    assert (len(arrivals), set(arrivals), len(seen[::2])) == (2, set(seen[::2]), 40)
    plugins = lambda dask_worker: [name for name in dask_worker.plugins if "boxwright" in name]  # noqa: E731
    eventually(lambda: not any(scheduler[1].run(plugins).values()))


def test_only_a_few_chunks_are_under_way(address):
    taken, picture = itertools.count(), paint(32, 32)
    endless = (picture for _ in taken)
    with cluster.open_cluster(address, BlobDetector(), bw.Detector.detect) as workers:
        assert len(list(itertools.islice(workers.examine(endless), 1500))) == 1500
    assert next(taken) <= 1500 + 2 * cluster._CHUNKS_PER_THREAD * cluster._CHUNK_PICTURES


def test_a_killed_worker_loses_and_repeats_nothing(job, address, tmp_path):
    shared = bw.predict("in", model=logging_detector(tmp_path, 60), cluster=address, out="shared.jsonl")
    assert as_bytes(shared) == as_bytes(bw.predict("in", model=BlobDetector(), out="alone.jsonl"))
    assert Path("shared.jsonl").read_text() == Path("alone.jsonl").read_text()
    assert Path("seen").read_text().count(" 60\n") == 2  # once by the worker that died


def test_a_local_cluster_listens_on_loopback_alone_and_ends_with_the_job(job, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path, Path("lib")])  # as scripts often leave it
    me = psutil.Process()

    def listening(processes):
        sockets = (each for process in processes for each in process.net_connections())
        return {each.laddr for each in sockets if each.status == psutil.CONN_LISTEN}

    earlier, known = set(me.children()), listening([me])
    results = bw.predict("in", model="model.onnx", cluster="local:2", stream=True)
    first, workers = next(results), set(me.children()) - earlier
    eventually(lambda: all(len(listening([worker])) == 2 for worker in workers))
    ours = listening([me, *workers]) - known
    assert (len(workers), len(ours), {each.ip for each in ours}) == (2, 6, {HOST})
    assert as_bytes([first, *results]) == as_bytes(bw.predict("in", model="model.onnx"))
    assert (set(me.children()) - earlier, listening([me])) == (set(), known)


def test_losing_every_local_worker_is_an_error_and_the_job_resumes(job, cli):
    earlier = set(psutil.Process().children())
    for number in range(40, 400):
        os.link("in/0.png", f"in/{number}.png")
    results = bw.predict("in", model="model.onnx", cluster="local:1", out="r.jsonl", stream=True)
    next(results)
    [worker] = set(psutil.Process().children()) - earlier
    worker.kill()
    with pytest.raises(FailureError, match="every local worker has stopped"):
        list(results)
    resumed = cli(*job, "--out", "r.jsonl")
    assert ("Resuming" in resumed.err, Path("r.jsonl").read_text()) == (True, cli(*job).out)


def test_bad_clusters_get_one_message(job, cli, monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.3)
    with socket.socket() as deaf:
        deaf.bind((HOST, 0))
        nobody = f"{HOST}:{deaf.getsockname()[1]}"
        for given, cause in ((nobody, "no Dask scheduler"), ("a://b", "tcp://HOST"), ("local:0", "1 to")):
            refused = cli(*job, "--cluster", given, "--out", "r.jsonl")
            assert (refused.code, len(refused.err.splitlines()), cause in refused.err) == (2, 1, True)
    assert sorted(os.listdir()) == ["in", "model.onnx"]
    with pytest.raises(bw.InputError, match="give its file"):
        bw.predict(np.zeros((9, 9, 3)), model=bw.load("model.onnx"), cluster="local")


@pytest.mark.parametrize("kind", [OSError, TimeoutError])
def test_a_workers_own_error_is_named(address, kind):
    def fail(detector, picture):
        raise kind("the share is gone")

    with (
        cluster.open_cluster(address, BlobDetector(), fail) as workers,
        pytest.raises(FailureError, match=r"the worker at .* failed: the share is gone"),
    ):
        next(workers.examine([paint(32, 32)]))


@pytest.mark.parametrize("when", ["waiting", "idle"])
def test_a_lost_scheduler_is_named(monkeypatch, when):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 2)
    with (
        LocalCluster(n_workers=0, host=HOST, dashboard_address=f"{HOST}:0") as dask,
        cluster.open_cluster(dask.scheduler_address, BlobDetector(), bw.Detector.detect) as workers,
    ):

        def pictures():
            yield paint(32, 32)
            dask.close()

        if when == "idle":
            dask.close()
            eventually(lambda: workers.client.status == "closed")
        with pytest.raises(FailureError, match="connection to the Dask scheduler was lost"):
            next(workers.examine(pictures()))
