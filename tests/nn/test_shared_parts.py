"""The parts of the anchor-based detectors, against torchvision's and against worked examples."""

import math

import pytest
import torch
from torchvision import ops
from torchvision.models.detection import _utils as theirs
from torchvision.ops.poolers import LevelMapper

from boxwright.nn import pooling
from boxwright.nn.anchors import Anchors, anchor_shapes
from boxwright.nn.assigners import BACKGROUND, IGNORED, assign_by_iou
from boxwright.nn.coders import UNSCALED, VARIANCES, boxes_from_offsets, offsets_from_boxes
from boxwright.nn.grid import Grid
from boxwright.nn.losses import focal_loss, smooth_l1
from boxwright.nn.necks import FeaturePyramid
from boxwright.nn.network import Targets
from boxwright.nn.sampling import mine_hard_negatives, sample_balanced
from boxwright.nn.selection import best_pairs, survives_nms


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def random_boxes(*shape, room=100, side=60):
    corners = room * torch.rand(*shape, 2)
    return torch.cat([corners, corners + 4 + side * torch.rand(*shape, 2)], dim=-1)


def targets(boxes, ignored=()):
    boxes = torch.as_tensor(boxes).float()
    zeros = torch.zeros(len(boxes), dtype=torch.long)
    return Targets(zeros, boxes, zeros, torch.isin(torch.arange(len(boxes)), torch.tensor(ignored)))


@pytest.mark.parametrize(("units", "weights"), [(UNSCALED, (1, 1, 1, 1)), (VARIANCES, (10, 10, 5, 5))])
def test_offsets_equal_torchvisions_and_invert(units, weights):
    anchors, boxes = random_boxes(200), random_boxes(200)
    offsets = offsets_from_boxes(anchors, boxes, units)
    torch.testing.assert_close(
        offsets, theirs.BoxCoder(weights).encode_single(boxes, anchors), atol=1e-4, rtol=1e-4
    )
    torch.testing.assert_close(boxes_from_offsets(anchors, offsets, units), boxes, atol=1e-3, rtol=0)


def test_anchors_are_scales_by_ratios_around_each_cell():
    anchors = Anchors([anchor_shapes([128, 256, 512])] * 2)
    boxes, _ = anchors(Grid([torch.zeros(1, 1, 2, 3), torch.zeros(1, 1, 1, 2)], [16, 32]))
    assert boxes.shape == (2 * 3 * 9, 4)
    assert boxes[9 * 4 + 3].tolist() == [24 - 64, 24 - 64, 24 + 64, 24 + 64]
    assert boxes[0].tolist() == [8 - 91, 8 - 45, 8 + 91, 8 + 45]


def test_fitted_anchors_cover_thin_objects_that_the_usual_ones_miss():
    sizes = torch.tensor([[12.0, 100], [150, 14]]).repeat(50, 1) * (1 + 0.2 * torch.rand(100, 2))
    anchors = Anchors([anchor_shapes([32 * 2**level]) for level in range(3)])

    def worst_iou():
        at_origin = (torch.nn.functional.pad(each, (2, 0)) for each in (sizes, anchors.shapes.view(-1, 2)))
        return ops.box_iou(*at_origin).amax(1).min()

    assert worst_iou() < 0.4
    anchors.fit(sizes)
    assert worst_iou() > 0.5


@pytest.mark.parametrize("table", [10**6, 5000], ids=["whole", "in parts"])
def test_assignment_equals_torchvisions_matcher(table, monkeypatch):
    monkeypatch.setattr("boxwright.nn.assigners._TABLE_CELLS", table)
    anchors, objects = random_boxes(2000), random_boxes(12)
    expected = theirs.Matcher(0.5, 0.3)(ops.box_iou(objects, anchors))
    assert set(expected.tolist()) > {BACKGROUND, IGNORED, 0}
    assert assign_by_iou(anchors, targets(objects), 1, 0.5, 0.3, serve_all=False)[0].equal(expected)


def test_every_object_gets_an_anchor_even_if_two_want_the_same():
    anchors = torch.tensor([[0.0, 0, 40, 40], [0, 0, 60, 60], [100, 100, 140, 140], [200, 0, 240, 40]])
    objects = targets([[1, 1, 5, 5], [10, 10, 20, 20], [90, 90, 150, 150]], ignored=[2])
    assert assign_by_iou(anchors, objects, 2, 0.7, 0.3).tolist() == [
        [1, 0, IGNORED, BACKGROUND],
        [BACKGROUND] * 4,
    ]


