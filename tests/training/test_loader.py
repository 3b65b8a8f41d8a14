import os
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import boxwright as bw
from boxwright.core.request import Request
from boxwright.datasets.generated import generate_shapes
from boxwright.nn.network import Recipe
from boxwright.training.augmentation import Augmentation
from boxwright.training.batches import Batches
from boxwright.training.loader import Loader
from boxwright.training.picture_cache import PictureCache
from boxwright.training.plan import make_plan

WORKERS = pytest.param(2, marks=pytest.mark.skipif(sys.platform != "linux", reason="workers are forked"))


@pytest.fixture
def split(tmp_path):
    generate_shapes(tmp_path / "data", {"train": 20}, (96, 64))
    return bw.open_dataset(tmp_path / "data")["train"]


def batches_of(split, cache_bytes):
    plan = make_plan(split, Request(size=64), Augmentation(), Recipe())
    return Batches(split, PictureCache(split, 64, cache_bytes), plan)


@pytest.fixture
def streaming(split, workers, monkeypatch):
    """A loader, on workers or else on threads, for which most pictures stay on disk."""
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    loader = Loader(batches_of(split, 30_000), torch.device("cpu"), stride=2)
    loader.workers = workers
    assert not loader.batches.pictures.holds_all
    yield loader
    loader.close()


@pytest.mark.parametrize("workers", [0, WORKERS])
def test_batches_made_ahead_from_disk_equal_cached_ones_made_on_demand(split, streaming):
    cached, random_state = batches_of(split, 2**30), torch.get_rng_state()
    for step in [*range(1, 40, 2), 4]:
        progress = (step / 36) ** 2  # uneven, as a clock is, and past the end of mosaics
        (pictures, targets), (wanted, objects) = streaming.get(step, progress), cached.make(step, progress)
        assert all(map(torch.equal, (pictures, *targets), (wanted, *objects)))
    assert torch.equal(random_state, torch.get_rng_state())


@pytest.mark.parametrize("workers", [0, WORKERS])
def test_a_picture_that_vanishes_is_named_once(split, streaming, capfd):
    os.remove(split.paths[-1])
    for step in range(0, 24, 2):
        streaming.get(step, 0)
    assert capfd.readouterr().err.count(os.path.basename(split.paths[-1])) == 1


@pytest.mark.skipif(sys.platform != "linux", reason="counts threads in /proc")
def test_a_loader_thread_starts_no_threads_of_its_own(split):
    """More OpenMP threads than cores would make each training step half as long again."""
    plan = make_plan(split, Request(size=320), Augmentation(mixup=1), Recipe())
    batches, threads = Batches(split, PictureCache(split, plan.size), plan), torch.get_num_threads()

    def started():
        before = set(os.listdir("/proc/self/task"))
        batches.make(0, 0)
        return set(os.listdir("/proc/self/task")) - before

    torch.set_num_threads(2)
    try:
        batches.make(0, 0)  # starts OpenCV's pool, which all threads share
        with ThreadPoolExecutor(1) as pool:
            assert not pool.submit(started).result()
    finally:
        torch.set_num_threads(threads)
