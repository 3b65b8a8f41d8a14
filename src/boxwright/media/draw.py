"""Drawing detections on a picture, with lines and text that grow with it."""

import colorsys
import math
import unicodedata
from functools import lru_cache

import numpy as np
from PIL import Image, ImageDraw

from boxwright.core.detections import Detections
from boxwright.core.messages import say
from boxwright.media.lettering import can_letter, lettering
from boxwright.media.pictures import Picture, Source, read_picture

Rectangle = tuple[int, int, int, int]

_SMALLEST_TEXT = 11
_LONGEST_NAME = 40


def draw(source: Source | Picture, found: Detections, *, tags: bool = True) -> Image.Image:
    """A copy of the picture with the boxes, class names and scores of `found` on it.

    The best boxes get their tags first, and a tag that would hide another is left out. Without `tags`,
    only the boxes are drawn.
    """
    picture = source if isinstance(source, Picture) else read_picture(source)
    image = Image.fromarray(picture.pixels)
    found = found[np.isfinite(found.boxes).all(axis=1)]
    if not len(found):
        return image
    found = found[np.argsort(-found.scores, kind="stable")]
    scaled = found.boxes.reshape(-1, 2, 2) * np.divide(image.size, (picture.width, picture.height))
    corners = np.sort(scaled, axis=1).round().clip(0, np.subtract(image.size, 1)).astype(int)
    boxes, labels = corners.reshape(-1, 4).tolist(), found.labels.tolist()
    size = _text_size(image, float(np.median(np.sqrt((corners[:, 1] - corners[:, 0]).prod(axis=1)))))

    pen = ImageDraw.Draw(image)
    line = max(1, round(size / 7))
    for (x1, y1, x2, y2), label in zip(boxes[::-1], labels[::-1], strict=True):
        # The line grows outwards, so that it never covers a tiny object.
        pen.rectangle((x1 - line + 1, y1 - line + 1, x2 + line - 1, y2 + line - 1), None, colour(label), line)
    if not tags:
        return image

    taken = np.zeros((len(found), 4), int)
    pad = size // 4
    for index, (name, score) in enumerate(zip(found.class_names, found.scores.tolist(), strict=True)):
        words = lettering(_shown_name(name, labels[index]), size), lettering(f" {score:.2f}", size)
        extent = words[0].width + words[1].width + 2 * pad, words[0].height
        place = _free_place(boxes[index], extent, line, image.size, taken[:index])
        if place is not None:
            taken[index] = place
            image.paste(colour(labels[index]), place)
            image.paste("black", (place[0] + pad, place[1]), words[0])
            image.paste("black", (place[0] + pad + words[0].width, place[1]), words[1])
    return image


@lru_cache(maxsize=4096)
def colour(label: int) -> tuple[int, int, int]:
    """A class's colour: far in hue from the classes before it, and light enough for black text."""
    hue = (0.36 + label * 0.618034) % 1
    red, green, blue = colorsys.hsv_to_rgb(
        hue, 0.5 if 0.55 < hue < 0.8 else 0.7, 1.0 - 0.1 * (label // 5 % 2)
    )
    return round(red * 255), round(green * 255), round(blue * 255)


def _text_size(image: Image.Image, typical_box: float) -> int:
    """Readable with the whole picture on a screen, unless the objects are so small that one must zoom in."""
    for_picture = math.sqrt(image.width * image.height) / 42
    return max(_SMALLEST_TEXT, round(min(for_picture, max(typical_box * 0.6, for_picture / 8))))


@lru_cache(maxsize=4096)
def _shown_name(name: str, label: int) -> str:
    letters = (" " if unicodedata.category(letter) in ("Cc", "Cs") else letter for letter in name)
    text = unicodedata.normalize("NFC", "".join(letters))
    text = text if len(text) <= _LONGEST_NAME else text[: _LONGEST_NAME - 3] + "..."
    if can_letter(text):
        return text
    say(f"no font here can draw the class name {text!r}, so it shows as 'class {label}': install a Noto font")
    return f"class {label}"


def _free_place(
    box: list[int], extent: tuple[int, int], line: int, canvas: tuple[int, int], taken: np.ndarray
) -> Rectangle | None:
    """Where a tag fits on the picture and clear of the others: above the box, below it, or inside."""
    width, height = extent
    left = max(0, min(box[0] - line + 1, canvas[0] - width))
    tops = [box[1] - height, box[3]]
    if box[3] - box[1] > 2 * height:
        tops.insert(1, box[1])
    in_column = taken[(taken[:, 0] < left + width) & (taken[:, 2] > left)].tolist()
    for top in [top for top in tops if 0 <= top <= canvas[1] - height] or [0]:
        if not any(other[1] < top + height and other[3] > top for other in in_column):
            return left, top, left + width, top + height
    return None
