import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import savemat

import boxwright as bw
from boxwright.classical.dpm.deformation import add_best_placements, penalties
from boxwright.classical.dpm.features import MIRRORED, cell_features
from boxwright.classical.gradients import cell_histograms
from boxwright.classical.pyramid import Level, Pyramid
from boxwright.media.pictures import read_picture


@pytest.fixture(scope="module")
def person(shared_data):
    return bw.load(shared_data / "dpm" / "inriaperson_final.mat")


@given(st.integers(1, 5), st.integers(1, 20), st.integers(0, 6), st.integers(0, 6))
def test_the_distance_transform_agrees_with_trying_every_shift(rows, columns, left, top):
    random = np.random.default_rng([rows, columns, left, top])
    scores = random.standard_normal((2 * rows + top + rows % 3, 2 * columns + left - 1), np.float32)
    a, b, c, d = costs = random.uniform([0.01, -0.2, 0.01, -0.2], 0.2)
    expected = np.full((rows, columns), -np.inf)
    for y, x, dy, dx in itertools.product(range(rows), range(columns), range(-4, 5), range(-4, 5)):
        if 0 <= (v := 2 * y + top + dy) < len(scores) and 0 <= (u := 2 * x + left + dx) < scores.shape[1]:
            expected[y, x] = max(expected[y, x], scores[v, u] - a * dx**2 - b * dx - c * dy**2 - d * dy)
    totals = np.ones((rows, columns), np.float32)
    add_best_placements(scores, penalties(costs), left, top, totals)
    np.testing.assert_allclose(totals, expected + 1, atol=1e-5)


def test_features_follow_the_paper(astronaut):
    planes = astronaut[60:108, 100:300].transpose(2, 0, 1).copy()
    signed = cell_histograms(planes, 8, 6, 25, signed=True)[..., :25]
    both = np.concatenate([signed, signed[:9] + signed[9:]])
    energy, features = (both[18:] ** 2).sum(axis=0), cell_features(planes, 8, 6, 25, border=2)
    for y, x in itertools.product(range(1, 5), range(1, 24)):
        blocks = [energy[v : v + 2, u : u + 2].sum() for u in (x, x - 1) for v in (y, y - 1)]
        table = np.minimum(both[:, y, x, None] / np.sqrt(np.add(blocks, 1e-4)), 0.2)
        expected = [*table.sum(axis=1) / 2, *table[:18].sum(axis=0) / 18**0.5, 0]
        np.testing.assert_allclose(features[:, y + 2, x + 2], expected, atol=1e-5)
    features[:, 3:7, 3:26] = np.eye(32)[31, :, None, None]
    assert (features == np.eye(32)[31, :, None, None]).all()


def test_mirroring_the_picture_permutes_the_features():
    # No gradient is exactly vertical, which would lie between two bins.
    planes = (np.random.default_rng(0).integers(0, 120, (1, 48, 48)) * 2 + np.arange(48) // 2 % 2).astype(
        np.uint8
    )
    straight, mirrored = (cell_features(each, 8, 6, 6) for each in (planes, planes[..., ::-1].copy()))
    np.testing.assert_allclose(mirrored, straight[MIRRORED, :, ::-1], atol=1e-5)


def test_a_windows_vector_gives_its_score(person, astronaut):
    model = person.models[1]
    features = model.describe(Level(Pyramid(read_picture(astronaut), False), 0.3), person.search)
    corners, scores = model.scan(features, -100)
    weights = np.concatenate([model.root.ravel(), model.parts.ravel(), model.costs.ravel()])
    assert len(scores) > 5
    np.testing.assert_allclose(model.cut(features, corners) @ weights + model.biases[1], scores, atol=1e-4)


def test_a_mirrored_component_is_read_as_the_mirror_of_its_twin(person):
    left, right = person.models
    np.testing.assert_array_equal(right.parts, left.parts[:, MIRRORED, :, ::-1])
    np.testing.assert_array_equal(right.costs, left.costs * [1, -1, 1, 1])
    np.testing.assert_array_equal(right.anchors[:, 0], 10 - 6 - left.anchors[:, 0])


def test_the_voc_person_model_finds_the_astronaut(shared_data, astronaut):
    found = bw.load(shared_data / "dpm" / "person_final.mat").detect(astronaut[::3, ::3], threshold=0.1)
    assert found.class_names[0] == "person"
    assert bw.box_iou(found.boxes[:1], np.array([20, 15, 365, 512]) / 3) > 0.5


def test_other_matlab_files_are_named(shared_data, tmp_path):
    savemat(tmp_path / "other.mat", {"x": 1})
    savemat(tmp_path / "odd.mat", {"model": {"type": "M"}})
    (tmp_path / "cut.mat").write_bytes((shared_data / "dpm" / "car_final.mat").read_bytes()[:9000])
    for name in ("other.mat", "odd.mat", "cut.mat"):
        with pytest.raises(bw.InputError, match=name):
            bw.load(tmp_path / name)
