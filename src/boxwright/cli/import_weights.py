"""`boxwright import`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from boxwright.cli.options import Json, print_json


def import_weights(
    file: Annotated[Path, Argument(metavar="FILE", help="A .pth file with a state dict.")],
    out: Annotated[Path | None, Option(help="The .safetensors file; by default beside FILE.")] = None,
    names: Annotated[
        str | None, Option(help="The classes in order of label, as in cat,dog; COCO's for 91 labels.")
    ] = None,
    epsilon: Annotated[float | None, Option(help="That of the batch norms, if it is not the usual.")] = None,
    json: Json = False,
) -> None:
    """Turn torchvision's Faster R-CNN, RetinaNet or FCOS weights into a model."""
    from boxwright.api import import_weights as api

    written = api.import_weights(file, out=out, names=names, epsilon=epsilon)
    if json:
        print_json({"file": str(written)})
    else:
        print(written)
