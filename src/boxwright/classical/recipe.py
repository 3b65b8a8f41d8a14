"""How a kind of detector is trained, as far as the shared code needs to know."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from boxwright.classical.sliding import Model, Search

Round = tuple[Sequence[Model], dict[str, float]]  # one class's models so far, and figures for metrics.json


@dataclass(frozen=True, kw_only=True)
class Recipe:
    learn: Callable[[Any], Iterator[Round]]  # from `Examples`; ends early when there is no more to learn
    rounds: int  # unless --epochs says otherwise
    search: Search
    sides: tuple[int, int]  # the least and most pixels for an object in the window, as the side of a square
    grey: bool = False
    detail: int = 1  # how many times finer than the window the model looks
