"""`boxwright evaluate`."""

from pathlib import Path
from typing import Annotated

import typer

from boxwright.cli.options import (
    Agnostic,
    Cluster,
    Data,
    Format,
    Images,
    Json,
    NmsIou,
    Runtime,
    Tile,
    print_json,
)
from boxwright.core.errors import InputError
from boxwright.core.messages import counted, say


def evaluate(
    data: Data,
    model: Annotated[str | None, typer.Option(help="A run folder or a model file.")] = None,
    predictions: Annotated[
        Path | None,
        typer.Option(
            help="COCO results, the output of `predict --json`, or a folder of YOLO text with scores."
        ),
    ] = None,
    split: Annotated[str | None, typer.Option(help="By default test, else val, else train.")] = None,
    protocol: Annotated[str, typer.Option(help="The rules: coco, voc or voc07.")] = "coco",
    iou: Annotated[
        float | None, typer.Option(help="The overlap that makes a box right, in place of the protocol's.")
    ] = None,
    max_detections: Annotated[
        int | None,
        typer.Option(
            metavar="N", help="The boxes scored per class and picture; 100, or more in crowded data."
        ),
    ] = None,
    threshold: Annotated[
        float | None,
        typer.Option(min=0, max=1, help="The score at which mistakes are counted; it does not change AP."),
    ] = None,
    nms: Annotated[
        str | None, typer.Option(help="The kind of NMS: greedy, one-pass, soft, merge or none.")
    ] = None,
    nms_iou: NmsIou = None,
    agnostic: Agnostic = False,
    tile: Tile = None,
    runtime: Runtime = None,
    cluster: Cluster = None,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write an HTML page that shows the mistakes.")
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Save the boxes as COCO results, with the labels' ids."),
    ] = None,
    format: Format = None,
    images: Images = None,
    json: Json = False,
) -> None:
    """Score a model, or any tool's predictions."""
    from boxwright.api.evaluate import evaluate

    evaluation = evaluate(
        data,
        model=model,
        predictions=predictions,
        split=split,
        protocol=protocol,
        iou=iou,
        max_detections=max_detections,
        threshold=threshold,
        nms=nms,
        nms_iou=nms_iou,
        agnostic=agnostic,
        tile=tile,
        runtime=runtime,
        cluster=cluster,
        report=report,
        out=out,
        format=format,
        images=images,
    )
    if json:
        say(f"Scored the {evaluation.split} split.")
        print_json(evaluation.to_dict())
    else:
        from boxwright.report.text import as_text

        print(as_text(evaluation))
    for what, path in (("report", report), ("results", out)):
        if path:
            say(f"{what}: {path}")
    if failures := evaluation.unreadable:
        raise InputError(
            "\n  ".join([f"the scores leave out {counted(len(failures), 'unreadable item')}:", *failures])
        )
