"""Edge pixels gathered into nearly straight groups, and the affinities of groups that continue each other."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from boxwright.core.compiling import njit
from boxwright.proposals.edges import Plane

MIN_STRENGTH = 0.1  # weaker pixels are not edges
MIN_GROUP_STRENGTH = 0.5
MAX_TURN = np.pi / 2  # a group ends once its direction has changed by this much in all
MIN_AFFINITY = 0.05
_REACH = 2  # groups further apart than this many pixels have no affinity


class Contours(NamedTuple):
    groups: NDArray[np.int32]  # (height, width) each edge pixel's group, from 1; 0 elsewhere
    strengths: NDArray[np.float32]  # (G,) the sum over each group's pixels
    anchors: NDArray[np.int32]  # (G, 2) x and y of one pixel of each group
    starts: NDArray[np.uint32]  # (G + 1,) group g's rows in the next two are starts[g]:starts[g + 1]
    neighbours: NDArray[np.uint32]
    affinities: NDArray[np.float32]


def trace_contours(strengths: Plane, normals: Plane) -> Contours:
    groups, sums = _grow_groups(strengths, normals)
    totals = sums[:, 0].clip(1e-9)
    centres = sums[:, 1:3] / totals[:, None]
    tangents = np.arctan2(sums[:, 4], sums[:, 3]) / 2 + np.pi / 2

    count = len(sums)
    first, second = np.divmod(np.unique(_close_pairs(groups, count)), count)
    # Two groups continue each other when both point along the line between them.
    gap = centres[first] - centres[second]
    line = np.arctan2(gap[:, 1], gap[:, 0])
    affinities = (np.cos(tangents[first] - line) * np.cos(tangents[second] - line)) ** 2
    strong = affinities >= MIN_AFFINITY
    return Contours(
        groups,
        sums[:, 0].astype(np.float32),
        sums[:, 5:].astype(np.int32),
        np.searchsorted(first[strong], np.arange(count + 1)).astype(np.uint32),
        second[strong].astype(np.uint32),
        affinities[strong].astype(np.float32),
    )


@njit(cache=True, nogil=True)
def _grow_groups(strengths: np.ndarray, normals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each pixel's group, and a row per group.

    A row has the sums of strength and of strength times x, y, cos 2a and sin 2a, where a is the normal's
    angle; then the first pixel's x and y.
    """
    height, width = strengths.shape
    groups = np.zeros((height, width), np.int32)
    offered_to = np.zeros((height, width), np.int32)
    most = 1
    for strength in strengths.flat:
        most += strength > MIN_STRENGTH
    sums = np.zeros((most, 7))
    members = np.empty((most, 2), np.int32)
    frontier, turns = np.empty((most, 2), np.int32), np.empty(most)
    group, attempt = 1, 0
    for seed_y in range(height):
        for seed_x in range(width):
            if strengths[seed_y, seed_x] <= MIN_STRENGTH or groups[seed_y, seed_x]:
                continue
            attempt += 1
            x, y, turned, total, size, waiting, joins = seed_x, seed_y, 0.0, 0.0, 0, 0, 0
            while True:
                groups[y, x] = group
                members[size, 0], members[size, 1] = x, y
                size += 1
                total += strengths[y, x]
                for near_y in range(max(y - 1, 0), min(y + 2, height)):
                    for near_x in range(max(x - 1, 0), min(x + 2, width)):
                        if groups[near_y, near_x]:
                            if 0 < groups[near_y, near_x] < group:
                                joins = groups[near_y, near_x]
                        elif (
                            strengths[near_y, near_x] > MIN_STRENGTH and offered_to[near_y, near_x] != attempt
                        ):
                            offered_to[near_y, near_x] = attempt
                            turn = abs(normals[near_y, near_x] - normals[y, x])
                            frontier[waiting, 0], frontier[waiting, 1] = near_x, near_y
                            turns[waiting] = min(turn, np.pi - turn)
                            waiting += 1
                if waiting == 0:
                    break
                best = 0
                for index in range(1, waiting):
                    if turns[index] < turns[best]:
                        best = index
                turned += turns[best]
                if turned >= MAX_TURN:
                    break
                x, y = frontier[best, 0], frontier[best, 1]
                waiting -= 1
                frontier[best, 0], frontier[best, 1] = frontier[waiting, 0], frontier[waiting, 1]
                turns[best] = turns[waiting]

            # A faint scrap joins a group that it touches, or is set aside.
            owner = group if total > MIN_GROUP_STRENGTH else joins or -1
            for index in range(size):
                x, y = members[index, 0], members[index, 1]
                groups[y, x] = owner
                if owner > 0:
                    doubled = 2 * normals[y, x]
                    for column, value in enumerate(
                        (1.0, float(x), float(y), np.cos(doubled), np.sin(doubled))
                    ):
                        sums[owner, column] += strengths[y, x] * value
            if owner == group:
                sums[group, 5], sums[group, 6] = seed_x, seed_y
                group += 1
    for y in range(height):
        for x in range(width):
            groups[y, x] = max(groups[y, x], 0)
    return groups, sums[:group]


@njit(cache=True, nogil=True)
def _close_pairs(groups: np.ndarray, count: int) -> np.ndarray:
    """first * count + second for groups that come within reach of each other, with repeats."""
    height, width = groups.shape
    pairs = [0 for _ in range(0)]
    last_paired = np.zeros(count, np.int32)
    for y in range(height):
        for x in range(width):
            group = groups[y, x]
            if group:
                for near_y in range(max(y - _REACH, 0), min(y + _REACH + 1, height)):
                    for near_x in range(max(x - _REACH, 0), min(x + _REACH + 1, width)):
                        other = groups[near_y, near_x]
                        if other and other != group and last_paired[group] != other:
                            last_paired[group] = other
                            pairs.append(group * count + other)
    return np.array(pairs)
