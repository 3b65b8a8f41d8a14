from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from boxwright.classical.pyramid import Level, Patch, Pyramid
from boxwright.classical.template import detector_from_templates
from boxwright.core.threads import in_parallel
from boxwright.media.pictures import Picture, read_picture


@pytest.mark.parametrize("scale", [1.5, 0.75, 0.375])
def test_a_training_patch_has_the_pixels_of_the_level_that_is_searched(astronaut, scale):
    pyramid = Pyramid(read_picture(astronaut), grey=False)
    level = Level(pyramid, scale, padding=5)
    x1, y1, x2, y2 = level.to_picture(np.array([60, 30, 100, 90]))
    expected = level.planes()[:, 30:90, 60:100].astype(int)
    for mirrored in (False, True):
        patch = Patch(pyramid, scale, ((x1 + x2) / 2, (y1 + y2) / 2), (40, 60), mirrored=mirrored).planes()
        assert np.abs((patch[..., ::-1] if mirrored else patch) - expected).mean() < 0.5


def test_boxes_are_in_the_full_picture_when_it_was_decoded_smaller(astronaut):
    detector = detector_from_templates(astronaut[70:170, 180:270], scales=(2, 2))
    found = detector.detect(Picture(astronaut, 1024, 1024))
    assert found.boxes.tolist() == [[360, 140, 540, 340]]


def test_parallel_calls_nest_come_from_any_thread_and_pass_on_errors():
    def table(size):
        return in_parallel(lambda a: in_parallel(lambda b: a * b, range(size)), range(size))

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(table, [9] * 8)) == [np.outer(range(9), range(9)).tolist()] * 8
    with pytest.raises(ZeroDivisionError):
        in_parallel(lambda number: 1 / number, range(-20, 20))
