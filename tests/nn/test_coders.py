import torch

from boxwright.nn.coders import Distribution, boxes_from_distances, distances_from_boxes


def test_distances_invert():
    points, boxes = torch.tensor([[10.0, 20]]), torch.tensor([[4.0, 21, 13, 30]])
    assert distances_from_boxes(points, boxes).tolist() == [[6, -1, 3, 10]]
    assert torch.equal(boxes_from_distances(points, distances_from_boxes(points, boxes)), boxes)


def test_minimising_the_loss_makes_the_mean_the_wanted_number_within_range():
    distribution, wanted = Distribution([-1, 0, 2, 8]), torch.tensor([-3, -1, 0.5, 2, 6.5, 9])
    logits = torch.zeros(6, 4, requires_grad=True)
    optimizer = torch.optim.Adam([logits], 0.3, betas=(0.9, 0.9))
    for _ in range(150):
        optimizer.zero_grad()
        distribution.loss(logits, wanted).sum().backward()
        optimizer.step()
    torch.testing.assert_close(distribution(logits), wanted.clamp(-1, 8), atol=0.15, rtol=0)
