"""What the user asks of a training run, checked before any long work starts."""

import math
from dataclasses import dataclass

from boxwright.core.card import MAX_SIZE, MIN_SIZE
from boxwright.core.errors import InputError


@dataclass(frozen=True, kw_only=True)
class Request:
    """`None` leaves a choice to the data or, when resuming, to the checkpoint."""

    model: str | None = None
    epochs: int | None = None
    minutes: float | None = None
    size: int | None = None
    seed: int | None = None
    augment: str | None = None
    device: str | None = None
    resume: bool = False
    overwrite: bool = False
    skip_broken: bool = False

    def __post_init__(self) -> None:
        if self.epochs is not None and self.minutes is not None:
            raise InputError("give --epochs or --minutes, not both")
        if self.minutes is not None and not 0 < self.minutes < math.inf:
            raise InputError(f"--minutes must be above 0, not {self.minutes}")
        for name, value, least, most in (
            ("epochs", self.epochs, 1, 1_000_000),
            ("size", self.size, MIN_SIZE, MAX_SIZE),
            ("seed", self.seed, 0, 2**32 - 1),
        ):
            if value is not None and not (least <= value <= most and value == int(value)):
                raise InputError(f"--{name} must be a whole number from {least} to {most:,}, not {value}")
