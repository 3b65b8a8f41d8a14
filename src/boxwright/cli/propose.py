"""`boxwright propose`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from boxwright.cli.options import Format, Images, Json, print_json
from boxwright.cli.results import print_results
from boxwright.core.errors import InputError
from boxwright.core.messages import counted, printable, say

if TYPE_CHECKING:
    from boxwright.proposals.recall import Recall


def propose(
    sources: Annotated[
        list[str] | None, typer.Argument(metavar="SOURCE...", help="Anything that predict takes.")
    ] = None,
    method: Annotated[str, typer.Option(help="selective-search or edge-boxes.")] = "selective-search",
    mode: Annotated[
        str | None, typer.Option(help="For selective-search: fast, the default, or quality.")
    ] = None,
    top: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="The most boxes per picture: 1,000, or 20 with --draw."),
    ] = None,
    size: Annotated[
        int | None,
        typer.Option(metavar="PX", help="Larger pictures are reduced to this longer side; 640 by default."),
    ] = None,
    draw: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Save copies with the boxes drawn on them here."),
    ] = None,
    data: Annotated[
        Path | None, typer.Option("--data", metavar="DATA", help="Measure recall on this labelled data set.")
    ] = None,
    split: Annotated[
        str | None, typer.Option(help="With --data; by default test, else val, else train.")
    ] = None,
    model: Annotated[
        str | None, typer.Option(help="With --data: say whether proposals would save this detector time.")
    ] = None,
    format: Format = None,
    images: Images = None,
    json: Json = False,
) -> None:
    """Suggest boxes that may hold an object, with no training."""
    from boxwright.api.propose import propose

    results = propose(
        sources or None,
        method=method,
        mode=mode,
        top=top,
        size=size,
        draw=draw,
        stream=data is None,
        data=data,
        split=split,
        model=model,
        format=format,
        images=images,
    )
    if data is not None:
        _print_recall(results, json)
        return
    print_results(results, json)
    if draw:
        say(f"drawings: {draw}")


def _print_recall(result: "Recall", json: bool) -> None:
    if json:
        print_json(result.to_dict())
    else:
        print("\n".join(_recall_lines(result)))
    if failures := result.unreadable:
        heading = f"recall leaves out {counted(len(failures), 'unreadable item')}:"
        raise InputError("\n  ".join([heading, *map(printable, failures)]))


def _recall_lines(result: "Recall") -> list[str]:
    lines = [
        f"{result.method} on the {result.split} split: {counted(result.objects, 'object')} in "
        f"{counted(result.pictures, 'picture')}",
        f"{result.proposals:,.0f} boxes and {result.seconds * 1000:,.0f} ms a picture",
        "",
        " boxes" + "".join(f"  recall at IoU {iou}" for iou in result.recall),
    ]
    for count, *shares in zip(result.counts, *result.recall.values(), strict=True):
        lines.append(f"{count:6,}" + "".join(f"{share:19.3f}" for share in shares))
    if cost := result.filtering:
        lines += [
            "",
            f"Of N = {cost.windows:,.0f} windows a picture, n = {cost.kept:,.0f} are kept.",
            f"A window costs the detector D = {cost.detector_seconds * 1e9:,.0f} ns and the proposer d = "
            f"{cost.filter_seconds * 1e9:,.0f} ns.",
            f"n/N + d/D = {cost.relative_cost:.2f}, so filtering {'pays' if cost.pays else 'does not pay'}.",
        ]
    return lines
