import warnings

import pytest
import torch

from boxwright.nn.corner_pooling import COLUMNS, ROWS, running_maximum


def test_a_worked_example():
    row = torch.tensor([2.0, 1, 3, 0, 2]).view(1, 1, 1, 5)
    assert running_maximum(row, COLUMNS, onwards=True).flatten().tolist() == [3, 3, 3, 2, 2]
    assert running_maximum(row, COLUMNS, onwards=False).flatten().tolist() == [2, 2, 3, 3, 3]


@pytest.mark.parametrize("onwards", [True, False])
@pytest.mark.parametrize("axis", [ROWS, COLUMNS])
def test_plain_and_traced_agree_with_a_loop_at_any_size(axis, onwards):
    def pool(features):
        return running_maximum(features, axis, onwards)

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        traced = torch.jit.trace(pool, torch.zeros(1, 1, 3, 3), check_trace=False)
    assert "cummax" not in str(traced.graph)
    for shape in [(1, 2, 1, 1), (2, 3, 5, 70), (1, 1, 300, 2)]:
        features = torch.randn(shape, generator=torch.manual_seed(0))
        lines = features.movedim(axis, 0)
        wanted = [(lines[at:] if onwards else lines[: at + 1]).amax(0) for at in range(len(lines))]
        assert torch.equal(pool(features), torch.stack(wanted, dim=axis))
        with torch.jit.optimized_execution(False):
            assert torch.equal(traced(features), pool(features))
