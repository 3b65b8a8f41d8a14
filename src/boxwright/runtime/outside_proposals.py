"""Proposals for the networks that take them as an input: R-CNN, SPPnet and Fast R-CNN."""

import hashlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from boxwright.core.errors import InputError
from boxwright.core.files import write_atomically
from boxwright.media.pictures import Picture, Pixels
from boxwright.proposals.methods import make_proposer
from boxwright.proposals.proposer import LARGEST_SIZE
from boxwright.runtime.hub_cache import cache_folder

PROPOSER, PROPOSAL_COUNT = "proposer", "proposals"  # card settings
MOST_PROPOSALS = 5000
_CACHE_VERSION = 1  # goes up when a proposer's results change


class OutsideProposals:
    """Maps a picture to a fixed number of boxes, best first; empty ones fill up the rest.

    If `cached`, a picture's boxes are kept on disk, for later epochs and for any other run that sees it.
    """

    def __init__(self, settings: Mapping[str, Any], cached: bool = False) -> None:
        self.count, self.cached = settings.get(PROPOSAL_COUNT, 0), cached
        if not (isinstance(self.count, int) and 1 <= self.count <= MOST_PROPOSALS):
            raise InputError(f"a model takes 1 to {MOST_PROPOSALS:,} proposals, not {self.count!r}")
        self.proposer = make_proposer(str(settings[PROPOSER]), size=LARGEST_SIZE)

    def __call__(self, pixels: Pixels) -> np.ndarray:
        if not self.cached:
            return self._propose(pixels)
        identity = repr((_CACHE_VERSION, self.proposer.card.model, self.count, pixels.shape)).encode()
        file = cache_folder() / "proposals" / hashlib.sha256(identity + pixels.tobytes()).hexdigest()[:32]
        with suppress(OSError, ValueError):
            return np.fromfile(file, "<f4").reshape(self.count, 4)
        boxes = self._propose(pixels)
        with suppress(InputError):  # a cache that cannot be written only costs time
            write_atomically(file, boxes.astype("<f4").tobytes())
        return boxes

    def _propose(self, pixels: Pixels) -> np.ndarray:
        found = self.proposer.propose(Picture(pixels, pixels.shape[1], pixels.shape[0], None), self.count)
        return np.pad(found.boxes, ((0, self.count - len(found)), (0, 0)))


def with_proposals(run: Callable[..., Any], settings: Mapping[str, Any], cached: bool = False) -> Any:
    """An engine from `run`, which takes pictures and, if `settings` name a proposer, their proposals."""
    if PROPOSER not in settings:
        return run
    propose = OutsideProposals(settings, cached)
    return lambda pictures: run(pictures, np.stack([propose(pixels) for pixels in pictures]))
