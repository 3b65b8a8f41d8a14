import numpy as np
import pytest
import torch

from boxwright.core.detections import Detections
from boxwright.core.nms import suppress
from boxwright.nn.grid import Grid
from boxwright.nn.merging import merge_greedily, vote_with_neighbours


def test_boxes_that_agree_outvote_a_lone_confident_one():
    boxes = torch.tensor([[[50.0, 50, 60, 60], [0, 0, 10, 10], [3, 0, 13, 10]]])
    merged, evidence = merge_greedily(boxes, torch.tensor([[[0.8], [0.6], [0.3]]]), 10, 0.5)
    np.testing.assert_allclose(merged[0], [[50, 50, 60, 60], [1, 0, 11, 10], [0, 0, 0, 0]], atol=1e-5)
    np.testing.assert_allclose(evidence.flatten(), [0.8, 0.9, 0], atol=1e-6)


@pytest.mark.parametrize("seed", range(5))
def test_each_picture_gets_what_merging_outside_the_network_gives(seed):
    torch.manual_seed(seed)
    corners = 40 * torch.rand(2, 60, 2) - 20
    boxes, scores = torch.cat([corners, corners + 15 + 20 * torch.rand(2, 60, 2)], 2), torch.rand(2, 60, 3)
    for picture, (merged, evidence) in enumerate(zip(*merge_greedily(boxes, scores, 100, 0.4), strict=True)):
        flat = scores[picture].numpy().ravel()
        best = np.argsort(-flat)[:100]
        found = Detections(boxes[picture].numpy()[best // 3], flat[best], best % 3, list("abc"), 99, 99)
        wanted, leads = suppress(found, "merge", 0.4), evidence.sum(1) > 0
        assert len(wanted) < 80
        np.testing.assert_allclose(merged[leads], wanted.boxes, atol=1e-4)
        assert evidence[leads].argmax(1).tolist() == wanted.labels.tolist()
        np.testing.assert_allclose(evidence.sum(0), np.bincount(best % 3, flat[best]), rtol=1e-5)


def test_neighbouring_cells_that_found_one_object_vote_on_its_box():
    grid = Grid([torch.zeros(1, 1, 4, 6), torch.zeros(1, 1, 2, 3)], (8, 16))
    boxes, scores = torch.tensor([0.0, 0, 1, 1]).repeat(1, 30, 1), torch.zeros(1, 30, 2)
    found = {7: [0, 0, 100, 10], 14: [0, 0, 80, 10], 8: [0, 0, 40, 10], 10: [0, 0, 90, 10]}
    found |= {24: [50, 50, 60, 150], 28: [50, 50, 60, 130]}  # diagonal neighbours on the coarse level
    for cell, box in found.items():
        boxes[0, cell], scores[0, cell, 1] = torch.tensor(box), 0.8 if cell in (7, 24) else 0.4

    voted = vote_with_neighbours(grid, boxes, scores, count=2, iou=0.6)
    # Cell 8 overlaps too little and cell 10 is too far. Votes: 0.8 x 0.4 for 100, and 0.4 x 0.2 for 80.
    boxes[0, 7, 2], boxes[0, 24, 3] = 96, 146
    torch.testing.assert_close(voted, boxes)
