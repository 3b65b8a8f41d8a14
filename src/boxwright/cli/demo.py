"""`boxwright demo`."""

import sys
from pathlib import Path
from shlex import quote
from typing import Annotated

from typer import Argument, Option

from boxwright.cli.options import Json, print_json


def demo(
    data: Annotated[Path | None, Argument(metavar="[DATA]", help="Your data, not generated shapes.")] = None,
    minutes: Annotated[float | None, Option(help="How long to train.")] = None,
    photo: Annotated[Path | None, Option(help="A photo for detr, which needs no training.")] = None,
    json: Json = False,
) -> None:
    """Train, score and draw in about a minute, with no data of your own."""
    from boxwright.api.demo import demo

    result = demo(data, minutes=minutes, photo=photo)
    if json:
        print_json(result)
        return
    print("\nAP {AP:.3f} and AP50 {AP50:.3f} on {pictures} {split} pictures.".format(**result))
    if "photo" in result:
        seen = ", ".join(found["label"] for found in result["photo"]["detections"])
        print(f"With no training, detr found in {Path(result['photo']['image']).name}: {seen or 'nothing'}.")
    print(f"  drawn pictures   {result['drawn']}")
    print(f"  report           {result['report']}")
    print(f"  model            {result['run']}")
    print("\nNow train on your own folder of labelled pictures:")
    print(f"  {quote(sys.argv[0])} train {quote(str(data or 'path/to/your/data'))} --out run")
