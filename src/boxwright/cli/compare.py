"""`boxwright compare`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from boxwright.cli.options import Data, Format, Images, Json, Seed, print_json
from boxwright.core.errors import FailureError, InputError
from boxwright.core.messages import counted, say


def compare(
    data: Data,
    models: Annotated[
        list[str], Option(metavar="A,B,...", help="Names from `boxwright models`, all, or trained models.")
    ],
    more_models: Annotated[
        list[str] | None, Argument(metavar="[MODEL]", hidden=True)
    ] = None,  # --models a b c
    minutes: Annotated[
        float | None, Option(help="Train each for this long; by default each by its own defaults.")
    ] = None,
    most_minutes: Annotated[float | None, Option(help="Cut short only those that would take longer.")] = None,
    split: Annotated[
        str | None, Option(help="The pictures to score; val by default, which keeps test unspoilt.")
    ] = None,
    seed: Seed = 0,
    device: Annotated[str | None, Option(help="Where networks train; a CUDA GPU if there is one.")] = None,
    out: Annotated[
        Path | None, Option(help="The folder to write or go on with; comparison by default.")
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the comparison in --out.")] = False,
    skip_broken: Annotated[bool, Option("--skip-broken", help="Leave out unreadable labels.")] = False,
    format: Format = None,
    images: Images = None,
    json: Json = False,
) -> None:
    """Train and score several models on the same pictures."""
    from boxwright.api.compare import compare

    result = compare(
        data,
        models=[*models, *(more_models or [])],
        minutes=minutes,
        most_minutes=most_minutes,
        split=split,
        seed=seed,
        device=device,
        out=out,
        overwrite=overwrite,
        skip_broken=skip_broken,
        format=format,
        images=images,
    )
    if json:
        print_json(result.to_dict())
    else:
        print(result)
    say(f"report: {Path(result.folder, 'report.html')}")
    if result.failures:
        raise FailureError(f"{', '.join(result.failures)} failed; repeat the command to try again")
    if left_out := list(dict.fromkeys(item for row in result.models for item in row.unreadable)):
        raise InputError(
            "\n  ".join([f"the scores leave out {counted(len(left_out), 'unreadable picture')}:", *left_out])
        )
