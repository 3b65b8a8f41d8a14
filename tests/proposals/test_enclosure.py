import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from boxwright import box_iou
from boxwright.proposals.contours import MIN_AFFINITY, trace_contours
from boxwright.proposals.edge_boxes import refine
from boxwright.proposals.edges import find_edges
from boxwright.proposals.enclosure import KAPPA, Enclosure
from boxwright.proposals.windows import NEIGHBOUR_IOU, window_sides, windows


def enclosure_of(pixels):
    edges = find_edges(pixels)
    return Enclosure(trace_contours(edges.strengths, edges.normals), edges.strengths), edges.strengths


def disc():
    return cv2.circle(np.zeros((100, 120, 3), np.uint8), (60, 50), 30, (255, 200, 0), -1, cv2.LINE_AA)


def plain_score(box, contours, strengths):
    """From masks: groups on the box's sides are tied to the outside, and ties spread by affinity."""
    x1, y1, x2, y2 = box
    window = contours.groups[y1:y2, x1:x2]
    queue = list(dict.fromkeys(np.concatenate([window[0], window[-1], window[:, 0], window[:, -1]]).tolist()))
    ties = dict.fromkeys(queue, 1.0)
    inside = ((contours.anchors >= (x1, y1)) & (contours.anchors < (x2, y2))).all(axis=1)
    for group in queue:
        for row in range(contours.starts[group], contours.starts[group + 1]):
            other, tie = int(contours.neighbours[row]), ties[group] * contours.affinities[row]
            if inside[other] and tie > max(ties.get(other, 0), MIN_AFFINITY):
                queue += [other] * (other not in ties)
                ties[other] = tie
    enclosed = sum(contours.strengths[group] * (1 - ties.get(group, 0)) for group in np.flatnonzero(inside))
    dx, dy = (x2 - x1) // 4, (y2 - y1) // 4
    middle = (strengths * (contours.groups > 0))[y1 + dy : y2 - dy, x1 + dx : x2 - dx].sum()
    return max(enclosed - middle, 0) / ((x2 - x1 + y2 - y1) / 2) ** KAPPA


@given(st.integers(0, 999))
def test_scores_are_those_of_masks_and_giving_up_early_loses_none(seed):
    random = np.random.default_rng(seed)
    pixels = cv2.resize(random.integers(0, 256, (8, 9, 3), np.uint8), (72, 64), interpolation=cv2.INTER_CUBIC)
    enclosure, strengths = enclosure_of(pixels)
    corners = random.integers(0, 30, (10, 2))
    boxes = np.hstack([corners, corners + random.integers(1, 60, (10, 2))]).clip(0, (72, 64) * 2)
    boxes = np.vstack([boxes, [0, 0, 72, 64]]).astype(np.int32)
    scores = enclosure.scores(boxes, 0.0)
    assert scores[-1] > 0
    expected = [plain_score(box, enclosure.contours, strengths) for box in boxes]
    np.testing.assert_allclose(scores, expected, atol=1e-5)
    bar = scores.mean()
    np.testing.assert_allclose(enclosure.scores(boxes, bar), np.where(scores > bar, scores, 0))


def test_a_circle_is_cut_into_arcs():
    contours = enclosure_of(disc())[0].contours
    rows, columns = np.nonzero(contours.groups)
    assert np.abs(np.hypot(columns - 60, rows - 50) - 30.5).max() < 1.5
    assert len(contours.strengths) > 4


def test_lines_have_affinity_across_a_gap_but_not_at_a_right_angle():
    strengths, normals = np.zeros((2, 30, 30), np.float32)
    strengths[5, 2:10] = strengths[5, 11:28] = strengths[7:25, 19] = 1
    normals[5] = np.pi / 2
    contours = trace_contours(strengths, normals)
    assert contours.strengths.tolist() == [0, 8, 17, 18]
    assert (contours.starts.tolist(), contours.neighbours.tolist()) == ([0, 0, 1, 2, 2], [2, 1])
    assert contours.affinities == pytest.approx([1, 1])


def test_a_tight_box_beats_a_loose_one_and_one_that_cuts_the_contour():
    boxes = np.array([[27, 17, 94, 84], [10, 2, 110, 98], [27, 17, 80, 84]], np.int32)
    tight, loose, cutting = enclosure_of(disc())[0].scores(boxes, 0.0)
    assert tight > loose > 0
    assert cutting < tight / 2


def test_refinement_closes_in_on_the_object():
    start = np.array([[18, 9, 102, 93]], np.int32)
    boxes, _ = refine(start, enclosure_of(disc())[0])
    assert box_iou(start, [30, 20, 91, 81]) < 0.55
    assert box_iou(boxes, [30, 20, 91, 81]) > 0.8


def test_windows_stay_in_the_picture_and_neighbours_overlap_as_promised():
    for width, height in ((1, 1), (300, 7), (200, 150)):
        for side in window_sides(width, height):
            boxes = windows(width, height, side)
            assert (
                (boxes[:, :2] >= 0) & (boxes[:, :2] < boxes[:, 2:]) & (boxes[:, 2:] <= (width, height))
            ).all()
    first, second = windows(900, 900, 300)[:2]
    assert box_iou(first, second) == pytest.approx(NEIGHBOUR_IOU, abs=0.01)
