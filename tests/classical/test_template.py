import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from skimage import data, feature

import boxwright as bw
from boxwright.classical.template import detector_from_templates
from boxwright.classical.template.kernels import METHODS
from boxwright.classical.template.matching import score_map


def by_definition(window, template, method):
    i, t = window.astype(float), template.astype(float)
    with np.errstate(all="ignore"):
        value = {
            "ssd": ((i - t) ** 2).sum(),
            "mse": ((i - t) ** 2).mean(),
            "ncc": (i * t).sum() / (i.size * i.std() * t.std()),
            "zncc": ((i - i.mean()) * (t - t.mean())).sum() / (i.size * i.std() * t.std()),
            "cosine": (i * t).sum() / np.sqrt((i * i).sum() * (t * t).sum()),
        }[method]
    return value if np.isfinite(value) else 0


@given(
    st.sampled_from(METHODS),
    st.tuples(st.integers(2, 9), st.integers(2, 9), st.integers(0, 8), st.integers(0, 8)),
    st.sampled_from([(), (3,), (2,)]),
    st.sampled_from([np.uint8, np.float32, np.int16]),
    st.booleans(),
)
def test_every_method_follows_its_formula(method, sizes, channels, dtype, masked):
    height, width, rows, columns = sizes
    random = np.random.default_rng(sizes)
    image = random.uniform(0, 255, (height + rows, width + columns, *channels)).astype(dtype)
    template = random.uniform(0, 255, (height, width, *channels)).astype(dtype)
    mask = random.random((height, width)) < (0.6 if masked else 1)
    mask[0] = True
    expected = [
        [
            by_definition(image[y : y + height, x : x + width][mask], template[mask], method)
            for x in range(columns + 1)
        ]
        for y in range(rows + 1)
    ]
    scores = bw.match_template(image, template, method, mask=mask if masked else None)
    np.testing.assert_allclose(scores, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("side", [16, 64, 256])
@pytest.mark.parametrize("colour", [False, True])
def test_zncc_agrees_with_scikit_image(astronaut, side, colour):
    image = (
        astronaut[150:, 130:] if colour else data.camera()
    )  # the astronaut has nearly flat black beside white
    template = image[40 : 40 + side, 100 : 100 + side]
    expected = feature.match_template(image.astype(float), template.astype(float)).squeeze()
    assert np.abs(bw.match_template(image, template) - expected).max() < 1e-4


def test_a_faint_window_beside_strong_contrast_keeps_its_digits():
    random = np.random.default_rng(0)
    image = np.zeros((200, 200), np.uint8)
    image[:, 100:], image[20:180:17, 10:80:19] = random.choice([0, 255], (200, 100)), 1
    template = random.integers(0, 256, (16, 16), np.uint8)
    expected = feature.match_template(image.astype(float), template.astype(float))
    assert np.abs(bw.match_template(image, template) - expected).max() < 1e-5


def test_cosine_is_opencvs_ccorr_normed():
    image = data.coins()
    expected = cv2.matchTemplate(image, image[170:220, 75:130], cv2.TM_CCORR_NORMED)
    np.testing.assert_allclose(
        bw.match_template(image, image[170:220, 75:130], "cosine"), expected, atol=1e-4
    )


@pytest.mark.parametrize(
    ("method", "gain", "offset", "same"),
    [
        ("ncc", 3, 0, True),
        ("ncc", 1, 40, False),
        ("zncc", 3, 40, True),
        ("zncc", 1e-40, 0, True),
        ("ssd", 3, 0, False),
    ],
)
def test_what_each_method_ignores(method, gain, offset, same):
    image = data.coins()[:90, :120].astype(float)
    before, after = (
        bw.match_template(each, image[30:70, 20:70], method) for each in (image, gain * image + offset)
    )
    assert np.allclose(before, after, rtol=1e-4, atol=1e-5) == same


@pytest.mark.parametrize("method", ["ncc", "zncc"])
@pytest.mark.parametrize("dtype", [np.uint8, np.float64])
def test_a_flat_template_is_refused_and_a_flat_window_scores_zero(method, dtype):
    image = (data.coins()[:80, :80] / 1.1).astype(dtype)
    image[:40, :40] = image[0, 0]
    with pytest.raises(bw.InputError, match="flat"):
        bw.match_template(image, image[:9, :9], method)
    scores = bw.match_template(image, image[50:60, 50:60], method)
    assert np.isfinite(scores).all()
    assert not scores[:31, :31].any()
    assert bw.match_template(image, image[:9, :9], "ssd")[0, 0] == pytest.approx(0, abs=1e-3)


@pytest.mark.parametrize(
    ("template", "options", "message"),
    [
        (np.eye(30), {}, "does not fit"),
        (np.ones((3, 3, 3)), {}, "channels"),
        (np.full((3, 3), np.nan), {}, "not finite"),
        (np.ones(3), {}, "must be"),
        (np.eye(3), {"method": "sad"}, "choose from"),
        (np.eye(3), {"mask": np.zeros((3, 3))}, "hides"),
        (np.eye(3), {"mask": np.ones((2, 3))}, "mask has shape"),
    ],
)
def test_bad_input_is_named(template, options, message):
    with pytest.raises(bw.InputError, match=message):
        bw.match_template(np.eye(20), template, **options)


def test_several_templates_at_several_sizes_and_shapes(astronaut, tmp_path):
    face, badge = astronaut[70:170:2, 180:270:2], astronaut[320:400:2, 130:210:2]
    Image.fromarray(face).save(tmp_path / "face.png")
    Image.fromarray(badge).save(tmp_path / "badge.png")
    scene = np.dstack([data.gravel()[:150, :260]] * 3)
    placed = [
        (face, 10, 10, 45, 50),
        (face, 70, 60, 58, 65),
        (badge, 150, 20, 40, 40),
        (badge, 180, 90, 60, 40),
    ]
    for pixels, x, y, width, height in placed:
        scene[y : y + height, x : x + width] = cv2.resize(pixels, (width, height))

    found = detector_from_templates([tmp_path / "face.png", tmp_path / "badge.png"], aspects=(1, 1.5)).detect(
        scene
    )
    found = found[np.argsort(found.boxes[:, 0])]
    assert found.class_names == ["face", "face", "badge", "badge"]
    assert bw.box_iou(found.boxes, [(x, y, x + w, y + h) for _, x, y, w, h in placed]).diagonal().min() > 0.9
    assert found.boxes[0].tolist() == [10, 10, 55, 60]
    assert found.scores[0] == pytest.approx(1, abs=1e-4)


def test_transparent_pixels_do_not_count(astronaut, tmp_path):
    cut_out = np.zeros((60, 60, 4), np.uint8)
    cut_out[15:45, 15:45] = np.dstack([astronaut[95:125, 195:225], np.full((30, 30), 255)])
    Image.fromarray(cut_out).save(tmp_path / "eye.png")
    found = detector_from_templates(tmp_path / "eye.png", scales=(1, 1)).detect(astronaut[:200, :300])
    assert found.boxes[0].tolist() == [180, 80, 240, 140]
    assert found.scores[0] == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize("masked", [False, True])
def test_a_mean_per_channel_is_opencvs_ccoeff_normed(masked):
    image = data.chelsea()[60:160, 120:260]
    template = image[30:62, 40:80]
    mask = np.random.default_rng(0).random(template.shape[:2]) < 0.7 if masked else None
    expected = cv2.matchTemplate(
        image, template, cv2.TM_CCOEFF_NORMED, mask=mask.astype(np.uint8) if masked else None
    )
    planes, pattern = (np.array(cv2.split(each)) for each in (image, template))
    np.testing.assert_allclose(
        score_map(planes, pattern, mask, "zncc", per_channel=True), expected, atol=1e-3
    )


def test_bare_board_of_the_templates_colour_is_no_match():
    board = np.full((120, 160, 3), (30, 120, 50), np.uint8)
    board[40:70, 60:90] += (data.gravel()[:30, :30, None] // 3).astype(np.uint8)
    found = detector_from_templates(board[35:75, 55:95]).detect(board)
    assert found.boxes.tolist() == [[55, 35, 95, 75]]


def test_an_exact_copy_scores_one_in_a_picture_too_large_to_enlarge_fully():
    strip = np.dstack([np.tile(data.gravel()[:24], (1, 14))] * 3)
    found = detector_from_templates(strip[2:22, 100:120]).detect(strip)
    assert found.scores[:14] == pytest.approx([1] * 14, abs=1e-4)


def test_a_flat_template_file_is_named(tmp_path):
    Image.new("RGB", (9, 9), "red").save(tmp_path / "blank.png")
    with pytest.raises(bw.InputError, match=r"blank\.png: the template is flat"):
        detector_from_templates(tmp_path / "blank.png")
