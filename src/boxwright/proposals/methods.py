"""The proposers that need no training, by name."""

from boxwright.core.errors import InputError, require_choice
from boxwright.proposals.proposer import SIZE, Proposer

METHODS = ("selective-search", "edge-boxes")


def make_proposer(method: str, mode: str | None = None, size: int = SIZE) -> Proposer:
    require_choice("method", method, METHODS)
    if method == "selective-search":
        from boxwright.proposals.selective_search import SelectiveSearch

        return SelectiveSearch("fast" if mode is None else mode.lower(), size=size)
    if mode is not None:
        raise InputError("--mode is for selective-search; edge-boxes has none")
    from boxwright.proposals.edge_boxes import EdgeBoxes

    return EdgeBoxes(size=size)
