from itertools import permutations

import torch

from boxwright.networks.sequential import (
    NOBODY,
    REACH,
    Sequential,
    copies,
    distance,
    match_steps,
    objects_by_region,
)
from boxwright.nn.coders import boxes_around
from boxwright.nn.grid import Grid, contains
from boxwright.nn.network import Targets

GRID = Grid([torch.empty(1, 1, 3, 5)], [16])
FRONT, BEHIND, NOTHING = [10.0, 0, 40, 50], [15.0, 2, 45, 52], [0.0, 0, 1, 1]  # the first two have IoU 0.67


def targets(boxes, picture=None, ignored=False):
    zeros = torch.zeros(len(boxes), dtype=torch.long)
    return Targets(zeros if picture is None else picture, boxes, zeros, zeros.bool() | ignored)


def test_regions_hold_their_nearest_objects():
    random = torch.manual_seed(0)
    centres, pictures = torch.rand(40, 2, generator=random) * torch.tensor([80, 48]), torch.arange(40) % 2
    found = objects_by_region(GRID, targets(boxes_around(centres, torch.tensor(9.0)), pictures), 3)
    expected = []
    for picture in range(2):
        for cell, middle in enumerate(GRID.centres):
            away = (centres - middle).abs().amax(1).tolist()
            near = [row for row in range(picture, 40, 2) if away[row] <= REACH * 16]
            if near:
                expected.append((picture, cell, [*sorted(near, key=away.__getitem__), NOBODY, NOBODY][:3]))
    assert list(zip(*(column.tolist() for column in found), strict=True)) == expected


def test_matching_minimises_misses_then_rank_then_distance():
    random = torch.manual_seed(0)
    truth, boxes = (
        boxes_around(30 * each[..., :2], 15 + 15 * each[..., 2:])
        for each in torch.rand(2, 60, 4, 4, generator=random)
    )
    counts = torch.arange(60) % 4 + 1
    masks = match_steps(truth, torch.arange(4) < counts[:, None], boxes)
    for objects, emitted, count, mask in zip(truth, boxes, counts.tolist(), masks, strict=True):

        def cost(steps, objects=objects[:count], emitted=emitted):
            chosen = emitted[list(steps)]
            misses = (~contains(objects, (chosen[:, :2] + chosen[:, 2:]) / 2)).sum().item()
            return misses, sum(steps), distance(objects, chosen).sum().item()

        found, best = cost(mask.nonzero()[:, 1].tolist()), min(map(cost, permutations(range(4), count)))
        assert found[:2] == best[:2]
        assert abs(found[2] - best[2]) < 1e-3


def stitched(emitted):
    """`emitted` maps a region to its (box, score) pairs. Returns the scores that are left."""
    boxes, scores = torch.tensor(NOTHING).repeat(1, 15, 3, 1), torch.zeros(1, 15, 3)
    for region, sequence in emitted.items():
        for step, (box, score) in enumerate(sequence):
            boxes[0, region, step], scores[0, region, step] = torch.tensor(box), score / 100
    kept = scores[~copies(boxes, scores, GRID, 3) & (scores > 0)]
    return sorted(round(100 * score) for score in kept.tolist())


def test_a_region_never_cancels_its_own_boxes():
    assert stitched({6: [(FRONT, 90), (FRONT, 80)]}) == [80, 90]


def test_a_pair_that_four_regions_emit_in_any_order_is_kept_once():
    emitted = {
        1: [(FRONT, 90), (BEHIND, 50)],
        2: [(BEHIND, 80), (FRONT, 70)],
        6: [(FRONT, 85), (BEHIND, 75)],
        7: [(BEHIND, 60)],
    }
    assert stitched(emitted) == [80, 90]


def test_a_box_cancels_only_one_of_its_neighbours():
    assert stitched({1: [(FRONT, 95)], 2: [(BEHIND, 80), (FRONT, 70)]}) == [80, 95]


def test_of_equal_copies_one_stays_and_other_objects_are_untouched():
    assert stitched({1: [(FRONT, 80)], 2: [(FRONT, 80)], 3: [([50.0, 0, 70, 20], 40)]}) == [40, 80]


def test_no_box_outscores_the_step_before_it():
    torch.manual_seed(0)
    network = Sequential(1, False).eval()
    torch.nn.init.normal_(network.go_on.weight)
    torch.nn.init.normal_(network.from_memory.weight)  # so that the steps differ
    torch.nn.init.normal_(network.from_region.bias)
    torch.nn.init.constant_(network.go_on.bias, -30)  # too faint for stitching to act
    with torch.no_grad():
        pictures = torch.randint(256, (1, 64, 64, 3), dtype=torch.uint8)
        raw, scores = network.go_on(network.unroll(pictures)[1])[0, ..., 0], network(pictures)[1].view(-1, 4)
    assert (raw.diff() > 0).any()
    torch.testing.assert_close(scores.log(), raw.cummin(1).values)


def test_an_ignored_region_is_not_background():
    network, pictures = Sequential(1, False).eval(), torch.zeros(1, 64, 64, 3, dtype=torch.uint8)
    everything = torch.tensor([[0.0, 0, 64, 64]])
    assert network.loss(pictures, targets(everything, ignored=True)) == 0
    assert network.loss(pictures, targets(everything[:0])) > 0
