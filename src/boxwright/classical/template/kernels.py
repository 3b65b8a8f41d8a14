"""What template matching needs beside the FFT: sums over each window, and the measures' formulas."""

import math

import numpy as np

from boxwright.classical.lanes import kernel

METHODS = ("zncc", "ncc", "cosine", "ssd", "mse")
ZNCC, NCC, COSINE, SSD, MSE = range(5)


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
def window_sums(tile: np.ndarray, height: int, width: int, sums: np.ndarray, squares: np.ndarray) -> None:
    """The sum and the sum of squares of each window, over all channels.

    The difference of an integral image's rows `y` and `y + height` is all that one row of windows needs,
    so only that is kept, and it stays in the fastest cache.
    """
    rows, columns = sums.shape
    length = columns + width - 1
    band, band_squares = np.zeros(length), np.zeros(length)
    integral, integral_squares = np.zeros(length + 1), np.zeros(length + 1)
    for y in range(-height + 1, rows):
        for channel in range(len(tile)):
            entering, leaving = tile[channel, y + height - 1], tile[channel, max(y - 1, 0)]
            leaves = 1.0 if y > 0 else 0.0
            for x in range(length):
                new, old = np.float64(entering[x]), leaves * leaving[x]
                band[x] += new - old
                band_squares[x] += new * new - old * old
        if y < 0:
            continue
        total = total_squares = 0.0
        for x in range(length):
            total += band[x]
            total_squares += band_squares[x]
            integral[x + 1], integral_squares[x + 1] = total, total_squares
        ends, ends_squares = integral[width:], integral_squares[width:]
        for x in range(columns):
            sums[y, x] = ends[x] - integral[x]
            squares[y, x] = ends_squares[x] - integral_squares[x]


@kernel
def measure(
    method: int,
    products: np.ndarray,
    sums: np.ndarray,
    squares: np.ndarray,
    offset: float,
    flat: float,
    template: tuple[float, float, float],
    scores: np.ndarray,
    top: int,
    left: int,
) -> None:
    """Write a tile's scores.

    `products` is the correlation with the template less its mean; `sums` and `squares` are of the image less
    `offset`. `template` is its count, mean and spread, where a spread is the sum of squared differences from
    the mean. A window whose spread is at most `flat` is flat.
    """
    count, template_mean, template_spread = template
    template_energy, share = template_spread + count * template_mean**2, 1 / count
    for y in range(sums.shape[0]):
        row = scores[top + y, left : left + sums.shape[1]]
        if method == ZNCC:  # the usual case has a loop of its own, which the compiler vectorises
            for x in range(len(row)):
                spread = squares[y, x] - sums[y, x] ** 2 * share
                score = products[y, x] / math.sqrt(spread * template_spread)
                row[x] = min(max(score, -1.0), 1.0) if spread > flat else 0.0
            continue
        for x in range(len(row)):
            spread, mean = squares[y, x] - sums[y, x] ** 2 * share, sums[y, x] * share + offset
            product, energy = products[y, x] + count * mean * template_mean, spread + count * mean**2
            if method == NCC:
                row[x] = product / math.sqrt(spread * template_spread) if spread > flat else 0.0
            elif method == COSINE:
                row[x] = (
                    min(max(product / math.sqrt(energy * template_energy), -1.0), 1.0)
                    if energy > flat
                    else 0.0
                )
            else:
                distance = spread + template_spread - 2 * products[y, x] + count * (mean - template_mean) ** 2
                row[x] = max(distance, 0.0) * (share if method == MSE else 1.0)


@kernel
def count_faint(sums: np.ndarray, squares: np.ndarray, count: float, flat: float, faint: float) -> int:
    """How many windows have a spread between `flat` and `faint`."""
    sums, squares, share, found = sums.reshape(-1), squares.reshape(-1), 1 / count, 0
    for index in range(len(sums)):
        spread = squares[index] - sums[index] ** 2 * share
        found += (spread > flat) & (spread < faint)
    return found
