"""`boxwright export`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from boxwright.cli.options import Format, Images, Json, print_json
from boxwright.core.errors import require_extra


def export(
    model: Annotated[
        str, Argument(metavar="MODEL", help="A run folder, a model file, a catalog name or hf:<id>.")
    ],
    out: Annotated[
        str | None, Option(metavar="FILE", help="The .onnx file; by default beside the model.")
    ] = None,
    raw: Annotated[bool, Option("--raw", help="Leave NMS out, for runtimes that lack it.")] = False,
    int8: Annotated[bool, Option("--int8", help="Quantise, and measure AP and speed with --data.")] = False,
    data: Annotated[Path | None, Option(help="For --int8: a labelled data set like the model's.")] = None,
    runtime: Annotated[
        str | None, Option(help="For --int8: measure with onnxruntime, openvino or cuda.")
    ] = None,
    format: Format = None,
    images: Images = None,
    json: Json = False,
) -> None:
    """Write a network as one self-contained ONNX file."""
    require_extra("train", "exporting")
    from boxwright.api.export import export

    result = export(
        model, out=out, raw=raw, int8=int8, data=data, runtime=runtime, format=format, images=images
    )
    if json:
        print_json(result.to_dict())
        return
    if result.before and result.after:
        print(f"{result.split:<8}{'AP':>6}{'AP50':>8}{'ms a picture':>15}")
        for name, row in (("float", result.before), ("INT8", result.after)):
            print(f"{name:<8}{row.ap:6.3f}{row.scores['AP50'] or 0:8.3f}{row.milliseconds:15.1f}")
    print(f"{result.file} ({result.file.stat().st_size / 1e6:.1f} MB)")
