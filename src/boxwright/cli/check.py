"""`boxwright check`."""

from pathlib import Path
from typing import Annotated

import typer

from boxwright.cli.options import Data, Format, Images, Json, print_json


def check(
    data: Data,
    report: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write an HTML report.")] = None,
    every: Annotated[
        bool, typer.Option("--all", help="List every finding, not only ten of each kind.")
    ] = False,
    format: Format = None,
    images: Images = None,
    json: Json = False,
) -> None:
    """Count a data set's pictures and boxes, and say what is wrong with it."""
    from boxwright.api.check import check
    from boxwright.core.errors import InputError
    from boxwright.core.messages import counted, say
    from boxwright.datasets.summary import describe, full_summary

    result = check(data, report=report, format=format, images=images)
    if json:
        print_json(result.to_dict())
    else:
        print(full_summary(result, None if every else 10))
    if report:
        say(f"Report: {report}")
    if errors := result.errors:
        more = f" (and {counted(len(errors) - 1, 'more error')})" if len(errors) > 1 else ""
        raise InputError(describe(errors[0], result.root) + more)
