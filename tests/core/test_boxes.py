import itertools

import numpy as np
import pytest
import torch
import torchvision

from boxwright.core.boxes import box_iou, convert_boxes, overlap
from boxwright.core.errors import InputError

# One box, on a 200 x 100 picture.
SPELLINGS = {
    "xyxy": [20, 10, 60, 40],
    "xywh": [20, 10, 40, 30],
    "cxcywh": [40, 25, 40, 30],
    "xyxy normalised": [0.1, 0.1, 0.3, 0.4],
    "cxcywh normalised": [0.2, 0.25, 0.2, 0.3],
    "xyxy bottom-left": [20, 60, 60, 90],
    "xywh bottom-left": [20, 60, 40, 30],
    "cxcywh normalised bottom-left": [0.2, 0.75, 0.2, 0.3],
}


def random_boxes(count, seed):
    corners = np.random.default_rng(seed).uniform(-50, 200, (count, 2, 2))
    return np.sort(corners, axis=1).reshape(count, 4)


@pytest.mark.parametrize(("source", "target"), list(itertools.product(SPELLINGS, repeat=2)))
def test_every_convention_converts_to_every_other(source, target):
    given = np.array([SPELLINGS[source]], dtype=float)
    np.testing.assert_allclose(convert_boxes(given, source, target, (200, 100)), [SPELLINGS[target]])
    assert given.tolist() == [SPELLINGS[source]]


def test_each_box_may_have_its_own_picture_size():
    boxes = convert_boxes([[0, 0, 1, 1]] * 2, "xyxy normalised", size=[(10, 20), (30, 40)])
    assert boxes.tolist() == [[0, 0, 10, 20], [0, 0, 30, 40]]


@pytest.mark.parametrize(
    ("boxes", "source", "cause"),
    [([[0, 0, 1, 1]], "xyxy normalised", "size"), ([[0, 0, 1]], "xyxy", "shape"), ([], "yxyx", "layout")],
)
def test_bad_conversions_name_their_cause(boxes, source, cause):
    with pytest.raises(InputError, match=cause):
        convert_boxes(boxes, source)


@pytest.mark.parametrize(
    ("kind", "oracle"),
    [
        ("iou", torchvision.ops.box_iou),
        ("giou", torchvision.ops.generalized_box_iou),
        ("diou", torchvision.ops.distance_box_iou),
        ("ciou", torchvision.ops.complete_box_iou),
    ],
)
def test_overlaps_equal_torchvision(kind, oracle):
    a, b = random_boxes(40, 1), random_boxes(30, 2)
    np.testing.assert_allclose(box_iou(a, b, kind), oracle(torch.tensor(a), torch.tensor(b)), atol=1e-6)


def test_ciou_has_torchvisions_gradient():
    boxes, truth = torch.tensor(random_boxes(50, 3), requires_grad=True), torch.tensor(random_boxes(50, 4))
    ours = torch.autograd.grad((1 - overlap(boxes, truth, "ciou", torch)).sum(), boxes)
    theirs = torch.autograd.grad(torchvision.ops.complete_box_iou_loss(boxes, truth).sum(), boxes)
    torch.testing.assert_close(ours, theirs, atol=1e-6, rtol=1e-4)


@pytest.mark.parametrize("kind", ["iou", "giou", "diou", "ciou"])
def test_empty_and_flat_boxes_give_no_nan(kind):
    assert box_iou([], [[0, 0, 1, 1]], kind).shape == (0, 1)
    assert box_iou([[5, 5, 5, 5]], [[5, 5, 5, 5]], kind).tolist() == [[0]]
