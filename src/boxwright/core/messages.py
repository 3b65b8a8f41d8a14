"""Progress and messages, which go to stderr so that stdout holds results alone."""

from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.console import Console


@cache
def console() -> "Console":
    from rich.console import Console

    # Class and file names are the user's text, so nothing in a message is markup.
    return Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)


def say(message: str) -> None:
    console().print(*map(printable, message.split("\n")), sep="\n")


def counted(count: int, noun: str, plural: str | None = None) -> str:
    """'1 picture', '1,200 pictures'."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def abridged(names: Sequence[str], most: int = 8) -> str:
    return ", ".join(names[:most]) + (", ..." if len(names) > most else "")


def as_unicode(text: str) -> str:
    """A file's name need not be Unicode, as in an old archive, but what goes into JSON must."""
    return text.encode(errors="backslashreplace").decode()


def clock(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest:02d} s" if minutes else f"{rest} s"


def printable(text: str) -> str:
    """`text` with control characters spelled out, so that a name cannot steer the terminal."""
    return "".join(
        mark if mark.isprintable() or mark in "\u200c\u200d\u3000\xa0" else ascii(mark)[1:-1] for mark in text
    )
