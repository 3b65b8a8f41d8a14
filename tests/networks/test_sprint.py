import pytest
import torch

from boxwright.core.errors import InputError
from boxwright.networks.sprint import Sprint
from boxwright.nn.network import Targets


@pytest.fixture(scope="module")
def network():
    torch.manual_seed(0)
    return Sprint(2, pretrained=False)


def targets(*boxes, ignored=False):
    zeros = torch.zeros(len(boxes), dtype=torch.long)
    return Targets(zeros, torch.tensor(boxes).view(-1, 4).float(), zeros, zeros.bool() | ignored)


def pictures(count, height=64, width=96):
    return torch.randint(256, (count, height, width, 3), generator=torch.manual_seed(1), dtype=torch.uint8)


def test_any_shape_gives_a_box_per_cell_of_the_padded_picture(network):
    boxes, scores = network.eval()(pictures(3, 33, 1))
    assert (boxes.shape, scores.shape) == ((3, 8 * 4 + 4 * 2 + 2, 4), (3, 42, 2))


@pytest.mark.parametrize("boxes", [(), ([5, 5, 5.01, 5.01],), ([0, 0, 96, 64],)], ids=str)
def test_background_slivers_and_a_batch_of_one_give_finite_gradients(network, boxes):
    loss = network.train().loss(pictures(1), targets(*boxes))
    gradients = torch.autograd.grad(loss, [weight for weight in network.parameters() if weight.requires_grad])
    assert loss > 0
    assert all(gradient.isfinite().all() for gradient in gradients)


def test_an_ignored_region_is_not_trained_as_background(network):
    def loss(*boxes):
        return network.eval().loss(pictures(1), targets(*boxes, ignored=True))

    assert loss([0, 0, 96, 64]) == 0
    assert 0 < loss([0, 0, 48, 64]) < loss()


@pytest.mark.parametrize("name", ["no-such-net", "hf-hub:timm/resnet18.a1_in1k", "local-dir:."])
def test_a_backbone_is_a_timm_name_and_nothing_else(name):
    with pytest.raises(InputError, match="unknown backbone"):
        Sprint(2, pretrained=False, backbone=name)
