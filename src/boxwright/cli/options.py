"""Arguments and output that several commands share."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

Data = Annotated[
    Path, typer.Argument(metavar="DATA", help="A labelled data set: its folder or its label file.")
]
Format = Annotated[
    str | None, typer.Option("--format", help="The label format, if a folder holds several or is misread.")
]
Images = Annotated[
    Path | None, typer.Option("--images", help="The pictures' folder, if it is not found by itself.")
]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON, and nothing else on stdout.")]
Seed = Annotated[int, typer.Option(min=0, max=2**32 - 1, help="The seed of every random choice.")]
Nms = Annotated[str, typer.Option("--nms", help="The kind of NMS: greedy, one-pass, soft or merge.")]
NmsIou = Annotated[
    float | None, typer.Option("--nms-iou", min=0, max=1, help="NMS overlap limit; the model's by default.")
]
Tile = Annotated[int | None, typer.Option(metavar="PX", help="Also search tiles this big; 0 for none.")]
Runtime = Annotated[str | None, typer.Option(help="What runs the network: onnxruntime, openvino or cuda.")]
Cluster = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler's workers, or on 'local' processes."),
]
Agnostic = Annotated[bool, typer.Option("--agnostic", help="Let boxes of any class suppress each other.")]


def print_json(result: Any) -> None:
    import msgspec

    sys.stdout.flush()
    sys.stdout.buffer.write(msgspec.json.encode(result) + b"\n")
    sys.stdout.buffer.flush()
