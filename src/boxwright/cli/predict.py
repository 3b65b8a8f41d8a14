"""`boxwright predict`."""

import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from boxwright.cli.options import Agnostic, Json, Nms, NmsIou, Runtime, Tile, print_json
from boxwright.core.messages import console, counted, printable, say

if TYPE_CHECKING:
    from boxwright.core.detections import Detections


def predict(
    sources: Annotated[
        list[str],
        typer.Argument(
            metavar="SOURCE...",
            help="Pictures, videos, folders, patterns such as 'shots/*.jpg', addresses, or camera:0.",
        ),
    ],
    model: Annotated[
        str | None,
        typer.Option(help="A run folder, a model file, a catalog name or hf:<id>; detr by default."),
    ] = None,
    template: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="PICTURE", help="Find copies of this picture instead, with no model; repeatable."
        ),
    ] = None,
    threshold: Annotated[
        float | None, typer.Option(min=0, max=1, help="The lowest score to report; the model's by default.")
    ] = None,
    tile: Tile = None,
    draw: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Save copies with the boxes drawn on them here.")
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(help="A new .jsonl file for the results, or with --to a new folder of labels."),
    ] = None,
    to: Annotated[
        str | None, typer.Option(metavar="FORMAT", help="The label format for --out: coco, yolo, voc or csv.")
    ] = None,
    classes: Annotated[
        list[str] | None, typer.Option(metavar="A,B", help="Report only these classes, by name or number.")
    ] = None,
    stride: Annotated[int, typer.Option(min=1, metavar="N", help="Use every Nth frame of a video.")] = 1,
    nms: Nms = "greedy",
    nms_iou: NmsIou = None,
    agnostic: Agnostic = False,
    max_detections: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="The most boxes per picture; 1,000 a tile by default."),
    ] = None,
    runtime: Runtime = None,
    json: Json = False,
) -> None:
    """Find objects in pictures, videos, streams and cameras."""
    from boxwright.api.predict import predict

    results = predict(
        sources,
        model=model,
        template=template or None,
        threshold=threshold,
        tile=tile,
        draw=draw,
        out=out,
        to=to,
        classes=classes or None,
        stride=stride,
        nms=nms,
        nms_iou=nms_iou,
        agnostic=agnostic,
        max_detections=max_detections,
        runtime=runtime,
        stream=True,
    )
    started, pictures, frames, objects = time.perf_counter(), 0, 0, 0
    with closing(results):
        for found in _with_progress(results):
            if json:
                print_json(found.to_dict())
            else:
                print(_as_text(found), flush=True)
            pictures += found.frame is None
            frames += found.frame is not None
            objects += len(found)
    if pictures + frames > 1:
        seen = " and ".join(counted(*part) for part in ((pictures, "picture"), (frames, "frame")) if part[0])
        say(f"{counted(objects, 'object')} in {seen}, {time.perf_counter() - started:.1f} s")
    for what, path in (("drawings", draw), ("labels" if to else "results", out)):
        if path:
            say(f"{what}: {path}")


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
