import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from boxwright import Detections, InputError, box_iou, nms
from boxwright.core import nms as nms_module
from boxwright.core.nms import suppress

LIMITS = st.sampled_from([0.0, 0.1, 0.25, 0.3, 0.5, 0.6, 0.75, 0.95])
SEEDS = st.integers(0, 2**32 - 1)


def scene(seed, most=200):
    """Boxes on a lattice (exact ties in IoU), in clusters, or of wildly mixed sizes; scores often tie."""
    random = np.random.default_rng(seed)
    count = random.integers(0, most)
    if seed % 3 == 0:
        corners, sizes = random.integers(-8, 8, (count, 2)), random.integers(0, 11, (count, 2))
    elif seed % 3 == 1:
        corners = random.uniform(-500, 500, (10, 2))[random.integers(0, 10, count)]
        corners, sizes = corners + random.normal(0, 8, (count, 2)), random.uniform(30, 70, (count, 2))
    else:
        sizes = np.exp(random.uniform(-4, 9, (count, 1)) + random.normal(0, 0.5, (count, 2)))
        corners = sizes * random.normal(-0.5, 0.3, (count, 2))
    scores = random.integers(1, 20, count) / 20 if seed % 2 else random.random(count)
    return Detections(np.hstack([corners, corners + sizes]), scores, random.integers(0, 3, count))


def by_definition(found, method, iou, agnostic, threshold):
    """Each method as its paper states it: (index, box, score) of what stays."""
    overlaps = box_iou(found.boxes, found.boxes)
    close = (overlaps > iou) & (agnostic | (found.labels[:, None] == found.labels))
    scores = found.scores.astype(float)
    ranked = [i for i in np.argsort(-scores, kind="stable") if found.scores[i] >= threshold]
    if method == "one-pass":
        return [
            (i, found.boxes[i], scores[i]) for n, i in enumerate(ranked) if not close[i, ranked[:n]].any()
        ]
    result = []
    while ranked:
        best = max(ranked, key=scores.__getitem__)
        ranked.remove(best)
        near = [i for i in ranked if close[best, i]]
        group = [best, *near] if method == "merge" else [best]
        result.append((best, np.average(found.boxes[group], 0, scores[group] + 1e-30), scores[best]))
        scores[near] *= 1 - overlaps[best, near] if method == "soft" else 0
        ranked = [i for i in ranked if i not in near or (scores[i] > 0 and scores[i] >= threshold)]
    return result


