import copy

import pytest
import torch
from torch.nn import functional

from boxwright.networks.overfeat import CLASSIFYING, LOCATING, SHRINK, WINDOW, OverFeat
from boxwright.nn.network import Targets

PICTURES = torch.randint(256, (2, 64, 96, 3), generator=torch.manual_seed(1), dtype=torch.uint8)
TARGETS = Targets(*map(torch.tensor, ([1], [[10.0, 10, 60, 50]], [1], [False])))


@pytest.fixture(scope="module")
def network():
    torch.manual_seed(0)
    return OverFeat(2, pretrained=False, scales=3)


def test_the_scan_is_a_fully_connected_classifier_on_each_window_of_the_map(network):
    windows, outputs = network.eval().scan(PICTURES)
    (features,) = network.backbone(PICTURES)
    for row, column in [(1, 1), (2, 4)]:
        values = features[:, :, row - 1 : row + 2, column - 1 : column + 2].flatten(1)
        for layer in network.classifier:
            is_relu = isinstance(layer, torch.nn.ReLU)
            values = (
                values.relu() if is_relu else functional.linear(values, layer.weight.flatten(1), layer.bias)
            )
        at = 6 * row + column
        assert windows[0, at].tolist() == [16 * side for side in (column - 1, row - 1, column + 2, row + 2)]
        torch.testing.assert_close(
            outputs[:, at, 4:], values, rtol=1e-3, atol=1e-4 * values.abs().max().item()
        )


def test_each_scale_has_larger_windows(network):
    windows, _, _ = network.eval().predict(PICTURES)
    widths = (windows[:, 2] - windows[:, 0]).round().unique().tolist()
    assert widths == pytest.approx([WINDOW, WINDOW / SHRINK, WINDOW / SHRINK**2], rel=0.05)


@pytest.mark.parametrize(
    ("stage", "parts"), [(CLASSIFYING, {"backbone", "classifier"}), (LOCATING, {"regressor"})]
)
def test_a_stage_trains_its_own_parts_alone(network, stage, parts):
    network = copy.deepcopy(network).train()
    network.stage, statistics = stage, copy.deepcopy(list(network.buffers()))
    network.loss(PICTURES, TARGETS).backward()
    assert {
        name.split(".")[0] for name, weight in network.named_parameters() if weight.grad is not None
    } == parts
    assert all(map(torch.equal, network.buffers(), statistics))
