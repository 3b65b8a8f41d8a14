"""`boxwright train`."""

from pathlib import Path
from shlex import quote
from typing import Annotated

from typer import Option

from boxwright.cli.options import Data, Format, Images, Json, print_json
from boxwright.core.messages import clock


def train(
    data: Data,
    model: Annotated[
        str | None, Option(help="A name from `boxwright models` (sprint by default), or a run to fine-tune.")
    ] = None,
    backbone: Annotated[str | None, Option(help="Any timm model, such as resnet18.a1_in1k.")] = None,
    settings: Annotated[
        list[str] | None,
        Option("--set", metavar="NAME=VALUE", help="A network's setting, such as scale=hierarchy."),
    ] = None,
    out: Annotated[Path | None, Option(help="The run folder; by default run, then run-2, and so on.")] = None,
    epochs: Annotated[
        int | None, Option(help="Passes over the pictures; by default from their number.")
    ] = None,
    minutes: Annotated[float | None, Option(help="Finish in this time instead.")] = None,
    size: Annotated[
        int | None, Option(help="The input's longer side; by default from the box sizes.")
    ] = None,
    tile: Annotated[
        int | None,
        Option(metavar="PX", help="Learn from tiles this big; 0 for none. By default only where needed."),
    ] = None,
    seed: Annotated[int | None, Option(help="The seed of every random choice; 0 by default.")] = None,
    device: Annotated[
        str | None, Option(help="cpu, cuda, cuda:N or mps; a CUDA GPU if there is one.")
    ] = None,
    augment: Annotated[
        str | None,
        Option(help="'none', or settings such as 'flip=0,vflip=0.5'; also mosaic, scale, colour and more."),
    ] = None,
    resume: Annotated[bool, Option("--resume", help="Continue the run in --out.")] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the run in --out.")] = False,
    skip_broken: Annotated[bool, Option("--skip-broken", help="Leave out unreadable labels.")] = False,
    format: Format = None,
    images: Images = None,
    json: Json = False,
) -> None:
    """Train a detector on a folder of labelled pictures."""
    from boxwright.api.train import request_from, run_training
    from boxwright.runtime.team import launched_as

    result, _ = run_training(data, request_from(locals()), out, format, images)
    if launched_as()[0]:  # under torchrun, the first process prints for all
        return
    if json:
        print_json(result)
        return
    run = result["run"]
    scores = ", ".join(f"{name} {result[name]:.3f}" for name in ("AP", "AP50", "accuracy") if name in result)
    print(f"Validation {scores}, after {clock(result['seconds'])}.")
    print(f"  where it fails   {Path(run, 'report.html')}")
    print(f"  use it           boxwright predict PICTURES --model {quote(run)} --draw drawn")
    if "test" in result["splits"]:
        print(f"  score it         boxwright evaluate {quote(str(data))} --model {quote(run)} --split test")
