"""Drawing detections on a picture."""

from PIL import Image, ImageDraw

from boxwright.core.detections import Detections
from boxwright.media.pictures import Picture, Source, read_picture


def draw(source: Source | Picture, found: Detections) -> Image.Image:
    """A copy of the picture with `found` drawn on it."""
    picture = source if isinstance(source, Picture) else read_picture(source)
    image = Image.fromarray(picture.pixels)
    pen = ImageDraw.Draw(image)
    for box, name in zip(
        (found.boxes * image.width / picture.width).tolist(), found.class_names, strict=True
    ):
        pen.rectangle(box, outline="red", width=2)
        pen.text(box[:2], name, fill="red")
    return image
