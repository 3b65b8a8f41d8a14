"""`boxwright models`."""

from boxwright.cli.options import Json, print_json


def models(json: Json = False) -> None:
    """List the detectors that boxwright has."""
    from boxwright import catalog

    rows = catalog.models()
    if json:
        print_json(rows)
        return
    for row in rows:
        print("{name:<14}{family:<16}{year}  {summary}".format(**row))
