import itertools
import weakref

from PIL import Image

from boxwright import InputError
from boxwright.runtime import batch
from boxwright.runtime.batch import read_ahead
from tests.scenes import BlobDetector, paint


def test_pictures_and_errors_come_in_order(tmp_path):
    paths = [tmp_path / f"{number}.png" for number in range(12)]
    for number, path in enumerate(paths):
        Image.new("RGB", (number + 1, 5)).save(path)
    paths[3].write_text("not a picture")
    paths[11].unlink()
    results = list(read_ahead(BlobDetector(), paths))
    widths = [None if isinstance(result, InputError) else result.width for result in results]
    assert widths == [1, 2, 3, None, 5, 6, 7, 8, 9, 10, 11, None]
    assert "3.png" in str(results[3])


def test_an_endless_source_is_read_only_a_little_ahead():
    counter = itertools.count()
    pictures = read_ahead(BlobDetector(), (paint(4, 4) for _ in counter))
    assert len(list(itertools.islice(pictures, 50))) == 50
    assert 50 < next(counter) < 60


def test_huge_pictures_are_held_one_at_a_time(monkeypatch):
    monkeypatch.setattr(batch, "_BYTES_AHEAD", 10)
    alive, most = weakref.WeakSet(), []

    class Watched(BlobDetector):
        def read(self, source):
            alive.add(picture := super().read(source))
            most.append(len(alive))
            return picture

    for picture in read_ahead(Watched(), [paint(4, 4)] * 5):
        del picture
    assert most == [1] * 5
