"""Which classes a mirror would turn into another, judged by their names."""

import re
from collections.abc import Sequence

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
