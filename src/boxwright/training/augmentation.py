"""How much training pictures are varied, and the `--augment` text that sets it."""

import re
from collections.abc import Sequence
from typing import Annotated

import msgspec

from boxwright.core.card import Fraction
from boxwright.core.errors import InputError, require_choice


class Augmentation(msgspec.Struct, frozen=True):
    """Zero turns each off."""

    flip: Fraction = 0.5  # chance of a left-right mirror
    vflip: Fraction = 0.0  # chance of an upside-down mirror
    mosaic: Fraction = 0.5  # chance that a sample joins parts of four pictures
    scale: Annotated[float, msgspec.Meta(ge=0, le=4)] = 0.4  # zoom, by up to 1 + scale either way
    shift: Fraction = 0.1  # movement, as a share of the picture
    colour: Fraction = 0.3  # change of brightness, contrast and saturation


_SIDES = """
    left right lhs rhs lh rh lft rgt clockwise anticlockwise counterclockwise cw ccw east west eastbound
    westbound northeast northwest southeast southwest port starboard links rechts linke rechte gauche droite
    droit izquierda izquierdo derecha derecho sinistra sinistro destra destro esquerda esquerdo
    direita direito
"""
_SIGNS = """
    zero one two three four five six seven eight nine digit digits letter letters character char
    slash backslash
"""
_MIRROR_WORDS = frozenset((_SIDES + _SIGNS).split())
_MIRROR_PARTS = re.compile(
    "[左右←→↖↗↘↙↰↱]|лев(ый|ая|о)|прав(ый|ая|о)|^(turn|keep|go)?(left|right)|(left|right)$"
)
_NOT_SIDES = re.compile("(b|up|copy|f|w)right|cleft|leftover")


def mirror_sensitive(names: Sequence[str]) -> list[str]:
    """The classes whose name suggests that a mirror changes their meaning: sides, digits and letters."""
    return [name for name in names if _is_mirror_sensitive(name)]


def _is_mirror_sensitive(name: str) -> bool:
    words = re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())
    if len(words) == 2 and words[0] == "class" and words[1].isdecimal():
        return False  # a placeholder such as class_0 says nothing about the objects
    return len(name.strip()) == 1 or any(
        word in _MIRROR_WORDS
        or word.isdecimal()
        or (len(word) == 1 and word.isascii() and word == words[-1])
        or word in ("l", "r")
        or (_MIRROR_PARTS.search(word) and not _NOT_SIDES.search(word))
        for word in words
    )


def parse_augmentation(text: str | None, names: Sequence[str]) -> Augmentation:
    """Read settings such as 'flip=0,vflip=0.5', 'none' or 'none,flip'. A bare name turns that one on."""
    usual = msgspec.structs.asdict(Augmentation())
    chosen: dict[str, object] = usual | ({"flip": 0.0} if mirror_sensitive(names) else {})
    for item in re.findall(r"[^,;\s]+", re.sub(r"\s*=\s*", "=", (text or "").lower())):
        name, _, value = item.replace("color", "colour").partition("=")
        if item in ("none", "off"):
            chosen = dict.fromkeys(usual, 0.0)
        elif item != "default":
            require_choice("augmentation", name, usual)
            chosen[name] = value or usual[name] or 0.5
    try:
        return msgspec.convert(
            {name: float(value) for name, value in chosen.items()},  # type: ignore[arg-type]
            Augmentation,
        )
    except ValueError as error:
        raise InputError(f"--augment {text}: {error}") from error
