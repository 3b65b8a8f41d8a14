from dataclasses import replace

import numpy as np
import pytest
from skimage import data

import boxwright as bw
from boxwright.classical.viola_jones.boosting import Booster, integral_image, normalised_integrals
from boxwright.classical.viola_jones.cascade import PASSED, Integrals
from boxwright.classical.viola_jones.haar import all_features
from boxwright.classical.viola_jones.training import run_stages

GREY = data.camera()[100:141, 200:275].copy()


def test_the_integral_image():
    values = np.arange(1, 10, dtype=np.uint8).reshape(3, 3)
    expected = [[1, 3, 6], [5, 12, 21], [12, 27, 45]]
    table = Integrals(values, stride=1).tables(tilted=False)[0, 1:, 0, 1:4]
    assert table.tolist() == integral_image(values).tolist() == expected
    assert table[2, 2] - table[0, 2] - table[2, 0] + table[0, 0] == 28


def test_a_24_pixel_window_has_the_known_number_of_features_and_all_ignore_brightness():
    rectangles, weights = all_features(24, 24)
    assert len(np.unique(rectangles.reshape(-1, 12), axis=0)) == 162_336
    assert not (rectangles[..., 2] * rectangles[..., 3] * weights).sum(axis=1).any()
    assert (rectangles[..., :2] + rectangles[..., 2:]).max() == 24


def haar(window, rectangles, weights, tilted=False):
    """A feature's value, pixel by pixel."""
    rows, columns = np.indices(window.shape)
    total = 0.0
    for (x, y, w, h), weight in zip(rectangles, weights, strict=True):
        if tilted:
            along, across = rows - y + columns - x + 1, rows - y - columns + x - 1
            inside = (along >= 0) & (along < 2 * w) & (across >= 0) & (across < 2 * h)
        else:
            inside = (columns >= x) & (columns < x + w) & (rows >= y) & (rows < y + h)
        total += weight * window[inside].sum()
    return total / (window[1:-1, 1:-1].std() * window[1:-1, 1:-1].size)


def passes(cascade, window):
    def vote(node):
        value = haar(window, cascade.rectangles[node], cascade.weights[node], cascade.tilted[node])
        side = int(value >= cascade.splits[node])
        return (
            cascade.votes[node, side]
            if cascade.children[node, side] < 0
            else vote(cascade.children[node, side])
        )

    score = 0
    if window[1:-1, 1:-1].std() <= cascade.contrast[0]:
        return False
    for stage, nodes in enumerate(np.split(np.arange(len(cascade.splits)), cascade.ends[:-1])):
        score = score * cascade.carries[stage] + sum(
            vote(node) for node in nodes if node not in cascade.children
        )
        if score < cascade.thresholds[stage]:
            return False
    return True


def passing_corners(cascade, stride=1):
    return {tuple(corner) for corner in cascade.scan(Integrals(GREY, stride), PASSED)[0].tolist()}


@pytest.mark.parametrize("stride", [1, 2])
def test_the_kernel_agrees_with_a_loop_over_pixels(random_cascade, stride):
    random_cascade.children[[2, 8]] = (1, -1), (6, 7)
    random_cascade.rectangles[3], random_cascade.weights[3] = (
        [(5, 1, 4, 4), (5, 1, 2, 4), (0, 0, 0, 0)],
        (-1, 2, 0),
    )
    cascade = replace(random_cascade, tilted=np.arange(15) == 3)
    corners = [(x, y) for y in range(0, 32, stride) for x in range(0, 64, stride)]
    expected = {(x, y) for x, y in corners if passes(cascade, GREY[y : y + 10, x : x + 12].astype(float))}
    assert 20 < len(expected) < len(corners) / 2
    assert passing_corners(cascade, stride) == expected


