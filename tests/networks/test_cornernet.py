import pytest
import torch

from boxwright.networks.cornernet import CornerMaps, pair_corners, pull_and_push
from boxwright.nn.grid import Grid
from boxwright.nn.network import Targets


def maps(*corners):
    """Corners of row, column, label and embedding, on 10 x 10 cells of 8 pixels."""
    logits, embeddings = torch.full((1, 2, 10, 10), -30.0), torch.zeros(1, 100, 2)
    for row, column, label, embedding in corners:
        logits[0, label, row, column] = 5
        embeddings[0, 10 * row + column] = embedding
    return CornerMaps(logits, Grid([logits], [8]).centres[None], embeddings)


def found(top_left, bottom_right):
    boxes, scores, labels = pair_corners(top_left, bottom_right, 20)
    return sorted(zip(boxes[scores > 0.1].tolist(), labels[scores > 0.1].tolist(), strict=True))


def test_embeddings_decide_which_corners_belong_together():
    starts = maps((0, 0, 1, 0.0), (2, 2, 1, 1.0))
    crossing, nested = maps((6, 6, 1, 0.0), (8, 8, 1, 1.0)), maps((6, 6, 1, 1.0), (8, 8, 1, 0.0))
    assert found(starts, crossing) == [([4, 4, 52, 52], 1), ([20, 20, 68, 68], 1)]
    assert found(starts, nested) == [([4, 4, 68, 68], 1), ([20, 20, 52, 52], 1)]


@pytest.mark.parametrize("end", [(8, 8, 0, 0.0), (2, 8, 1, 0.0), (8, 2, 1, 0.0)], ids=str)
def test_corners_of_two_classes_or_the_wrong_way_round_make_no_box(end):
    assert found(maps((4, 4, 1, 0.0)), maps(end)) == []


def test_pull_joins_an_objects_corners_and_push_parts_the_objects_of_a_picture_and_class():
    embeddings = torch.tensor([[0.0, 0.4], [0.5, 0.5], [3, 3], [0.2, 0.2], [0.2, 0.2]])[..., None]
    picture, labels = torch.tensor([0, 0, 0, 1, 0]), torch.tensor([0, 0, 0, 0, 1])
    objects = Targets(picture, torch.zeros(5, 4), labels, torch.zeros(5, dtype=torch.bool))
    pull, push = pull_and_push(embeddings, torch.full((5, 2), 0.5), objects)
    assert pull.item() == pytest.approx(0.2)
    # The first two are 0.3 apart, and each has two rivals.
    assert push.item() == pytest.approx(2 * (1 - 0.3) / 2)
