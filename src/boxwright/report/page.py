"""Turning a template into one HTML file that needs no other file and no network."""

from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from boxwright.core.errors import InputError
from boxwright.core.files import PathLike, write_atomically
from boxwright.core.messages import counted
from boxwright.report.wording import fraction, percent, shorten


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("boxwright.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"fraction": fraction, "percent": percent, "shorten": shorten}
    templates.filters |= {"counted": counted, "number": "{:,}".format}
    return templates


def write_page(path: PathLike, template: str, **values: Any) -> None:
    write_atomically(path, _templates().get_template(template).render(values).encode(errors="replace"))


def require_page_path(path: PathLike) -> Path:
    """Refuse, before any long work, a place where a page would replace something that is not a page."""
    target = Path(path).expanduser()
    if target.is_dir() or (target.exists() and target.suffix.lower() not in (".html", ".htm")):
        raise InputError(f"{target}: exists and is not a report; name a file such as report.html")
    return target
