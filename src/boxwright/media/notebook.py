"""How a notebook shows `Detections`: the drawn picture above a table."""

import base64
import io
from contextlib import suppress
from html import escape

import numpy as np

from boxwright.core.detections import Detections
from boxwright.core.errors import InputError
from boxwright.core.messages import counted
from boxwright.media.draw import draw
from boxwright.media.pictures import Picture, read_picture
from boxwright.media.scaling import fitted_size, scale_picture

_LONGER_SIDE = 800
_MOST_ROWS = 20
_HEADER = "".join(f"<th>{title}</th>" for title in ("label", "score", "x1", "y1", "x2", "y2"))


def notebook_view(found: Detections) -> str:
    record = found[:_MOST_ROWS].to_dict()
    caption = counted(len(found), "object") + (f" in {record['image']}" if found.image else "")
    if found.frame is not None:
        caption += f", frame {found.frame}"
    if len(found) > _MOST_ROWS:
        caption += f"; the first {_MOST_ROWS} are listed"
    rows = "".join(
        f"<tr><td>{escape(row['label'])}</td><td>{row['score']:.2f}</td>"
        + "".join(f"<td>{side:.0f}</td>" for side in row["box"])
        + "</tr>"
        for row in record["detections"]
    )
    table = f"<table><tr>{_HEADER}</tr>{rows}</table>" if rows else ""
    # The classes stop Jupyter from typesetting a name such as $5$ as mathematics.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore">{_picture(found)}<p>{escape(caption)}</p>{table}</div>'
    )


def _picture(found: Detections) -> str:
    if not (found.width and found.height):
        return ""
    side = min(_LONGER_SIDE, max(found.width, found.height))
    width, height = fitted_size(found.width, found.height, side)
    pixels = np.full((height, width, 3), 235, np.uint8)  # results hold no pixels, so only a file can be shown
    if found.image and found.frame is None:
        with suppress(InputError):  # moved since; the boxes are still worth seeing
            pixels = scale_picture(read_picture(found.image, at_least=side), side)
    jpeg = io.BytesIO()
    draw(Picture(pixels, found.width, found.height), found).save(jpeg, "JPEG", quality=85)
    return f'<img alt="the boxes" src="data:image/jpeg;base64,{base64.b64encode(jpeg.getvalue()).decode()}">'
