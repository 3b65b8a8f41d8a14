import math

import numpy as np
import pytest
import torch
from scipy.ndimage import maximum_filter

from boxwright import box_iou
from boxwright.nn.grid import Grid
from boxwright.nn.keypoints import find_peaks, gaussian_bumps, heatmap_loss, near_miss_radius
from boxwright.nn.network import Targets


def targets(*boxes, labels=None, ignored=False):
    zeros = torch.zeros(len(boxes), dtype=torch.long)
    labels = zeros if labels is None else torch.tensor(labels)
    return Targets(zeros, torch.tensor(boxes).view(-1, 4).float(), labels, zeros.bool() | ignored)


def grid(rows, columns):
    return Grid([torch.zeros(1, 1, rows, columns)], [8])


@pytest.mark.parametrize("iou", [0.3, 0.7])
def test_a_box_moved_by_the_radius_overlaps_by_the_iou(iou):
    x, y = near_miss_radius(torch.tensor([[90.0, 20]]), iou)[0].tolist()
    assert box_iou([0, 0, 90, 20], [x, y, 90 + x, 20 + y]).item() == pytest.approx(iou)


def test_a_heatmap_is_the_highest_of_the_gaussians_of_its_class():
    objects = targets([0, 0, 80, 40], [16, 0, 90, 90], [8, 8, 30, 30], labels=[1, 1, 0])
    points = torch.tensor([[20.0, 30], [41, 23], [96, 80]])  # the last is the picture's far corner
    wanted = np.zeros((10, 12, 2))
    for (x, y), box, label in zip([(2, 3), (5, 2), (11, 9)], objects.boxes, objects.labels, strict=True):
        wide, tall = ((near_miss_radius(box[2:] - box[:2]) / 8 + 0.5) / 3).tolist()
        for row, column in np.ndindex(10, 12):
            height = math.exp(-(((column - x) / wide) ** 2 + ((row - y) / tall) ** 2) / 2)
            wanted[row, column, label] = max(wanted[row, column, label], height)

    bumps = gaussian_bumps(points, objects, grid(10, 12), 1, 2)
    np.testing.assert_allclose(bumps.heat.reshape(10, 12, 2), wanted, atol=1e-6)
    assert (bumps.heat == 1).sum() == 3
    assert bumps.cells.gather(1, bumps.shares.argmax(1, keepdim=True)).flatten().tolist() == [38, 29, 119]
    np.testing.assert_allclose(bumps.shares.sum(1), 1, atol=1e-6)


def test_a_cell_learns_only_the_nearer_of_two_points():
    objects = targets([0, 0, 80, 80], [0, 0, 80, 80])
    bumps = gaussian_bumps(torch.tensor([[20.0, 20], [28, 20]]), objects, grid(6, 6), 1, 1)
    columns = [set((cells[shares > 0] % 6).tolist()) for cells, shares in zip(*bumps[1:], strict=True)]
    assert columns == [{1, 2}, {3, 4}]


def test_the_loss_is_the_papers_and_spares_ignored_background():
    logits = torch.tensor([0.8, 0.4, 0.1]).logit().view(1, 1, 1, 3)
    heat = torch.tensor([1.0, 0.5, 0]).view(1, 3, 1)
    top, near, far = -(0.2**2) * math.log(0.8), -(0.5**4) * 0.4**2 * math.log(0.6), -(0.1**2) * math.log(0.9)
    assert heatmap_loss(logits, heat, grid(1, 3), targets()).item() == pytest.approx(top + near + far, 1e-5)
    crowd = targets([0, 0, 16, 8], ignored=True)
    assert heatmap_loss(logits, heat, grid(1, 3), crowd).item() == pytest.approx(top + far, 1e-5)


def test_peaks_are_the_local_maxima_best_first():
    logits = torch.randn(2, 3, 7, 9, generator=torch.manual_seed(0))
    for planes, scores, labels, cells in zip(logits.numpy(), *find_peaks(logits, 100), strict=True):
        tops = np.argwhere(planes == maximum_filter(planes, (1, 3, 3))).tolist()
        tops.sort(key=lambda top: -planes[tuple(top)])
        found = torch.stack([labels, cells // 9, cells % 9], dim=1)
        assert found[scores > 0].tolist() == tops
        assert not found[scores == 0].any()
        assert scores[0] == torch.tensor(planes.max()).sigmoid()


def test_a_plateau_has_one_peak():
    logits = torch.full((1, 1, 8, 8), -5.0)
    logits[..., 3:6, 2:6] = 2
    assert (find_peaks(logits, 10).scores > 0.5).sum() == 1
