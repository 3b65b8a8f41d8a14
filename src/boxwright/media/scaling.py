"""Scaling pictures to a network's input size, the same way in training and prediction."""

import cv2
import numpy as np

from boxwright.media.pictures import Picture, Pixels


def fitted_size(width: int, height: int, longer_side: int) -> tuple[int, int]:
    scale = longer_side / max(width, height)
    return max(1, round(width * scale)), max(1, round(height * scale))


def scale_picture(picture: Picture, longer_side: int) -> Pixels:
    """The picture's pixels with the longer side at `longer_side` and the aspect ratio kept."""
    width, height = fitted_size(picture.width, picture.height, longer_side)
    pixels: np.ndarray = picture.pixels
    # Bilinear sampling skips pixels beyond a factor of two; halving first averages them all, and fast.
    while pixels.shape[1] >= 2 * width and pixels.shape[0] >= 2 * height:
        pixels = cv2.resize(pixels, (pixels.shape[1] // 2, pixels.shape[0] // 2))
    if pixels.shape[:2] != (height, width):
        pixels = cv2.resize(pixels, (width, height))
    return pixels
