import os
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings

import boxwright  # noqa: F401  (turns telemetry off before a test imports onnxruntime)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared_data():
    """The folder of public data sets. Without it a test skips, except in CI, where it must run."""
    default = Path(__file__).resolve().parents[2] / "shared" / "data"
    folder = Path(os.environ.get("BOXWRIGHT_DATA", default))
    if not folder.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(
            f"no data sets in {folder}: set BOXWRIGHT_DATA"
        )
    return folder


@dataclass
class Outcome:
    code: int
    out: str
    err: str


@pytest.fixture
def cli(monkeypatch, capfd):
    """Run the command line in this process: `cli("check", folder, "--json")`."""
    from boxwright.cli.main import main

    def run(*arguments):
        capfd.readouterr()
        monkeypatch.setattr(sys, "argv", ["boxwright", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return Outcome(stop.value.code or 0, *capfd.readouterr())

    return run
