"""What the user asks of a training run, checked before any long work starts."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from boxwright.core.card import MAX_SIZE, MIN_SIZE
from boxwright.core.errors import InputError


@dataclass(frozen=True, kw_only=True)
class Request:
    """`None` leaves a choice to the data or, when resuming, to the checkpoint."""

    model: str | None = None
    epochs: int | None = None
    minutes: float | None = None
    most_minutes: float | None = None  # cuts a run short only if its own length would take longer
    size: int | None = None
    tile: int | None = None  # 0 for none
    seed: int | None = None
    augment: str | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)  # the network's, the backbone among them
    device: str | None = None
    resume: bool = False
    overwrite: bool = False
    skip_broken: bool = False

    def __post_init__(self) -> None:
        if self.epochs is not None and self.minutes is not None:
            raise InputError("give --epochs or --minutes, not both")
        for name, minutes in (("minutes", self.minutes), ("most-minutes", self.most_minutes)):
            if minutes is not None and not 0 < minutes < math.inf:
                raise InputError(f"--{name} must be above 0, not {minutes}")
        for name, value, least, most in (
            ("epochs", self.epochs, 1, 1_000_000),
            ("size", self.size, MIN_SIZE, MAX_SIZE),
            ("tile", self.tile or None, MIN_SIZE, 100_000),
            ("seed", self.seed, 0, 2**32 - 1),
        ):
            if value is not None and not (least <= value <= most and value == int(value)):
                raise InputError(f"--{name} must be a whole number from {least} to {most:,}, not {value}")


def gather_settings(backbone: str | None, given: Mapping[str, Any] | Sequence[str] | None) -> dict[str, Any]:
    """`--backbone` and each `--set name=value` as one mapping."""
    if isinstance(given, Mapping | None):
        settings = dict(given or {})
    else:
        # A comma starts another setting only if a name and '=' follow, since lists have commas too.
        items = re.split(r"[,;\s]+(?=[\w-]+\s*=)", given if isinstance(given, str) else ",".join(given))
        if wrong := [item for item in items if item and item.count("=") != 1]:
            raise InputError(f"--set takes name=value, as in scale=hierarchy, not {wrong[0]!r}")
        pairs = (item.lower().split("=") for item in items if item)
        settings = {name.strip().replace("-", "_"): value.strip() for name, value in pairs}
    return settings | ({} if backbone is None else {"backbone": backbone.removeprefix("timm/")})
