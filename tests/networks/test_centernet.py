import math

import numpy as np
import pytest
import torch

from boxwright.networks.centernet import USUAL_SIDE, CenterNet
from boxwright.nn.grid import Grid
from boxwright.nn.network import Targets

PICTURES = torch.zeros(1, 64, 96, 3, dtype=torch.uint8)
BOX = [17.0, 11, 57, 31]  # its centre, (37, 21), is in row 2 and column 4


@pytest.fixture(scope="module")
def network():
    """A network whose maps describe BOX exactly, as class 1."""
    logits = torch.full((1, 2, 8, 12), -20.0)
    logits[0, 1, 2, 4] = 20
    grid = Grid([logits], [8])
    log_sizes = torch.tensor([math.log(40 / USUAL_SIDE), math.log(20 / USUAL_SIDE)]).expand(96, 2)
    shapes = torch.cat([(torch.tensor([37, 21]) - grid.centres) / 8, log_sizes], dim=1)[None]
    with torch.device("meta"):
        network = CenterNet(2, pretrained=False)
    network.predict = lambda pictures: (grid, logits, shapes)
    return network


def loss(network, box, label):
    columns = [0], [box], [label], [False]
    return network.loss(PICTURES, Targets(*map(torch.tensor, columns))).item()


def test_a_peak_becomes_one_box_with_no_nms(network):
    boxes, scores = network(PICTURES)
    assert network.nms_iou == 1
    assert (scores > 0.01).nonzero().tolist() == [[0, 0, 1]]
    np.testing.assert_allclose(boxes[0, 0], BOX, atol=1e-4)


def test_the_loss_is_zero_for_that_box_alone(network):
    assert loss(network, BOX, 1) == pytest.approx(0, abs=1e-5)
    assert loss(network, BOX, 0) > 10
    assert loss(network, [18.0, 11, 58, 31], 1) > 0.01  # another offset in the same cell
    assert loss(network, [7.0, 11, 67, 31], 1) > 0.1  # another size
