from fractions import Fraction

import av
import cv2
import numpy as np
import pytest

from boxwright import InputError
from boxwright.media.video import read_comment, read_frames, write_video
from tests.scenes import film, moving_square, paint


def frames_of(path, stride=1):
    return list(read_frames(str(path), "clip", stride))


def copy(source, target, stride=1):
    frames = frames_of(source, stride)
    with write_video(target, frames[0]) as writer:
        for frame in frames:
            writer.write(frame.pixels, frame.time)
    return target


def length_of(path):
    with av.open(str(path)) as video:
        return video.duration / av.time_base


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
def test_frames_are_upright_in_all_eight_orientations(tmp_path, degrees, mirrored):
    stored = paint(96, 64, (0, 0, 32, 16))
    expected = np.rot90(stored, degrees // 90)[:, :: -1 if mirrored else 1]
    [frame] = frames_of(film(tmp_path / "a.mp4", [stored], turn=(degrees, mirrored)))
    assert np.array_equal(frame.pixels > 127, expected > 127)


def test_a_turned_phone_clip_at_an_odd_rate_is_saved_upright_and_on_time(tmp_path):
    clip = film(tmp_path / "phone.mov", moving_square(40), Fraction(21122, 100), turn=(-90, False))
    player = cv2.VideoCapture(str(copy(clip, tmp_path / "out.mp4")))  # an independent reader
    assert player.get(cv2.CAP_PROP_FRAME_COUNT) == 40
    assert player.get(cv2.CAP_PROP_FPS) == pytest.approx(211.22, abs=0.1)
    expected = np.rot90(moving_square(1)[0], -1)
    assert np.array_equal(player.read()[1][..., ::-1] > 127, expected > 127)


@pytest.mark.parametrize(
    ("name", "codec"),
    [("a.mp4", "libx264"), ("a.mkv", "libx264"), ("a.ts", "libx264"), ("a.avi", "mpeg4"),
     ("a.h264", "libx264"), ("a.flv", "libx264"), ("a.mpg", "mpeg2video"), ("12:30 é.mp4", "libx264")],
)  # fmt: skip
def test_a_stride_keeps_numbers_times_and_length(tmp_path, monkeypatch, name, codec):
    film(tmp_path / name, moving_square(30), rate=25, codec=codec)
    monkeypatch.chdir(tmp_path)
    frames = frames_of(name, stride=5)
    assert [frame.number for frame in frames] == [0, 5, 10, 15, 20, 25]
    assert [frame.time for frame in frames] == pytest.approx([0, 0.2, 0.4, 0.6, 0.8, 1.0])
    assert length_of(copy(name, tmp_path / "out.mp4", stride=5)) == pytest.approx(1.2, abs=0.01)


def test_tags_that_are_not_utf8_do_not_keep_a_video_from_opening(tmp_path):
    [frame] = frames_of(film(tmp_path / "a.mp4", moving_square(1)))
    clip = tmp_path / "tagged.mp4"
    with write_video(clip, frame, comment="Cafe du Nord") as writer:
        writer.write(frame.pixels, 0)
    latin = clip.read_bytes().replace(b"Cafe du Nord", "Café du Nord".encode("latin-1"))
    clip.write_bytes(latin.replace(b"VideoHandler", "VidéoHandler".encode("latin-1")))
    assert len(frames_of(clip)) == 1
    assert read_comment(clip).endswith(" du Nord")
    assert read_comment(clip) != "Cafe du Nord"


def test_uneven_times_survive(tmp_path):
    times = [0, 0.01, 0.5, 0.52, 2.0]
    clip = film(tmp_path / "a.mkv", moving_square(5), times=[7 + time for time in times])
    assert [frame.time for frame in frames_of(copy(clip, tmp_path / "out.mp4"))] == pytest.approx(times)


def test_time_runs_on_where_recordings_were_joined(tmp_path):
    part = film(tmp_path / "a.ts", moving_square(5)).read_bytes()
    (tmp_path / "joined.ts").write_bytes(part + part)
    assert [frame.time for frame in frames_of(tmp_path / "joined.ts")] == pytest.approx(np.arange(10) / 10)


def test_odd_sizes_and_colours_survive(tmp_path):
    pixels = np.full((33, 47, 3), (30, 200, 90), np.uint8)
    [frame] = frames_of(copy(film(tmp_path / "a.mp4", [pixels]), tmp_path / "out.mp4"))
    assert frame.pixels.shape == (34, 48, 3)
    assert np.abs(frame.pixels[:33, :47].astype(int) - pixels).max() <= 5


@pytest.mark.parametrize(
    ("name", "options"), [("a.mp4", {"movflags": "faststart"}), ("a.mkv", {}), ("a.avi", {})]
)
def test_a_cut_file_gives_its_frames_and_then_an_error(tmp_path, name, options):
    noise = list(np.random.default_rng(0).integers(0, 255, (40, 64, 96, 3), np.uint8))
    clip = film(tmp_path / name, noise, **options)
    clip.write_bytes(clip.read_bytes()[: clip.stat().st_size // 2])
    frames = []
    with pytest.raises(InputError, match="clip: cut short"):
        frames.extend(read_frames(str(clip), "clip"))
    assert 10 < len(frames) < 25


@pytest.mark.parametrize("content", [b"", b"not a video" * 99])
def test_a_file_that_is_no_video_is_named(tmp_path, content):
    (tmp_path / "a.mp4").write_bytes(content)
    with pytest.raises(InputError, match="clip: "):
        frames_of(tmp_path / "a.mp4")


def test_a_failing_writer_is_an_error_and_leaves_no_file(tmp_path):
    resource = pytest.importorskip("resource")
    noise = list(np.random.default_rng(0).integers(0, 255, (60, 64, 96, 3), np.uint8))
    clip = film(tmp_path / "a.mp4", noise)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))  # as when the disk fills up
    try:
        with pytest.raises(InputError, match=r"out\.mp4: cannot be written"):
            copy(clip, tmp_path / "out.mp4")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert list(tmp_path.iterdir()) == [clip]
