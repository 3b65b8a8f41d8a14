"""What template matching needs beside the FFT: sums over each window, and the measures' formulas."""

import math
from typing import NamedTuple

import numpy as np

from boxwright.classical.lanes import kernel
from boxwright.core.compiling import njit

METHODS = ("zncc", "ncc", "cosine", "ssd", "mse")
ZNCC, NCC, COSINE, SSD, MSE = range(5)


class Measure(NamedTuple):
    """A spread is a sum of squared differences from the mean."""

    method: int
    values: float  # how many the template has
    template_mean: float
    template_spread: float
    flat: float  # a window with no more spread than this is flat
    means: int  # how many a window has: one, or one for each channel


@kernel
def centre_tile(image: np.ndarray, top: int, left: int, offset: float, tile: np.ndarray) -> None:
    """Fill `tile` with a part of the (channels, height, width) image less `offset`; zero beyond the image."""
    for channel in range(len(tile)):
        for y in range(tile.shape[1]):
            target = tile[channel, y]
            if top + y >= image.shape[1]:
                target[:] = 0
                continue
            source = image[channel, top + y, left : left + len(target)]
            for x in range(len(source)):
                target[x] = source[x] - offset
            target[len(source) :] = 0


@kernel
def score_tile(
    image: np.ndarray,
    corner: tuple[int, int],
    offset: float,
    centred: np.ndarray,
    products: np.ndarray,
    measure: Measure,
    faint: float,
    scores: np.ndarray,
) -> bool:
    """Score the windows of the tile at `corner`, whose correlation with the `centred` template is `products`.

    A row of windows needs only the difference of an integral image's rows `y` and `y + height`, so only
    that is kept, and it stays in the fastest cache.

    A single-precision FFT errs by a share of the whole tile's strength, which swamps a window whose spread
    is under `faint`. Those are multiplied out. Returns False if they are too many for that to pay.
    """
    (top, left), (channels, height, width) = corner, centred.shape
    rows = min(products.shape[0] - height + 1, scores.shape[0] - top)
    columns = min(products.shape[1] - width + 1, scores.shape[1] - left)
    length, allowance = columns + width - 1, 16 * products.size // (height * width)
    bands, band_squares, share = (
        np.zeros((measure.means, length)),
        np.zeros(length),
        measure.means / centred.size,
    )
    integral, integral_squares = np.zeros(length + 1), np.zeros(length + 1)
    ends, ends_squares = integral[width:], integral_squares[width:]
    sums, spreads = np.empty(columns), np.empty(columns)
    for y in range(-height + 1, rows):
        for channel in range(channels):
            band, entering = bands[channel % measure.means], image[channel, top + y + height - 1, left:]
            leaving, leaves = image[channel, top + max(y - 1, 0), left:], 1.0 if y > 0 else 0.0
            for x in range(length):
                new, old = entering[x] - offset, leaves * (leaving[x] - offset)
                band[x] += new - old
                band_squares[x] += new * new - old * old
        if y < 0:
            continue
        for mean in range(measure.means):
            total, total_squares, band = 0.0, 0.0, bands[mean]
            for x in range(length):
                total += band[x]
                total_squares += band_squares[x]
                integral[x + 1], integral_squares[x + 1] = total, total_squares
            for x in range(columns):
                sums[x] = ends[x] - integral[x]
                unexplained = spreads[x] if mean else ends_squares[x] - integral_squares[x]
                spreads[x] = unexplained - sums[x] ** 2 * share
        doubtful = 0
        for x in range(columns):
            doubtful += (spreads[x] > measure.flat) & (spreads[x] < faint)
        if doubtful:
            if (allowance := allowance - doubtful) < 0:
                return False
            for x in range(columns):
                if measure.flat < spreads[x] < faint:
                    products[y, x] = _product(image, top + y, left + x, centred)
        score_row(measure, products[y], sums, spreads, offset, scores[top + y, left : left + columns])
    return True


@njit(fastmath=True)
def _product(image: np.ndarray, top: int, left: int, centred: np.ndarray) -> float:
    total = 0.0
    for channel in range(len(centred)):
        for y in range(centred.shape[1]):
            for x in range(centred.shape[2]):
                total += image[channel, top + y, np.uint64(left + x)] * centred[channel, y, x]
    return total


@kernel
def score_row(
    measure: Measure,
    products: np.ndarray,
    sums: np.ndarray,
    spreads: np.ndarray,
    offset: float,
    row: np.ndarray,
) -> None:
    """Fill `row`. `products` are with the template less its mean, and `sums` of the image less `offset`."""
    method, count, template_mean, template_spread, flat, _ = measure
    if method == ZNCC:  # the usual case has a loop of its own, which the compiler vectorises
        for x in range(len(row)):
            score = products[x] / math.sqrt(spreads[x] * template_spread)
            row[x] = min(max(score, -1.0), 1.0) if spreads[x] > flat else 0.0
        return
    template_energy = template_spread + count * template_mean**2
    for x in range(len(row)):
        spread, mean = spreads[x], sums[x] / count + offset
        product, energy = products[x] + count * mean * template_mean, spread + count * mean**2
        if method == NCC:
            row[x] = product / math.sqrt(spread * template_spread) if spread > flat else 0.0
        elif method == COSINE:
            row[x] = (
                min(max(product / math.sqrt(energy * template_energy), -1.0), 1.0) if energy > flat else 0.0
            )
        else:
            distance = spread + template_spread - 2 * products[x] + count * (mean - template_mean) ** 2
            row[x] = max(distance, 0.0) / (count if method == MSE else 1.0)
