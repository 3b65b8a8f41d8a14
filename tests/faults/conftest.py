import resource
import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def released():
    """Tiny models that the first release wrote, with their data."""
    return Path(__file__).parents[1] / "fixtures" / "format-1"


@pytest.fixture
def shapes(released, tmp_path):
    return shutil.copytree(released / "shapes", tmp_path / "shapes")


@pytest.fixture
def unfinished(released, tmp_path):
    """A run folder with a checkpoint three steps from its end."""
    (run := tmp_path / "run").mkdir()
    shutil.copy(released / "sprint-checkpoint.safetensors", run / "checkpoint.safetensors")
    return run


@pytest.fixture(scope="session")
def disk_with_room_for():
    """Writing past that many bytes of any file fails in the system call, as it does on a full disk."""

    @contextmanager
    def limited(size):
        before = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, before)

    return limited


@pytest.fixture(scope="session")
def snapshot():
    """Every name under a folder, with each file's bytes."""
    return lambda folder: {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}