@pytest.fixture(params=["table", "grid"], scope="module")
def either_way(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(nms_module, "_table_cells_left", 10**18 if request.param == "table" else 0)
        yield


@given(SEEDS, LIMITS, st.sampled_from(["greedy", "one-pass", "soft", "merge"]), st.booleans())
def test_every_method_follows_its_definition(either_way, seed, iou, method, agnostic):
    found = scene(seed)
    expected = by_definition(found, method, iou, agnostic, threshold=0.12)
    kept = suppress(found, method, iou, agnostic, threshold=0.12)
    assert kept.labels.tolist() == [found.labels[index] for index, _, _ in expected]
    np.testing.assert_allclose(kept.scores, [score for _, _, score in expected], rtol=1e-6)
    np.testing.assert_allclose(kept.boxes.ravel(), np.ravel([box for _, box, _ in expected]), 1e-5, 1e-5)


def test_greedy_equals_torchvision():
    torch, torchvision = pytest.importorskip("torch"), pytest.importorskip("torchvision")
    for seed in range(240):
        found, iou = scene(seed, most=1500), [0.0, 0.2, 0.3, 0.5, 0.6, 0.7, 0.9][seed % 7]
        # In float32 torchvision rounds an IoU of exactly 0.6 up, over the limit; the lattice has such pairs.
        kind = torch.float64 if seed % 3 == 0 else torch.float32
        boxes, scores = torch.tensor(found.boxes, dtype=kind), torch.tensor(found.scores, dtype=kind)
        assert (
            nms(found.boxes, found.scores, iou).tolist() == torchvision.ops.nms(boxes, scores, iou).tolist()
        )


@given(SEEDS, LIMITS, st.sampled_from([(1, 0), (1, -1e9), (1e25, 0), (1e-4, 0), (1, 1e15)]))
def test_classes_equal_a_loop_over_them_at_any_coordinates(seed, iou, placing):
    found = scene(seed)
    boxes = found.boxes.astype(float) * placing[0] + placing[1]
    expected = []
    for label in range(3):
        overlaps = box_iou(boxes, boxes) if placing[0] >= 1 else box_iou(boxes * 2**30, boxes * 2**30)
        kept = []
        for index in np.argsort(-found.scores, kind="stable"):
            if found.labels[index] == label and not (overlaps[index, kept] > iou).any():
                kept.append(index)
        expected += kept
    expected.sort(key=lambda index: (-found.scores[index], index))
    assert nms(boxes, found.scores, iou, labels=found.labels * 10**17 - 5).tolist() == expected


def test_the_worked_chain_tells_the_methods_apart(either_way):
    chain = Detections([[0, 0, 10, 10], [3, 0, 13, 10], [6, 0, 16, 10]], [0.9, 0.6, 0.5], [0, 0, 0])
    assert suppress(chain, "greedy").boxes[:, 0].tolist() == [0, 6]
    assert suppress(chain, "one-pass").boxes[:, 0].tolist() == [0]
    assert suppress(chain, "merge").boxes[:, 0] == pytest.approx([1.2, 6])
    assert suppress(chain, "soft").scores == pytest.approx([0.9, 0.5, 0.6 * (6 / 13) ** 2])
    assert len(suppress(chain, "none")) == len(suppress(chain, iou=1.0)) == 3


def test_two_equal_large_boxes_in_float16_become_one():
    assert nms(np.array([[0, 0, 300, 300]] * 2, np.float16), np.array([0.8, 0.9], np.float16)).tolist() == [1]


def test_the_lowest_index_wins_a_tie():
    assert nms([[0, 0, 5, 5]] * 100, [0.5] * 100).tolist() == [0]


@pytest.mark.parametrize("tenths", range(1, 10))
def test_an_iou_exactly_at_the_limit_is_kept(either_way, tenths):
    pair = Detections([[0, 0, 10, 10], [0, 0, 10, tenths]], [0.9, 0.8], [0, 0])
    assert len(nms(pair.boxes, pair.scores, tenths / 10)) == len(suppress(pair, iou=tenths / 10)) == 2
    assert len(nms(pair.boxes, pair.scores, tenths / 10 - 1e-9)) == 1


def test_nan_and_infinite_boxes_are_dropped_and_suppress_nothing():
    boxes = [[0, 0, 9, 9], [0, np.nan, 9, 9], [0, 0, np.inf, 9], [0, 0, 9, 9], [0, 0, 9, 9]]
    assert nms(boxes, [np.nan, 0.9, 0.8, 0.7, 0.6]).tolist() == [3]


def test_boxes_without_area_overlap_nothing(either_way):
    flat = Detections([[0, 0, 9, 9], [5, 5, 5, 5], [5, 5, 5, 5], [8, 8, 1, 1]], [0.9, 0.8, 0.7, 0.6], [0] * 4)
    assert len(suppress(flat, iou=0.0)) == 4


def test_empty_input_and_named_classes():
    assert nms([], []).tolist() == []
    assert nms([[0, 0, 5, 5]] * 3, [3, 2, 1], labels=["cat", "dog", "cat"]).tolist() == [0, 1]


@pytest.mark.parametrize(
    "arguments",
    [
        ([[0, 0, 1]], [1]),
        ([[0, 0, 1, 1]], [1, 2]),
        ([[0, 0, 1, 1]], [1], 50),
        ([[0, 0, 1, 1]], [1], 0.5, [1, 2]),
    ],
)
def test_bad_input_is_refused(arguments):
    with pytest.raises(InputError):
        nms(*arguments)


def test_threads_get_the_same_answers():
    scenes = [scene(seed, most=3000) for seed in range(16)]
    alone = [nms(found.boxes, found.scores).tolist() for found in scenes]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda found: nms(found.boxes, found.scores).tolist(), scenes)) == alone


def test_ordinary_pictures_never_load_numba():
    code = (
        "import sys; from boxwright.core.nms import Detections, suppress;"
        "from boxwright.core import nms; nms._table_cells_left = 1;"
        "kept = suppress(Detections([[0, 0, 9, 9]] * 300, [1] * 300, [0] * 300));"
        "assert len(kept) == 1 and 'numba' not in sys.modules"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
