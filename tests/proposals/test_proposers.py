from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest

import boxwright as bw
from boxwright.proposals.edge_boxes import EdgeBoxes
from boxwright.proposals.recall import Filtering, boxes_needed
from boxwright.proposals.selective_search import SelectiveSearch

OBJECTS = np.array([[20, 30, 70, 90], [110, 20, 170, 50], [100, 75, 161, 136]])


def scene():
    pixels = np.random.default_rng(0).integers(110, 125, (150, 200, 3), np.uint8)
    pixels[30:90, 20:70], pixels[20:50, 110:170] = (200, 30, 30), (20, 40, 190)
    return cv2.circle(pixels, (130, 105), 30, (240, 230, 40), -1)


@pytest.fixture(params=["fast", "quality", "edge-boxes"])
def proposer(request):
    return EdgeBoxes(size=200) if request.param == "edge-boxes" else SelectiveSearch(request.param, size=200)


@pytest.mark.parametrize("zoom", [1, 5])
def test_plain_objects_come_early_in_the_pixels_of_the_original(proposer, zoom):
    found = proposer.propose(scene().repeat(zoom, 0).repeat(zoom, 1), top=30)
    assert (found.width, found.height) == (200 * zoom, 150 * zoom)
    assert bw.box_iou(OBJECTS * zoom, found.boxes).max(axis=1).min() > 0.75
    assert (np.diff(found.scores) <= 0).all()


@pytest.mark.parametrize("shape", [(1, 1), (1, 90), (90, 1), (2, 3), (3, 5000), (40, 40)])
@pytest.mark.parametrize("contrast", [1, 256])
def test_tiny_thin_and_flat_pictures_give_valid_boxes(proposer, shape, contrast):
    found = proposer.propose(np.random.default_rng(0).integers(0, contrast, (*shape, 3), np.uint8))
    low, high = found.boxes[:, :2], found.boxes[:, 2:]
    assert len(found) and ((low >= 0) & (low < high) & (high <= shape[::-1])).all()
    assert ((found.scores >= 0) & (found.scores <= 1)).all()


def test_fewer_boxes_are_the_first_of_more_on_any_thread(proposer):
    pixels = scene()[:, ::-1]
    everything = proposer.propose(pixels)
    with ThreadPoolExecutor(3) as pool:
        for top, found in enumerate(pool.map(lambda top: proposer.propose(pixels, top), range(1, 5)), 1):
            np.testing.assert_array_equal(found.boxes, everything.boxes[:top])


def test_an_object_is_found_by_the_first_box_that_overlaps_it_enough():
    ranked = np.array([[50, 50, 60, 60], [0, 0, 10, 5], [0, 0, 10, 9]])
    objects = np.array([[0, 0, 10, 10], [80, 80, 90, 90]])
    assert boxes_needed(objects, ranked).tolist() == [[2, 3], [np.inf, np.inf]]
    assert np.isinf(boxes_needed(objects, ranked[:0])).all()


def test_keeping_two_thirds_at_half_the_cost_is_slower():
    slower = Filtering(windows=3, kept=2, detector_seconds=2, filter_seconds=1)
    assert slower.relative_cost == pytest.approx(7 / 6) and not slower.pays
    assert Filtering(windows=3, kept=1, detector_seconds=2, filter_seconds=1).pays


@pytest.mark.parametrize("method", ["selective-search", "edge-boxes"])
def test_recall_on_photographs(shared_data, method):
    result = bw.propose(data=shared_data / "coco-sample", split="val", method=method)
    assert result.counts[-1] == 1000
    assert result.recall[0.5][-1] >= 0.65 and result.recall[0.7][-1] >= 0.38
