import json
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import av
import pytest
from PIL import Image

import boxwright as bw
from boxwright.media import video
from boxwright.media.draw import colour
from tests.scenes import BlobDetector, film, moving_square

predict = partial(bw.predict, model=BlobDetector())


def frames_of(path):
    return list(video.read_frames(str(path), "clip"))


@pytest.fixture
def server(tmp_path):
    """The address of `tmp_path` over HTTP. A request for /silent is never answered."""
    done = threading.Event()

    class Handler(SimpleHTTPRequestHandler):
        def do_GET(self):
            return done.wait(10) if self.path == "/silent" else super().do_GET()

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path)) as http:
        threading.Thread(target=http.serve_forever, args=(0.01,)).start()
        yield f"127.0.0.1:{http.server_port}"
        done.set()
        http.shutdown()


def test_a_video_gives_json_lines_and_a_drawn_copy(cli, tmp_path, monkeypatch):
    monkeypatch.setattr("boxwright.api.load.load", lambda model, runtime: BlobDetector())
    clip = film(tmp_path / "clip.mp4", moving_square(9))
    for _ in range(2):
        outcome = cli("predict", clip, "--stride", 4, "--json", "--draw", tmp_path)
    records = [json.loads(line) for line in outcome.out.splitlines()]
    assert [(record["frame"], record["time"]) for record in records] == [(0, 0), (4, 0.4), (8, 0.8)]
    assert [record["detections"][0]["box"] for record in records] == [[x, 16, x + 24, 48] for x in (0, 8, 16)]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["clip-2.mp4", "clip.mp4"]
    drawn = frames_of(tmp_path / "clip-2.mp4")
    assert ([frame.time for frame in drawn], len(frames_of(clip))) == ([0, 0.4, 0.8], 9)
    assert drawn[2].pixels[48, 28].tolist() == pytest.approx(colour(0), abs=60)


def test_stopping_early_leaves_finished_files(tmp_path):
    class Interrupted(BlobDetector):
        calls = 0

        def candidates(self, picture, threshold):
            self.calls += 1
            if self.calls > 4:
                raise KeyboardInterrupt
            return super().candidates(picture, threshold)

    clip = film(tmp_path / "clip.mp4", moving_square(9))
    with pytest.raises(KeyboardInterrupt):
        predict(clip, model=Interrupted(), draw=tmp_path / "a", out=tmp_path / "a.jsonl")
    for found in predict(clip, draw=tmp_path / "b", out=tmp_path / "b.jsonl", stream=True):
        if found.frame == 3:
            break
    for name in "ab":
        assert len(frames_of(tmp_path / name / "clip.mp4")) == 4
        assert len((tmp_path / f"{name}.jsonl").read_text().splitlines()) == 4


def test_a_stream_is_read_and_its_password_stays_secret(server, tmp_path):
    film(tmp_path / "live.ts", moving_square(6))
    for _ in range(2):  # a second recording must not replace the first
        results = predict(f"http://me:secret@{server}/live.ts?token=secret", draw=tmp_path / "out")
    assert [(found.image, len(found)) for found in results] == [(f"http://{server}/live.ts", 1)] * 6
    assert [len(frames_of(path)) for path in (tmp_path / "out").iterdir()] == [6, 6]
    with pytest.raises(bw.InputError, match="404") as caught:
        predict(f"http://me:secret@{server}/gone.ts")
    assert "secret" not in str(caught.value)


def test_a_silent_stream_times_out(server, monkeypatch):
    monkeypatch.setattr(video, "PATIENCE", 0.3)
    with pytest.raises(bw.InputError, match="no answer"):
        predict(f"http://{server}/silent")


def test_a_picture_by_its_address(server, tmp_path):
    Image.fromarray(moving_square(1)[0]).save(tmp_path / "a.png")
    [found] = predict(f"http://{server}/a.png", draw=tmp_path / "out")
    assert (found.boxes.tolist(), found.frame) == ([[0, 16, 24, 48]], None)
    assert (tmp_path / "out" / "a.png").is_file()
    with pytest.raises(bw.InputError, match=r"b\.png: cannot be fetched"):
        predict(f"http://{server}/b.png")


@pytest.mark.parametrize("source", [2, "2", "camera:2", "/dev/video2"])
def test_a_camera_is_opened_as_a_capture_device(tmp_path, monkeypatch, source):
    clip, opened, really_open = film(tmp_path / "clip.mp4", moving_square(3)), [], av.open

    def open_a_recording_instead(device, format, **settings):
        opened.append((device, format))
        return really_open(str(clip))

    monkeypatch.setattr(av, "open", open_a_recording_instead)
    monkeypatch.setattr("sys.platform", "linux")
    assert [found.frame for found in predict(source, stream=True)] == [0, 1, 2]
    assert opened == [("/dev/video2", "v4l2")]
    with pytest.raises(bw.InputError, match="stream=True"):
        predict(source)
