"""`boxwright convert`."""

from pathlib import Path
from typing import Annotated

import typer

from boxwright.cli.options import Data, Format, Images, Json, Seed, print_json


def convert(
    data: Data,
    out: Annotated[Path, typer.Argument(metavar="OUT", help="A new or empty folder.")],
    to: Annotated[str | None, typer.Option(help="coco, voc, yolo or csv; the data's own by default.")] = None,
    split: Annotated[str | None, typer.Option(help="Deal the pictures out anew, such as 80/10/10.")] = None,
    seed: Seed = 0,
    labels_only: Annotated[bool, typer.Option("--labels-only", help="Do not copy the pictures.")] = False,
    format: Format = None,
    images: Images = None,
    json: Json = False,
) -> None:
    """Write a repaired copy of a data set in another format, or in new splits."""
    from boxwright.api.convert import convert
    from boxwright.core.messages import printable, say
    from boxwright.datasets.summary import finding_lines, split_line

    result = convert(
        data, out, to, split=split, seed=seed, labels_only=labels_only, format=format, images=images
    )
    for line in (
        *finding_lines(result.source.findings, result.source.root, 3),
        *(f"note: {note}" for note in result.notes),
    ):
        say(line)
    if json:
        print_json(result.to_dict())
    else:
        print(printable(f"{result.out}: {result.format}"))
        for name, counts in result.splits.items():
            print(split_line(name, counts["images"], counts["boxes"]))
    if result.errors:
        raise typer.Exit(2)
