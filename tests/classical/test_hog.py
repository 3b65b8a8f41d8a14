import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal
from sklearn.svm import LinearSVC

from boxwright.classical.filters import correlate
from boxwright.classical.gradients import cell_histograms
from boxwright.classical.hog.features import hog_features
from boxwright.classical.svm import Svm


def plain_histograms(planes, cell, rows, columns, signed):
    values = planes.astype(float)
    dx, dy = values[:, 1:-1, 2:] - values[:, 1:-1, :-2], values[:, 2:, 1:-1] - values[:, :-2, 1:-1]
    gradients = dx + 1j * dy
    strongest = np.take_along_axis(gradients, (dx**2 + dy**2).argmax(axis=0)[None], 0)[0]
    position = np.angle(strongest, deg=True) % 360 / 20
    if signed:
        shares = np.arange(18)[:, None, None] == np.ceil(position - 0.5) % 18
    else:
        shares = (1 - np.abs((position - np.arange(9)[:, None, None] + 4) % 9 - 4.5)).clip(0)

    def tents(count, length):
        return (1 - np.abs((np.arange(1, length - 1) + 0.5) / cell - 0.5 - np.arange(count)[:, None])).clip(0)

    return tents(rows, planes.shape[1]) @ (shares * np.abs(strongest)) @ tents(columns, planes.shape[2]).T


@given(
    st.integers(8, 40), st.integers(18, 60), st.sampled_from([1, 3]), st.sampled_from([4, 8]), st.booleans()
)
def test_histograms_agree_with_plain_numpy(height, width, channels, cell, signed):
    planes = np.random.default_rng([height, width]).integers(0, 12, (channels, height, width), np.uint8)
    rows, columns = round(height / cell), round(width / cell)
    histograms = cell_histograms(planes, cell, rows, columns, signed)
    np.testing.assert_allclose(
        histograms[..., :columns], plain_histograms(planes, cell, rows, columns, signed), atol=0.01
    )


def test_blocks_are_normalised_by_l2_hys(astronaut):
    planes = astronaut[60:124, 100:300].transpose(2, 0, 1).copy()
    cells = plain_histograms(planes, 8, 8, 25, signed=False)
    blocks = np.concatenate([cells[:, :-1, :-1], cells[:, :-1, 1:], cells[:, 1:, :-1], cells[:, 1:, 1:]])
    clipped = np.minimum(blocks / np.sqrt((blocks**2).sum(axis=0) + 16**2), 0.2)
    np.testing.assert_allclose(
        hog_features(planes, 16), clipped / np.sqrt((clipped**2).sum(axis=0) + 0.01), atol=1e-4
    )
    assert not hog_features(np.full((3, 16, 16), 90, np.uint8), 16).any()


@given(st.integers(1, 5), st.integers(1, 5), st.integers(0, 12), st.integers(0, 30))
def test_filters_agree_with_scipy(height, width, rows, columns):
    random = np.random.default_rng([height, width, rows, columns])
    features = random.random((3, height + rows, width + columns), np.float32)
    weights = random.standard_normal((3, height, width), np.float32)
    np.testing.assert_allclose(
        correlate(features, weights), signal.correlate(features, weights, "valid")[0], atol=1e-4
    )


def test_the_svm_agrees_with_liblinear_and_keeps_its_bounds():
    random = np.random.default_rng(0)
    positives, negatives = random.normal(1.4, 1, (80, 6)), random.normal(1, 1, (200, 6))
    expected = LinearSVC(C=0.1, intercept_scaling=100).fit(
        np.vstack([positives, negatives]), np.arange(280) < 80
    )
    free, bounded = Svm(np.zeros(6), 0.1), Svm(np.zeros(6), 0.1, least=np.array([0.5] + [-np.inf] * 5))
    for svm in (free, bounded):
        svm.add_negatives([negatives.astype(np.float32)])
        svm.fit(positives.astype(np.float32))
    np.testing.assert_allclose(
        [*free.weights, free.bias], [*expected.coef_[0], *expected.intercept_], atol=0.01
    )
    assert free.weights[0] < bounded.weights[0] == pytest.approx(0.5)
