"""`boxwright predict`."""

import time
from pathlib import Path
from typing import Annotated

import typer

from boxwright.cli.options import Agnostic, Cluster, Json, Nms, NmsIou, Runtime, Tile
from boxwright.cli.results import print_results
from boxwright.core.messages import counted, say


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
        typer.Option(help="A new .jsonl file, or with --to a new folder of labels. A stopped job resumes."),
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
    cluster: Cluster = None,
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
        cluster=cluster,
        stream=True,
    )
    started = time.perf_counter()
    pictures, frames, objects = print_results(results, json)
    if pictures + frames > 1:
        seen = " and ".join(counted(*part) for part in ((pictures, "picture"), (frames, "frame")) if part[0])
        say(f"{counted(objects, 'object')} in {seen}, {time.perf_counter() - started:.1f} s")
    for what, path in (("drawings", draw), ("labels" if to else "results", out)):
        if path:
            say(f"{what}: {path}")