def test_balanced_sampling_fills_up_with_negatives_and_skips_the_ignored():
    match = torch.full((3, 1000), BACKGROUND)
    match[0, :500], match[1, :10], match[:, 900:] = 0, 1, IGNORED
    chosen = sample_balanced(match, 256, 0.5)
    assert (chosen & (match >= 0)).sum(1).tolist() == [128, 10, 0]
    assert chosen.sum(1).tolist() == [256] * 3
    assert not chosen[:, 900:].any()
    assert not chosen.equal(sample_balanced(match, 256, 0.5))


def test_mining_takes_the_three_hardest_negatives_for_each_positive():
    match = torch.tensor([[0, -1, -1, -2, -1, -1, -1]])
    chosen = mine_hard_negatives(match, torch.tensor([[0.0, 1, 5, 9, 2, 4, 3]]))
    assert chosen[0].nonzero()[:, 0].tolist() == [0, 2, 5, 6]


def test_focal_loss_and_its_gradient_equal_torchvisions():
    logits, counted = (3 * torch.randn(2, 50, 3)).requires_grad_(), torch.rand(2, 50) < 0.8
    wanted = (torch.rand(2, 50, 3) < 0.1) & counted[..., None]
    ours = focal_loss(logits, wanted.nonzero(as_tuple=True), counted)
    expected = ops.sigmoid_focal_loss(logits[counted], wanted[counted].float(), reduction="sum")
    torch.testing.assert_close(ours, expected)
    torch.testing.assert_close(*(torch.autograd.grad(loss, logits) for loss in (ours, expected)))


def test_an_example_that_is_right_at_nine_tenths_counts_a_hundredth():
    logit, first = torch.tensor([[[math.log(9)]]]), (torch.tensor([0]),) * 3
    assert focal_loss(logit, first, torch.ones(1, 1)) == pytest.approx(0.25 * -math.log(0.9) / 100, rel=1e-4)


def test_smooth_l1_is_square_then_straight():
    assert smooth_l1(torch.tensor([0.5, -3]), torch.zeros(2), beta=1) == 0.125 + 2.5


def test_pooling_on_a_worked_example():
    ramp, whole = torch.arange(16.0).view(1, 1, 4, 4), torch.tensor([[0.0, 0, 0, 31, 31]])
    shrunk = whole * torch.tensor([1, 1, 1, 0.8, 0.8])  # pooling counts a region's last cell in
    assert pooling.pyramid_pool(ramp, shrunk, 8)[0].tolist() == [*range(16), 5, 7, 13, 15, 15]
    between = torch.tensor([[0.0, 6, 8, 22, 24]])  # its centre is at column 1.25 and row 1.5 of the values
    assert pooling.roi_align(ramp, between, 8, side=1).item() == pytest.approx(1.25 + 4 * 1.5)


def test_regions_go_to_torchvisions_levels_and_come_back_in_order():
    boxes, strides = random_boxes(2, 40, room=50, side=600), [4, 8, 16, 32]
    assert pooling.level_for(boxes.flatten(0, 1), strides).equal(LevelMapper(2, 5)(list(boxes)))
    levels = [torch.rand(2, 3, 704 // stride, 704 // stride) for stride in strides]
    expected = ops.MultiScaleRoIAlign(list("abcd"), 7, 2)(
        dict(zip("abcd", levels, strict=True)), list(boxes), [(704, 704)] * 2
    )
    torch.testing.assert_close(
        pooling.align_on_levels(levels, pooling.as_regions(boxes), strides, False), expected
    )


@pytest.mark.parametrize("top_down", [True, False])
def test_only_the_top_down_path_lets_a_fine_level_see_a_coarse_one(top_down):
    neck, fine = FeaturePyramid([3, 5], 8, top_down), torch.rand(1, 3, 8, 8)
    first, second = (neck([fine, torch.rand(1, 5, 4, 4)])[0] for _ in range(2))
    assert first.equal(second) != top_down


def test_batched_nms_and_best_pairs_equal_the_plain_ways():
    boxes = random_boxes(3, 100)
    for own, kept in zip(boxes, survives_nms(boxes, 0.4), strict=True):
        assert kept.nonzero()[:, 0].equal(ops.nms(own, -torch.arange(100.0), 0.4))
    values = torch.rand(2, 300, 5)
    _, chosen = best_pairs(values, 40)
    assert chosen[chosen > 0].view(2, 40).sort(descending=True)[0].equal(values.flatten(1).topk(40)[0])
