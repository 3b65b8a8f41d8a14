"""Graph-based over-segmentation (Felzenszwalb and Huttenlocher, 2004).

Each pixel is joined to its right and lower neighbours by a link that weighs their colour difference. Links
are visited lightest first, and one merges its two regions unless it is clearly heavier than the links inside
them.
"""

from collections.abc import Iterable

import cv2
import numpy as np
from numpy.typing import NDArray

from boxwright.core.compiling import njit
from boxwright.core.threads import in_parallel

Labels = NDArray[np.int32]  # (height, width) region numbers, from 0 in reading order

WEIGHT_STEPS = 64  # weights are rounded to 1/64 of a grey level, so that counting can sort them
_HEAVIEST = 2**16 - 1


def segment(
    channels: NDArray[np.uint8], scales: Iterable[float], min_size: int = 100, sigma: float = 0.8
) -> list[Labels]:
    """A segmentation of (height, width, C) `channels` per scale. Larger scales give larger regions."""
    height, width = channels.shape[:2]
    smooth: np.ndarray = channels.astype(np.float32)
    if sigma > 0:
        smooth = cv2.GaussianBlur(smooth, (0, 0), sigma)
    links, weights = _sorted_links(smooth.reshape(height * width, -1), width)

    def at_scale(scale: float) -> Labels:
        labels = _merge(links, weights, height * width, width, float(scale * WEIGHT_STEPS), min_size)
        return labels.reshape(height, width)

    return in_parallel(at_scale, scales)


def touching_pairs(labels: Labels) -> NDArray[np.int64]:
    """(P, 2): each two regions that share a border, once."""
    count, codes = int(labels.max()) + 1, []
    for first, second in ((labels[:, :-1], labels[:, 1:]), (labels[:-1], labels[1:])):
        border = first != second
        first, second = first[border], second[border]
        codes.append(np.minimum(first, second).astype(np.int64) * count + np.maximum(first, second))
    return np.stack(np.divmod(np.unique(np.concatenate(codes)), count), axis=1)


def region_boxes(labels: Labels) -> NDArray[np.int32]:
    boxes = np.zeros((int(labels.max()) + 1, 4), np.int32)
    _enclose(labels, boxes)
    return boxes


@njit(cache=True, nogil=True)
def _enclose(labels: np.ndarray, boxes: np.ndarray) -> None:
    for y in range(labels.shape[0]):
        for x in range(labels.shape[1]):
            region = np.uint32(labels[y, x])
            if boxes[region, 2] == 0:  # its first pixel
                boxes[region, 0], boxes[region, 1] = x, y
            boxes[region, 0] = min(boxes[region, 0], x)
            boxes[region, 2], boxes[region, 3] = max(boxes[region, 2], x + 1), y + 1


@njit(cache=True, nogil=True, inline="always")
def find_root(parents: np.ndarray, node: int) -> int:
    """The representative of `node`'s set in a union-find forest, shortening the path on the way."""
    root = parents[parents[np.uint32(node)]]  # most paths are this short, so the loop is rarely entered
    while parents[root] != root:
        parents[root] = parents[parents[root]]
        root = parents[root]
    parents[np.uint32(node)] = root
    return root


@njit(cache=True, nogil=True)
def _sorted_links(colours: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Links and their weights, lightest first. Link 2p leads right from pixel p, and link 2p + 1 down."""
    count = len(colours)
    weights: np.ndarray = np.empty(2 * count, np.uint16)
    starts = np.zeros(_HEAVIEST + 2, np.int32)
    for row in range(0, count, width):
        for pixel in range(row, row + width):
            for down in range(2):
                other = pixel + (width if down else 1)
                weight = _HEAVIEST  # marks a link that leaves the picture
                if other < (count if down else row + width):
                    squares = 0.0
                    for channel in range(colours.shape[1]):
                        squares += (colours[pixel, channel] - colours[other, channel]) ** 2
                    weight = int(np.sqrt(squares) * WEIGHT_STEPS + 0.5)
                weights[2 * pixel + down] = weight
                starts[weight + 1] += 1
    for weight in range(_HEAVIEST + 1):
        starts[weight + 1] += starts[weight]

    inside = starts[_HEAVIEST]
    links, ordered = np.empty(2 * count, np.int32), np.empty(2 * count, np.uint16)
    for link, weight in enumerate(weights):
        links[starts[weight]], ordered[starts[weight]] = link, weight
        starts[weight] += 1
    return links[:inside], ordered[:inside]


@njit(cache=True, nogil=True, inline="always")
def _roots(parents: np.ndarray, link: int, width: int) -> tuple[int, int]:
    pixel = link >> 1
    return find_root(parents, pixel), find_root(parents, pixel + 1 + (link & 1) * (width - 1))


@njit(cache=True, nogil=True, error_model="numpy")
def _merge(
    links: np.ndarray, weights: np.ndarray, count: int, width: int, scale: float, min_size: int
) -> np.ndarray:
    parents, sizes = np.empty(count, np.uint32), np.empty(count, np.int32)
    limits = np.empty(count, np.float32)  # a region's heaviest inner link, plus scale / size
    for pixel in range(count):
        parents[pixel], sizes[pixel], limits[pixel] = pixel, 1, scale

    def join(first: int, second: int) -> np.uint32:
        smaller = first if sizes[first] < sizes[second] else second
        larger = np.uint32(first + second - smaller)
        parents[smaller] = larger
        sizes[larger] += sizes[smaller]
        return larger

    refused, refusals = np.empty(len(links), np.int32), 0
    for index, link in enumerate(links):
        first, second = _roots(parents, link, width)
        if first != second:
            if weights[index] <= min(limits[first], limits[second]):
                region = join(first, second)
                limits[region] = weights[index] + scale / sizes[region]
            else:
                refused[refusals] = link
                refusals += min(sizes[first], sizes[second]) < min_size
    for link in refused[:refusals]:  # a region that stayed small is absorbed through its lightest link
        first, second = _roots(parents, link, width)
        if first != second and min(sizes[first], sizes[second]) < min_size:
            join(first, second)

    labels, regions = np.empty(count, np.int32), 0
    for pixel in range(count):
        root = find_root(parents, pixel)
        if sizes[root] > 0:  # a root's size is no longer needed, so it holds minus its number
            sizes[root] = -regions
            regions += 1
        labels[pixel] = -sizes[root]
    return labels
