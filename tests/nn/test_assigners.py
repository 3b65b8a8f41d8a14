import torch

from boxwright.nn.assigners import assign_task_aligned
from boxwright.nn.coders import boxes_from_distances
from boxwright.nn.grid import Grid, flatten_levels
from boxwright.nn.network import Targets

MAPS = [torch.zeros(1, 1, 8, 12), torch.zeros(1, 1, 4, 6)]
GRID = Grid(MAPS, [8, 16])


def assign(truth, boxes=None):
    truth = torch.tensor(truth, dtype=torch.float32).view(-1, 4)
    zeros = torch.zeros(len(truth), dtype=torch.long)
    boxes = boxes_from_distances(GRID.centres, GRID.strides.expand(-1, 4)) if boxes is None else boxes
    logits = torch.zeros(1, len(boxes), 1)
    return assign_task_aligned(GRID, boxes[None], logits, Targets(zeros, truth, zeros, zeros.bool()))


def test_cells_are_in_the_order_of_the_flattened_maps():
    maps = [level.clone() for level in MAPS]
    maps[1][0, 0, 1, 4] = 1
    assert GRID.centres[flatten_levels(maps).argmax()].tolist() == [72, 24]


def test_the_cell_with_the_exact_box_should_score_one():
    found = assign([[16, 16, 32, 32]], boxes_from_distances(GRID.centres, GRID.strides.expand(-1, 4) / 2))
    assert GRID.centres[found.cell[found.quality.argmax()]].tolist() == [24, 24]
    assert found.quality.max() == 1


def test_a_box_between_cell_centres_and_one_in_the_corner_get_positives():
    assert set(assign([[7, 7, 9, 9], [95, 63, 96, 64]]).target.tolist()) == {0, 1}


def test_no_cell_learns_two_objects():
    found = assign([[10, 10, 41, 40], [14, 13, 47, 45]])
    assert set(found.target.tolist()) == {0, 1}
    assert len(found.cell.unique()) == len(found.cell)


def test_no_objects_give_no_positives():
    assert len(assign([]).cell) == 0
