"""Printing detections as they arrive."""

import sys
from collections import Counter
from collections.abc import Generator, Iterator
from contextlib import closing
from typing import TYPE_CHECKING

from boxwright.cli.options import print_json
from boxwright.core.messages import console, printable

if TYPE_CHECKING:
    from boxwright.core.detections import Detections


def print_results(results: Generator["Detections", None, None], json: bool) -> tuple[int, int, int]:
    """Print each result, and return the numbers of pictures, video frames and objects."""
    pictures = frames = objects = 0
    with closing(results):
        for found in _with_progress(results):
            if json:
                print_json(found.to_dict())
            else:
                print(_as_text(found), flush=True)
            pictures += found.frame is None
            frames += found.frame is not None
            objects += len(found)
    return pictures, frames, objects


def _with_progress(results: Iterator["Detections"]) -> Iterator["Detections"]:
    """Results on a terminal show progress by themselves; results sent to a file do not."""
    if sys.stdout.isatty() or not sys.stderr.isatty():
        yield from results
        return
    from rich.progress import Progress, SpinnerColumn, TimeElapsedColumn

    columns = SpinnerColumn(), "{task.completed:,} done", TimeElapsedColumn()
    with Progress(*columns, console=console(), transient=True, redirect_stdout=False) as progress:
        yield from progress.track(results)


def _as_text(found: "Detections") -> str:
    names = [printable(name) for name in found.class_names]
    place = printable(found.image or "")
    if found.frame is not None:
        place += f" frame {found.frame} at {found.time:.2f} s"
    tally = ", ".join(f"{count} {name}" for name, count in Counter(names).most_common())
    width = max(map(len, names), default=0)
    lines = [f"{place}: {tally or 'nothing found'}"]
    for name, score, box in zip(names, found.scores.tolist(), found.boxes.tolist(), strict=True):
        lines.append(f"  {name:<{width}}  {score:.2f} " + "".join(f" {side:5.0f}" for side in box))
    return "\n".join(lines)
