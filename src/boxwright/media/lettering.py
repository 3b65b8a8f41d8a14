"""Text as a mask of ink, in any script that a font on this machine covers."""

import logging
import re
import threading
import unicodedata
from contextlib import suppress
from functools import cache, lru_cache
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

_BASELINE, _LINE_HEIGHT = 1.0, 1.3  # in font sizes
_FIRST_CHOICE = "DejaVu Sans"  # comes with Matplotlib
# Fonts of placeholder boxes claim every character, and TeX's put symbols in the places of letters.
_NOT_FOR_TEXT = re.compile(r"\.?Last ?Resort|Adobe Blank|cm[a-z]+10|STIX")
_lock = threading.Lock()  # font objects are shared, and not safe across threads


def can_letter(text: str) -> bool:
    """Whether every character of `text` has a font."""
    with _lock:
        return text.isascii() or _fonts_for(text) is not None


@lru_cache(maxsize=4096)
def lettering(text: str, size: int) -> Image.Image:
    """One line of text, `size` pixels to the em, as an 'L' image that must not be changed."""
    with _lock:
        return _ascii_lettering(text, size) if text.isascii() else _shaped_lettering(text, size)


@lru_cache(maxsize=16)
def _ascii_font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)


def _ascii_lettering(text: str, size: int) -> Image.Image:
    """Pillow's own font costs no start-up time, but has little beyond ASCII."""
    font = _ascii_font(size)
    mask = Image.new("L", (int(font.getlength(text)) + 1, round(size * _LINE_HEIGHT)))
    ImageDraw.Draw(mask).text((0, round(size * _BASELINE)), text, fill=255, font=font, anchor="ls")
    return mask


def _shaped_lettering(text: str, size: int) -> Image.Image:
    """Matplotlib joins and orders letters as their script demands, and mixes fonts within a line."""
    from matplotlib.backends.backend_agg import RendererAgg

    font = _properties(_fonts_for(text) or [_FIRST_CHOICE], size)
    width = RendererAgg(1, 1, dpi=72).get_text_width_height_descent(text, font, ismath=False)[0]
    renderer = RendererAgg(int(width) + 2, round(size * _LINE_HEIGHT), dpi=72)
    renderer.draw_text(renderer.new_gc(), 0, round(size * _BASELINE), text, font, angle=0)
    return Image.fromarray(np.array(renderer.buffer_rgba())[..., 3])


def _properties(families: list[str], size: int = 12) -> Any:
    from matplotlib.font_manager import FontProperties

    return FontProperties(family=families, style="normal", weight="normal", size=size)


@lru_cache(maxsize=4096)
def _fonts_for(text: str) -> list[str] | None:
    """Font families that together cover `text`, or None if there are none."""
    from matplotlib import font_manager

    needed = {ord(letter) for letter in text if unicodedata.category(letter) != "Cf"}
    families = []
    for family in _families():
        try:
            font = font_manager.get_font(font_manager.findfont(_properties([family])))
        except (OSError, RuntimeError):
            continue  # broken, or of coloured bitmaps, which make no mask
        covered = {code for code in needed if font.get_char_index(code)}
        if covered:
            families.append(family)
            needed -= covered
        if not needed:
            return families
    return None


@cache
def _families() -> list[str]:
    """The upright font families on this machine, the plainest first."""
    from matplotlib import font_manager

    # The nearest weight will do, and is not worth a warning for every font that is tried.
    logging.getLogger(font_manager.__name__).addFilter(lambda record: "font weight" not in str(record.msg))
    # Matplotlib lists the fonts once and keeps the list, so it misses any that were installed since.
    fonts = font_manager.fontManager
    for path in set(font_manager.findSystemFonts()) - {font.fname for font in fonts.ttflist}:
        with suppress(OSError, RuntimeError):
            fonts.addfont(path)
    names = {font.name for font in fonts.ttflist if font.style == "normal" and 300 <= int(font.weight) <= 500}
    names = {name for name in names if not _NOT_FOR_TEXT.match(name)}
    return sorted(names, key=lambda name: (name != _FIRST_CHOICE, "Sans" not in name, len(name), name))
