"""Edge boxes (Zitnick and Dollár, 2014): a box that wholly encloses many contours probably holds an object.

The search starts from the best sliding windows of each scale and from the boxes of closed outlines, moves
each box's sides while its score rises, and ranks the results.
"""

import numpy as np

from boxwright.core.nms import nms
from boxwright.core.threads import THREADS, in_parallel
from boxwright.media.pictures import Pixels
from boxwright.proposals.contours import trace_contours
from boxwright.proposals.edges import find_edges
from boxwright.proposals.enclosure import Enclosure
from boxwright.proposals.proposer import SIZE, Proposer
from boxwright.proposals.segmentation import Labels, region_boxes, touching_pairs
from boxwright.proposals.windows import STRIDE, window_sides, windows

NMS_IOU = 0.7  # the paper's beta
MIN_SCORE = 0.01
WINDOWS_PER_SCALE = 100  # that are refined, in a picture of 640 x 480; more in a larger one
ROUNDS = 3  # of refinement, each with steps half as long
_WINDOW_NMS_IOU = 0.6  # below the overlap of neighbouring windows, so only local peaks remain
_SAMPLE = 13  # every so many windows are scored first, to learn what score is worth finishing
_CLEARANCE = 2  # pixels between an outline and a box that does not touch its edge pixels
_OUTLINE_BONUS = 4  # at equal scores, a closed outline is far likelier to be an object than a window is


class EdgeBoxes(Proposer):
    def __init__(self, *, size: int = SIZE) -> None:
        super().__init__("edge-boxes", size, NMS_IOU)

    def scored_boxes(self, pixels: Pixels) -> tuple[np.ndarray, np.ndarray]:
        height, width = pixels.shape[:2]
        edges = find_edges(pixels)
        enclosure = Enclosure(trace_contours(edges.strengths, edges.normals), edges.strengths)

        outlines = np.unique(np.concatenate(in_parallel(_outlines, edges.segmentations)), axis=0)
        quota = round(WINDOWS_PER_SCALE * max(1, width * height / (640 * 480)))
        peaks = in_parallel(
            lambda side: _best_windows(windows(width, height, side), enclosure, quota),
            window_sides(width, height),
        )
        boxes = np.concatenate([enclosure.grown(outlines, _CLEARANCE), *peaks])
        scores = np.empty(len(boxes))

        def refine_share(thread: int) -> None:
            share = slice(thread, None, THREADS)
            boxes[share], scores[share] = refine(boxes[share], enclosure)

        in_parallel(refine_share, range(THREADS))
        merit = (scores + MIN_SCORE) * enclosure.isolation(boxes) ** 2
        merit[: len(outlines)] *= _OUTLINE_BONUS
        return _tightened(boxes, width, height), merit / (1 + merit)


def refine(boxes: np.ndarray, enclosure: Enclosure) -> tuple[np.ndarray, np.ndarray]:
    """Move each side of each box wherever that raises its score, in ever smaller steps."""
    boxes = boxes.copy()
    scores = enclosure.scores(boxes, 0.0)
    strides = (boxes[:, 2:] - boxes[:, :2]) * STRIDE
    for halvings in range(1, ROUNDS + 1):
        steps = (strides / 2**halvings).astype(np.int32).clip(1)
        for side in range(4):
            start = boxes[:, side].copy()
            best = start.copy()
            for sign in (-1, 1):
                boxes[:, side] = (start + sign * steps[:, side % 2]).clip(0, enclosure.extent[side])
                moved = enclosure.scores(boxes, np.where(best == start, scores, np.inf))
                best, scores = np.where(moved > scores, boxes[:, side], best), np.maximum(moved, scores)
            boxes[:, side] = best
    return boxes, scores


def _outlines(labels: Labels) -> np.ndarray:
    """The boxes of the regions, and of each two that touch."""
    boxes = region_boxes(labels)
    pairs = boxes[touching_pairs(labels)]
    return np.concatenate([boxes, np.hstack([pairs[..., :2].min(axis=1), pairs[..., 2:].max(axis=1)])])


def _best_windows(boxes: np.ndarray, enclosure: Enclosure, quota: int) -> np.ndarray:
    floor = MIN_SCORE
    if len(boxes) > 8 * quota:
        sample = np.sort(enclosure.scores(boxes[::_SAMPLE], floor))
        floor = max(floor, sample[-2 * quota // _SAMPLE])
    scores = enclosure.scores(boxes, floor)
    boxes, scores = boxes[scores > 0], scores[scores > 0]
    return boxes[np.sort(nms(boxes, scores, _WINDOW_NMS_IOU)[:quota])]


def _tightened(boxes: np.ndarray, width: int, height: int) -> np.ndarray:
    """A box must clear its object's contour, so it is a pixel too large, except at the picture's edge."""
    room = np.tile(boxes[:, 2:] - boxes[:, :2] > 2, 2) & (boxes != (0, 0, width, height))
    return boxes + room * (1, 1, -1, -1)
