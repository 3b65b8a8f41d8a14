"""What `train` does besides, if `torchrun` started it."""

from typing import Any

from boxwright.core.errors import require_extra
from boxwright.runtime.team import Team, launched_as


def join_team(device: str | None) -> Team:
    if launched_as()[1] == 1:
        return Team()
    require_extra("train", "training under torchrun")
    from boxwright.training.torchrun import TorchrunTeam

    return TorchrunTeam(device)


def leaders_result(team: Team, result: dict[str, Any] | None = None) -> dict[str, Any]:
    """Wait until the run folder is written, since `torchrun` ends all processes once one stops early."""
    shared = team.decide(lambda: result or {})
    if not shared["complete"]:
        raise KeyboardInterrupt
    return shared
