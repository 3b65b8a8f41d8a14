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


def test_fixed_norms_keep_their_statistics_and_still_learn():
    network = Sprint(2, False, fixed_norms=True).train()
    network.loss(pictures(2), targets([5, 5, 40, 40])).backward()
    inside, outside = network.backbone.body.blocks[1][0].bn1, network.towers[0].bn
    assert not inside.running_mean.any() and outside.running_mean.any()
    assert inside.weight.grad.any()


def test_lean_drops_only_a_widening_layer():
    assert Sprint(2, False, lean=True).backbone.channels == [64, 96, 128]
    assert Sprint(2, False, strides=(8, 16), lean=True).backbone.channels == [64, 96]
    assert Sprint(2, False, "resnet18", lean=True).backbone.channels == [128, 256, 512]


def test_training_and_prediction_normalise_alike(network):
    backbone = network.backbone
    assert torch.equal(backbone.train().normalised(pictures(2)), backbone.eval().normalised(pictures(2)))


@pytest.mark.parametrize("name", ["no-such-net", "hf-hub:timm/resnet18.a1_in1k", "local-dir:."])
def test_a_backbone_is_a_timm_name_and_nothing_else(name):
    with pytest.raises(InputError, match="unknown backbone"):
        Sprint(2, pretrained=False, backbone=name)
