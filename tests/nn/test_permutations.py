import pytest
import torch
from scipy.optimize import linear_sum_assignment

from boxwright.nn.permutations import cheapest_matching


@pytest.mark.parametrize("size", [1, 2, 3, 4, 5])
def test_it_agrees_with_the_hungarian_method_also_under_autocast(size):
    costs = 50 + torch.randn(3, 20, size, size, generator=torch.manual_seed(size))
    with torch.autocast("cpu", torch.bfloat16):
        masks = cheapest_matching(costs, size)
    for table, mask in zip(costs.flatten(0, 1), masks.flatten(0, 1), strict=True):
        assert mask.nonzero().T.tolist() == [each.tolist() for each in linear_sum_assignment(table)]
