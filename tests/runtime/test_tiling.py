import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from boxwright import InputError
from boxwright.media.pictures import Picture
from boxwright.runtime.tiling import TiledDetector, tile_windows
from tests.scenes import BlobDetector, paint


def boxes_of(found):
    return sorted(map(tuple, found.boxes.round().astype(int).tolist()))


@given(st.integers(1, 900), st.integers(1, 900), st.integers(32, 400))
def test_tiles_cover_the_picture_and_overlap(width, height, tile):
    windows = np.array(tile_windows(width, height, tile))
    for axis, length in enumerate((width, height)):
        starts, ends = np.unique(windows[:, axis]), np.unique(windows[:, axis + 2])
        assert (starts[0], ends[-1]) == (0, length)
        assert (ends - starts == min(tile, length)).all()
        assert (ends[:-1] - starts[1:] >= 0.2 * tile - 1).all()


@pytest.mark.parametrize("whole_picture_sees_it", [True, False])
@pytest.mark.parametrize(
    "box",
    [(70, 20, 110, 40), (60, 60, 120, 120), (85, 20, 95, 30), (90, 20, 130, 50), (30, 120, 230, 140)],
    ids=["across a seam", "on a crossing", "within the overlap", "whole in one tile", "across three tiles"],
)
def test_an_object_on_seams_is_one_whole_box(box, whole_picture_sees_it):
    class TilesOnly(BlobDetector):
        def candidates(self, picture, threshold):
            return super().candidates(picture, threshold)[: None if picture.width == 100 else 0]

    detector = BlobDetector() if whole_picture_sees_it else TilesOnly()
    assert boxes_of(TiledDetector(detector, 100).detect(paint(260, 260, box))) == [box]


@pytest.mark.parametrize(
    "small", [(120, 120, 132, 132), (72, 110, 106, 122)], ids=["clear of seams", "on a seam"]
)
def test_a_small_object_inside_a_large_one_of_its_class_stays(small):
    pixels = paint(260, 260, (30, 30, 230, 230))
    pixels[small[1] - 3 : small[3] + 3, small[0] - 3 : small[2] + 3] = 0
    pixels |= paint(260, 260, small)
    found = TiledDetector(BlobDetector(smallest=0.08), 100).detect(pixels)
    assert boxes_of(found) == [(30, 30, 230, 230), small]


@given(st.integers(0, 10_000))
def test_tiles_find_exactly_the_objects_that_the_whole_picture_hides(seed):
    random = np.random.default_rng(seed)
    shift = random.integers(0, 50, 2)
    corners = np.mgrid[:7, :5].reshape(2, -1).T * 50 + shift + random.integers(0, 8, (35, 2))
    boxes = np.hstack([corners, corners + random.integers(8, 40, (35, 2)), random.integers(0, 3, (35, 1))])
    pixels, detector = paint(400, 300, *boxes), BlobDetector(smallest=0.075)
    assert len(detector.detect(pixels)) < 35
    found = TiledDetector(detector, 100).detect(pixels)
    assert boxes_of(found) == sorted(map(tuple, boxes[:, :4].tolist()))
    assert np.bincount(found.labels).tolist() == np.bincount(boxes[:, 4]).tolist()
    assert (np.diff(found.scores) <= 0).all()


def test_classes_are_not_merged_and_the_limit_on_boxes_is_per_tile():
    dots = [
        (x, y, x + 4, y + 4, channel)
        for x in range(0, 240, 10)
        for y in range(0, 240, 10)
        for channel in (0, 1)
    ]
    tiled = TiledDetector(BlobDetector(), 100)
    assert len(tiled.detect(paint(240, 240, *dots))) == len(dots) > 1000
    assert len(tiled.detect(paint(240, 240, *dots), max_detections=7)) == 7


def test_tiles_see_full_resolution_and_results_keep_the_picture(tmp_path):
    Image.fromarray(paint(1200, 800, (601, 403, 611, 413, 1))).save(
        tmp_path / "a.jpg", quality=100, subsampling=0
    )
    found = TiledDetector(BlobDetector(size=64, smallest=0.02), 400).detect(tmp_path / "a.jpg")
    assert boxes_of(found) == [(601, 403, 611, 413)]
    assert (found.width, found.height, found.image) == (1200, 800, str(tmp_path / "a.jpg"))


def test_reduced_empty_and_small_pictures():
    tiled = TiledDetector(BlobDetector(), 100)
    assert boxes_of(tiled.detect(Picture(paint(130, 130, (30, 30, 60, 60)), 260, 260))) == [
        (60, 60, 120, 120)
    ]
    assert len(tiled.detect(paint(260, 50))) == 0
    assert boxes_of(tiled.detect(paint(80, 50, (1, 2, 30, 40)))) == [(1, 2, 30, 40)]
    with pytest.raises(InputError, match="at least 32"):
        TiledDetector(BlobDetector(), 4)