def test_training_sees_what_detection_sees(random_cascade):
    windows = np.lib.stride_tricks.sliding_window_view(GREY, (10, 12)).reshape(-1, 10, 12)
    passed = run_stages(random_cascade, normalised_integrals(windows))[0] & (
        windows[:, 1:-1, 1:-1].std((1, 2)) > 5
    )
    assert {(index % 64, index // 64) for index in np.flatnonzero(passed)} == passing_corners(random_cascade)


def test_boosting_tells_faces_from_background():
    windows = (data.lfw_subset() * 255).astype(np.uint8)
    tables, positive = normalised_integrals(windows), np.arange(200) < 100
    rectangles, weights = (each[::400].copy() for each in all_features(25, 25))
    booster = Booster(tables, positive, np.zeros(200), rectangles, weights)
    errors = []
    for _ in range(12):
        booster.add_stump(fitted=np.ones(200, bool))
        errors.append(np.mean((booster.scores > 0) != positive))
    assert 0 == errors[-1] < errors[0] < 0.2


RECTS = "<rects><_>0 0 8 8 -1.</_><_>0 4 8 4 2.</_></rects>"
UPRIGHT = "<rects><_>0 0 8 8 -1.</_><_>4 0 4 8 2.</_></rects><tilted>0</tilted>"
NEW = f"""<?xml version="1.0"?><opencv_storage><cascade><featureType>HAAR</featureType>
<height>8</height><width>8</width><stages><_><stageThreshold>0.5</stageThreshold><weakClassifiers>
<_><internalNodes>0 1 0 0.6 -1 -2 1 0.1</internalNodes><leafValues>-1 2 -3</leafValues></_>
</weakClassifiers></_></stages><features><_>{RECTS}</_><_>{UPRIGHT}</_></features></cascade></opencv_storage>"""
OLD = f"""<opencv_storage><edge type_id="opencv-haar-classifier"><size>8 8</size><stages><_><trees><_>
<_><feature>{RECTS}</feature><threshold>0.6</threshold><left_val>-1</left_val><right_node>1</right_node></_>
<_><feature>{UPRIGHT}</feature><threshold>0.1</threshold><left_val>2</left_val><right_val>-3</right_val></_>
</_></trees><stage_threshold>0.5</stage_threshold><next>-1</next></_></stages></edge></opencv_storage>"""


@pytest.mark.parametrize("text", [NEW, OLD], ids=["new", "old"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_opencv_files_with_trees(tmp_path, text, encoding):
    (file := tmp_path / "haarcascade_edge.XML").write_text(text, encoding)
    detector = bw.load(file)
    expected = set()
    for y, x in np.ndindex(34, 68):
        w = GREY[y : y + 8, x : x + 8].astype(float)
        std = w[1:-1, 1:-1].std()
        if (
            std > 10
            and w[4:].sum() - w[:4].sum() >= 21.6 * std
            and w[:, 4:].sum() - w[:, :4].sum() < 3.6 * std
        ):
            expected.add((x, y))
    assert list(detector.names) == ["edge"]
    assert len(expected) > 20
    assert passing_corners(detector.models[0]) == expected


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("0 4 8 4 2.", "0 5 8 4 2.", "outside the window"),
        ("0 4 8 4 2.", "-1 4 8 4 2.", "outside the window"),
        ("0 4 8 4 2.", "0 4 8", "five numbers"),
        ("0 1 0 0.6", "0 7 0 0.6", "node"),
        ("-1 -2 1 0.1", "1 -2 1 0.1", "node"),
        ("0 1 0 0.6", "0 1 9 0.6", "missing"),
        ("0.6", "nan", "not finite"),
        (">HAAR<", ">LBP<", "LBP"),
        ("<width>8", "<width>80000", "window must be"),
        ("stages>", "layers>", "no stages"),
        ("</opencv_storage>", "", "no element found"),
    ],
)
def test_a_broken_cascade_is_named(tmp_path, old, new, message):
    (file := tmp_path / "broken.xml").write_text(NEW.replace(old, new))
    with pytest.raises(bw.InputError, match=f"broken.xml.*{message}"):
        bw.load(file)
