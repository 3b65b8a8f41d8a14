import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from boxwright import Evaluator
from boxwright.metrics.neighbours import first_reaching, left_to_right

NUMBERS = st.integers(0, 20)


@given(st.lists(st.tuples(NUMBERS, NUMBERS, st.integers(0, 2)), min_size=1, max_size=40), NUMBERS)
def test_a_stretch_begins_at_the_first_object_that_reaches_the_edge(objects, edge):
    lefts, widths, groups = np.array(objects).T
    order, reach = left_to_right(np.stack([lefts, lefts, lefts + widths, lefts], 1).astype(float), groups)
    assert sorted(order) == list(range(len(objects)))
    assert list(zip(groups[order], lefts[order], strict=True)) == sorted(zip(groups, lefts, strict=True))
    for group in range(3):
        first, last = np.searchsorted(groups[order], [group, group + 1])
        reaching = (place for place in range(first, last) if (lefts + widths)[order[place]] >= edge)
        assert first_reaching(reach, first, last, float(edge)) == next(reaching, last)


def test_of_equally_close_objects_a_mistake_names_the_first_in_the_file_not_the_leftmost():
    evaluator = Evaluator(["cat"])
    evaluator.add([[5, 0, 15, 10]], [0.9], [0], [[10, 0, 20, 10], [0, 0, 10, 10]], [0, 0])
    assert evaluator.result().mistakes.targets.tolist() == [0]
