"""Numbers, names and advice as reports show them."""

from dataclasses import dataclass

LONGEST_NAME = 80


@dataclass(frozen=True)
class Step:
    """A piece of advice."""

    title: str
    reason: str
    show: str | None = None  # the gallery filter that illustrates it


def fraction(value: float | None, digits: int = 3) -> str:
    return "n/a" if value is None else f"{value:.{digits}f}"


def percent(value: float | None) -> str:
    """Rounded, but never to 0% or 100% from something that is not."""
    if value is None:
        return "n/a"
    return f"{min(max(value, 0.01), 0.99) if 0 < value < 1 else value:.0%}"


def shorten(text: str, longest: int = LONGEST_NAME) -> str:
    """Names come from users' files, and must not decide the size of the page."""
    return text if len(text) <= longest else f"{text[: longest // 2]}…{text[-longest // 2 + 1 :]}"
