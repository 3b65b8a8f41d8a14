"""The processes that share one training run. Outside `torchrun` there is one, and this costs nothing."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar, cast

from boxwright.core.errors import FailureError, InputError
from boxwright.core.messages import console

Value = TypeVar("Value")

PATIENCE = 10  # seconds


class Team:
    """A team of one. Every member has to make the same calls in the same order."""

    rank, size = 0, 1

    @property
    def leads(self) -> bool:
        """Whether this process is the one that validates, writes and speaks."""
        return self.rank == 0

    def gather(self, value: Value) -> list[Value]:
        """Every member's `value`, the leader's first."""
        return [value]

    def decide(self, choice: Callable[[], Value]) -> Value:
        """What `choice` gives in the leader, which alone calls it."""
        return cast(Value, self.gather(choice() if self.leads else None)[0])

    def agree(self, seconds: float, stop: bool) -> tuple[float, bool]:
        """The leader's clock, and whether any member was asked to stop."""
        return seconds, stop


def launched_as() -> tuple[int, int]:
    """This process's rank and the number of processes, as `torchrun` or `accelerate launch` set them."""
    if "LOCAL_RANK" not in os.environ:  # cluster software sets the other two for unrelated jobs as well
        return 0, 1
    return int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))


@contextmanager
def one_voice() -> Iterator[None]:
    """Silence all but the leader, so that nothing is said once for each process."""
    if launched_as()[0] == 0:
        yield
        return
    console().quiet = True
    try:
        yield
    except (InputError, FailureError):
        # If the leader has met the same error it says so, and the launcher then ends this process.
        time.sleep(PATIENCE)
        raise
    finally:
        console().quiet = False
