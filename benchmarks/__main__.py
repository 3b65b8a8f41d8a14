"""Run comparisons side by side with their peers: `python -m benchmarks [NAME ...]`."""

import argparse
import tempfile
from importlib import import_module
from pathlib import Path

from benchmarks.harness import PEER_PYTHON, table

COMPARISONS = (
    "detector",
    "loading",
    "evaluation",
    "nms",
    "tiling",
    "proposals",
    "classical",
    "hub",
    "lineage",
    "overfeat",
    "runtimes",
    "cluster",
    "streaming",
    "commands",
)

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument(
    "names", nargs="*", metavar="NAME", help=f"any of {', '.join(COMPARISONS)}; all by default"
)
names = parser.parse_args().names or COMPARISONS
if unknown := set(names) - set(COMPARISONS):
    parser.error(f"unknown comparison: {', '.join(sorted(unknown))}")
if not PEER_PYTHON.exists():
    parser.error("the peers are not installed: run `make peers`")

for name in names:
    with tempfile.TemporaryDirectory() as scratch:
        rows = import_module(f"benchmarks.{name}").run(Path(scratch))
    print(f"\n## {name}\n\n{table(rows)}", flush=True)
