"""Build the wheel, install it in an empty environment outside the checkout, and run a short job there.

Installing torch a second time would take minutes. So the environment gets links to packages of the one that
runs this script: to those that the wheel's metadata asks for, and no others. pip confirms that they satisfy
it, and an import that the wheel does not declare fails as it would for a user.
"""

import json
import os
import subprocess
import sys
import sysconfig
import tempfile
import venv
import zipfile
from importlib.metadata import Distribution, PathDistribution, distribution
from pathlib import Path

from packaging.requirements import Requirement

CHECKOUT = Path(__file__).resolve().parents[1]
PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
MAKE_DATA = """
import pathlib
from boxwright.datasets.generated import generate_shapes
generate_shapes(pathlib.Path("shapes"), {"train": 24, "val": 8, "test": 8}, (128, 96))
"""
IMPORT_ALL = """
import importlib, pkgutil, boxwright
for module in pkgutil.walk_packages(boxwright.__path__, "boxwright."):
    importlib.import_module(module.name)
"""


def run(*command: object) -> str:
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(list(map(str, command)), env=environment, stdout=subprocess.PIPE, text=True)
    if done.returncode:
        sys.exit(f"failed: {' '.join(map(str, command))}\n{done.stdout}")
    return done.stdout


def build() -> Path:
    run(*PIP, "wheel", "--no-deps", "--wheel-dir", "dist", CHECKOUT)
    [wheel] = Path("dist").resolve().glob("*.whl")
    files = (file for file in (CHECKOUT / "src").rglob("*") if "__pycache__" not in file.parts)
    wanted = {file.relative_to(CHECKOUT / "src").as_posix() for file in files if file.is_file()}
    if missing := wanted - set(zipfile.ZipFile(wheel).namelist()):
        sys.exit(f"the wheel lacks {', '.join(sorted(missing))}")
    return wheel


def dependencies(wheel: Distribution, extras: list[str]) -> list[Distribution]:
    """All that `wheel` needs with `extras`, however indirectly, as installed here."""
    found, seen = {"boxwright": wheel}, set()
    waiting = [("boxwright", extra) for extra in ("", *extras)]
    while waiting:
        name, extra = pair = waiting.pop()
        if pair in seen:
            continue
        seen.add(pair)
        for need in map(Requirement, found[name].requires or []):
            if not need.marker or need.marker.evaluate({"extra": extra}):
                found.setdefault(need.name, distribution(need.name))
                waiting += [(need.name, each) for each in ("", *need.extras)]
    return [package for package in found.values() if package is not wheel]


def install(wheel: Path, environment: Path, *extras: str) -> None:
    """Leave `environment` with what `pip install wheel[extras]` would put in an empty one."""
    site = Path(sysconfig.get_path("purelib", "venv", {"base": str(environment)}))
    for link in filter(Path.is_symlink, list(site.iterdir())):
        link.unlink()
    [metadata] = (path for path in zipfile.Path(wheel).iterdir() if path.name.endswith(".dist-info"))
    for package in dependencies(PathDistribution(metadata), list(extras)):
        for name in {file.parts[0] for file in package.files} - {"..", "__pycache__"}:
            if not (site / name).exists():
                (site / name).symlink_to(package.locate_file(name))
    asked = f"{wheel}[{','.join(extras)}]" if extras else wheel
    run(*PIP, "--python", environment, "install", "--no-index", asked)
    print(f"Installed {wheel.name} with the extras {list(extras)}.", flush=True)


def check() -> None:
    wheel, environment = build(), Path("environment").resolve()
    venv.create(environment, symlinks=True)
    python, boxwright = environment / "bin" / "python", environment / "bin" / "boxwright"

    install(wheel, environment, "train")
    run(python, "-c", MAKE_DATA)
    run(boxwright, "train", "shapes", "--out", "run", "--epochs", 20, "--size", 128)

    install(wheel, environment)
    if run(python, "-c", "import importlib.util as u; print(u.find_spec('torch'))") != "None\n":
        sys.exit("the base install has torch")
    scores = json.loads(
        run(boxwright, "evaluate", "shapes", "--model", "run", "--report", "r.html", "--json")
    )
    if scores["AP50"] < 0.5:
        sys.exit(f"the model learnt too little: AP50 {scores['AP50']}")
    predict = [boxwright, "predict", "shapes/test/images", "--model", "run", "--json"]
    alone = run(*predict, "--draw", "drawn", "--out", "found.jsonl")

    install(wheel, environment, "cluster")
    if run(*predict, "--cluster", "local:1") != alone:
        sys.exit("a cluster's results differ from one process's")

    install(wheel, environment, "classical", "cluster", "hub", "openvino", "train")
    run(python, "-c", IMPORT_ALL)
    print(f"The wheel works: AP50 {scores['AP50']:.2f} on the test pictures.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        check()
