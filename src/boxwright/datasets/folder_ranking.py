"""Which folder a label means, where several have a picture of that name, as the clips of a video set do."""

import heapq
import math
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from boxwright.datasets.inventory import fold
from boxwright.datasets.split_names import shared_start, split_of_path

_SEPARATORS = re.compile(r"[\\/]")
_NOT_ORIGINALS = re.compile("mask|segment|depth|thumb|visual|result|output")
_BLANK = os.sep  # no folder has this name

Affinity = tuple[int, ...]
Ranked = list[tuple[Affinity, int, str]]  # best first; the number puts the earlier of equal folders first


class _Clues(NamedTuple):
    """What a label says about its picture's place."""

    named: tuple[str, ...]  # the folders in its reference, innermost first
    home: tuple[str, ...]  # those of its own path
    split: str | None


def folder_of(reference: str) -> str:
    """All but the file's name, with either system's separators."""
    return reference[: max(reference.rfind("/"), reference.rfind("\\")) + 1]


class FolderRanking:
    """Ranking every folder anew for each clip's labels would take the square of the clips' number.

    But a name that few folders have, such as the clip's, lifts only those few. So they alone are ranked for
    each clip, and merged into a ranking of all folders, which ignores such names and serves many clips.
    """

    def __init__(self, folders: Iterable[str], root: str) -> None:
        self._folders, self._root = list(folders), root
        self._of_all: dict[_Clues, Ranked] = {}
        self._of_place: dict[tuple[str, str], tuple[Ranked, Ranked]] = {}

    def affinity(self, source: str, reference: str, folder: str) -> Affinity:
        """How well a picture folder suits a reference made in `source`; greater is better."""
        return self._affinity(self._clues(source, reference), folder)

    def best_first(self, source: str, reference: str) -> Iterator[str]:
        """The folders by falling `affinity`. One may come again later."""
        place = source, folder_of(reference)
        if place not in self._of_place:
            self._of_place[place] = self._rankings(self._clues(*place))
        return (folder for _, _, folder in heapq.merge(*self._of_place[place], reverse=True))

    def _rankings(self, clues: _Clues) -> tuple[Ranked, Ranked]:
        few = 2 * math.isqrt(len(self._folders))
        rare = {name for name in clues.named + clues.home if len(self._holders[name]) <= few}
        named, home = (tuple(_BLANK if name in rare else name for name in names) for names in clues[:2])
        if (common := _Clues(named, home, clues.split)) not in self._of_all:
            self._of_all[common] = self._ranked(common, range(len(self._folders)))
        lifted = {number for name in rare for number in self._holders[name]}
        return self._ranked(clues, lifted), self._of_all[common]

    @cached_property
    def _holders(self) -> dict[str, set[int]]:
        """For each name, the numbers of the folders that have it in their paths."""
        holders = defaultdict(set)
        for number, folder in enumerate(self._folders):
            for name in fold(folder).split(os.sep):
                holders[name].add(number)
        return holders

    def _ranked(self, clues: _Clues, numbers: Iterable[int]) -> Ranked:
        folders = self._folders
        return sorted(((self._affinity(clues, folders[n]), -n, folders[n]) for n in numbers), reverse=True)

    def _clues(self, source: str, reference: str) -> _Clues:
        named = [part for part in _SEPARATORS.split(fold(reference))[:-1] if part not in ("", ".", "..")]
        home = fold(source).split(os.sep)
        return _Clues(tuple(reversed(named)), tuple(home), split_of_path(source, self._root))

    def _affinity(self, clues: _Clues, folder: str) -> Affinity:
        parts = fold(folder).split(os.sep)
        return (
            shared_start(parts[::-1], clues.named),
            clues.split is not None and clues.split == split_of_path(folder, self._root),
            shared_start(parts, clues.home),
            len(set(parts).intersection(clues.home)),
            not _NOT_ORIGINALS.search(parts[-1]),
            -len(parts),
        )
