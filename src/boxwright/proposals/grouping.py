"""Selective search's hierarchy: the most similar neighbours merge, until one region is left."""

import heapq
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from boxwright.core.compiling import njit
from boxwright.proposals.segmentation import Labels, find_root, region_boxes, touching_pairs

COLOUR_BINS = 25
SLOPE_BINS = 20  # ten strengths for each of a direction's two senses
_DIRECTIONS = 4
_BINS = COLOUR_BINS + _DIRECTIONS * SLOPE_BINS  # for one channel


class Strategy(NamedTuple):
    """The weight of each kind of similarity."""

    colour: float = 0.0
    texture: float = 0.0
    size: float = 0.0
    fill: float = 0.0


class Regions(NamedTuple):
    boxes: NDArray[np.int32]  # (N, 4)
    sizes: NDArray[np.int32]  # (N,) in pixels
    colours: NDArray[np.float32]  # (N, bins) histograms that sum to 1
    textures: NDArray[np.float32]
    pairs: NDArray[np.int64]  # (P, 2) regions that touch


def histogram_bins(channels: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """(C, 5, height, width): each pixel's colour bin, and its bin of slope along four directions."""
    planes = []
    for channel in cv2.split(channels):
        across, down = cv2.Scharr(channel, cv2.CV_32F, 1, 0), cv2.Scharr(channel, cv2.CV_32F, 0, 1)
        bins = [(channel.astype(np.uint16) * COLOUR_BINS // 256).astype(np.uint8)]
        for direction, slope in enumerate((across, down, across + down, across - down)):
            half = SLOPE_BINS / 2 - 1e-3
            middle = COLOUR_BINS + (direction + 0.5) * SLOPE_BINS
            steepest = max(cv2.norm(slope, cv2.NORM_INF), 1.0)
            bins.append((slope * (half / steepest) + middle).astype(np.uint8))
        planes += bins
    return np.reshape(planes, (-1, 1 + _DIRECTIONS, *channels.shape[:2]))


def describe(labels: Labels, bins: NDArray[np.uint8]) -> Regions:
    boxes = region_boxes(labels)
    count = len(boxes)
    tallies = _tally(labels, bins, count)
    sizes = tallies[:, 0, :COLOUR_BINS].sum(axis=1, dtype=np.int32)
    shares = (tallies / (sizes[:, None, None] * len(bins))).astype(np.float32)
    colours = np.ascontiguousarray(shares[:, :, :COLOUR_BINS]).reshape(count, -1)
    textures = shares[:, :, COLOUR_BINS:].reshape(count, -1) / _DIRECTIONS
    return Regions(boxes, sizes, colours, textures, touching_pairs(labels))


def group(regions: Regions, strategy: Strategy) -> tuple[np.ndarray, np.ndarray]:
    """The boxes and sizes of N regions, then of their N - 1 mergers in the order they were made."""
    boxes, sizes, colours, textures = (np.concatenate([column, column[1:]]) for column in regions[:4])
    ends = np.concatenate([regions.pairs, regions.pairs[:, ::-1]])
    ends = ends[ends[:, 0].argsort(kind="stable")]
    starts = np.searchsorted(ends[:, 0], np.arange(len(regions.sizes) + 1))
    weights = np.array(strategy, np.float64)
    _group(boxes, sizes, colours, textures, starts, ends[:, 1].copy(), weights)
    return boxes, sizes


@njit(cache=True, nogil=True)
def _tally(labels: np.ndarray, bins: np.ndarray, count: int) -> np.ndarray:
    tallies = np.zeros((count, len(bins), _BINS), np.int32)
    for channel in range(len(bins)):
        for y in range(labels.shape[0]):
            for x in range(labels.shape[1]):
                region = np.uint32(labels[y, x])
                for kind in range(1 + _DIRECTIONS):
                    tallies[region, channel, bins[channel, kind, y, x]] += 1
    return tallies


@njit(cache=True, nogil=True, fastmath=True)
def _intersection(histograms: np.ndarray, first: int, second: int) -> np.float32:
    total = np.float32(0)
    for index in range(histograms.shape[1]):
        total += min(histograms[first, index], histograms[second, index])
    return total


@njit(cache=True, nogil=True, error_model="numpy")
def _group(
    boxes: np.ndarray,
    sizes: np.ndarray,
    colours: np.ndarray,
    textures: np.ndarray,
    starts: np.ndarray,
    touching: np.ndarray,
    weights: np.ndarray,
) -> None:
    """Fill in the mergers' rows. At first, region r's neighbours are touching[starts[r]:starts[r + 1]]."""
    count = len(starts) - 1
    area = 0
    for region in range(count):
        area += sizes[region]
    newest = np.empty(len(sizes), np.uint32)  # leads to the merger that now holds a region
    listed_by = np.zeros(len(sizes), np.int32)
    neighbours = [touching[starts[region] : starts[region + 1]] for region in range(count)]
    queue = [(0.0, 0, 0) for _ in range(0)]  # minus the similarity, and the two regions

    for region in range(len(sizes)):
        newest[region] = region
        if region >= count:
            _, first, second = heapq.heappop(queue)
            while newest[first] != first or newest[second] != second:  # one was merged since
                _, first, second = heapq.heappop(queue)
            newest[first] = newest[second] = region
            sizes[region] = sizes[first] + sizes[second]
            for side in range(2):
                boxes[region, side] = min(boxes[first, side], boxes[second, side])
                boxes[region, side + 2] = max(boxes[first, side + 2], boxes[second, side + 2])
            share = np.float32(sizes[first] / sizes[region])
            for histograms in (colours, textures):
                whole, one, other = histograms[region], histograms[first], histograms[second]
                for index in range(len(whole)):
                    whole[index] = other[index] + share * (one[index] - other[index])

            around, found = np.empty(len(neighbours[first]) + len(neighbours[second]), np.int64), 0
            for part in (first, second):
                for old in neighbours[part]:
                    current = find_root(newest, old)
                    if current != region and listed_by[current] != region:
                        listed_by[current], around[found] = region, current
                        found += 1
                neighbours[part] = touching[:0]
            neighbours.append(around[:found])

        for near in neighbours[region]:
            if near < region:
                both = sizes[region] + sizes[near]
                width = max(boxes[region, 2], boxes[near, 2]) - min(boxes[region, 0], boxes[near, 0])
                height = max(boxes[region, 3], boxes[near, 3]) - min(boxes[region, 1], boxes[near, 1])
                similarity = weights[2] * (1 - both / area) + weights[3] * (
                    1 - (width * height - both) / area
                )
                if weights[0]:
                    similarity += weights[0] * _intersection(colours, region, near)
                if weights[1]:
                    similarity += weights[1] * _intersection(textures, region, near)
                heapq.heappush(queue, (-similarity, region, near))
