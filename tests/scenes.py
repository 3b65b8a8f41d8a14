"""Pictures and videos of coloured rectangles, and a detector that finds them exactly."""

from fractions import Fraction

import av
import cv2
import numpy as np

from boxwright import Detections, Detector
from boxwright.core.card import Card


class BlobDetector(Detector):
    """Finds connected areas of each primary colour. Like a network, it misses what is relatively tiny."""

    def __init__(self, names=("red", "green", "blue"), size=256, smallest=0.0):
        self.card, self.smallest = Card(model="blobs", names=list(names), size=size), smallest

    def candidates(self, picture, threshold):
        scale = picture.width / picture.pixels.shape[1]
        rows = []
        for channel in range(3):
            mask = (picture.pixels[..., channel] > 127).view(np.uint8)
            for x, y, width, height, _ in cv2.connectedComponentsWithStats(mask)[2][1:] * scale:
                if max(width, height) >= self.smallest * max(picture.width, picture.height):
                    rows.append((x, y, x + width, y + height, 0.9 - channel / 10, channel))
        table = np.reshape(rows, (-1, 6))
        return Detections(
            table[:, :4], table[:, 4], table[:, 5], self.names, picture.width, picture.height, picture.path
        )


def paint(width, height, *boxes):
    """A black picture with (x1, y1, x2, y2) in red, or in the channel that a fifth number names."""
    pixels = np.zeros((height, width, 3), np.uint8)
    for x1, y1, x2, y2, *channel in boxes:
        pixels[y1:y2, x1:x2, channel[0] if channel else 0] = 255
    return pixels


def film(path, frames, rate=10, times=None, turn=None, codec="libx264", **options):
    """Write `frames` as a video, at `rate` or at `times` in seconds; `turn` is (degrees, mirrored)."""
    with av.open(str(path), "w", options=options) as video:
        stream = video.add_stream(
            codec, rate=rate, options={"preset": "ultrafast"} if codec == "libx264" else {}
        )
        encoder = stream.codec_context
        encoder.height, encoder.width = frames[0].shape[:2]
        encoder.pix_fmt = "yuv444p" if encoder.width % 2 else "yuv420p"
        if times:
            encoder.time_base = Fraction(1, 1000)
        if turn:
            stream.set_display_rotation(*turn)
        for number, pixels in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(pixels, format="rgb24")
            if times:
                frame.pts, frame.time_base = round(times[number] * 1000), Fraction(1, 1000)
            video.mux(stream.encode(frame))
        video.mux(stream.encode(None))
    return path


def moving_square(count):
    return [paint(96, 64, (2 * (step % 32), 16, 2 * (step % 32) + 24, 48)) for step in range(count)]
