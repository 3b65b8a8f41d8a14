"""Video files, streams and cameras in, one upright frame at a time; and video files out."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import av
import cv2
import numpy as np
from av.video.reformatter import ColorRange, Colorspace, VideoReformatter

from boxwright.core.errors import InputError
from boxwright.core.files import PathLike, atomic_path
from boxwright.core.messages import counted
from boxwright.media.pictures import Pixels

PATIENCE = 15.0  # seconds that a stream or camera may stay silent
_TICK = Fraction(1, 90_000)
_USUAL_RATE = Fraction(25)
_BT709 = 1  # FFmpeg's number for the colour standard of HD video


@dataclass(frozen=True, eq=False)
class Frame:
    pixels: Pixels  # upright
    number: int  # from 0, counting the frames that a stride skips
    time: float  # seconds since the first frame
    rate: Fraction  # frames a second, after the stride
    pixel_shape: Fraction  # a pixel's width over its height


def read_frames(source: str, name: str, stride: int = 1) -> Iterator[Frame]:
    """Every `stride`-th frame of a file, a stream's address or 'camera:DEVICE', called `name` in errors.

    A damaged file yields all that can be decoded, and then raises.
    """
    try:
        with _open(source) as container:
            stream = container.streams.best("video")
            if stream is None or stream.codec_context is None:
                raise InputError(f"{name}: holds no video that can be decoded")
            is_file = os.path.isfile(source)
            # A thread per frame would delay live pictures.
            stream.codec_context.thread_type = "AUTO" if is_file else "SLICE"
            yield from _upright_frames(_decode(container, stream, name, is_file), stream, stride)
    except (av.FFmpegError, OSError) as error:
        cause = f"no answer for {PATIENCE:.0f} s" if isinstance(error, av.ExitError) else error.strerror
        raise InputError(f"{name}: unreadable ({cause})") from None  # FFmpeg's text may hold a password


def _open(source: str) -> Any:
    if source.startswith("camera:"):
        device = source.removeprefix("camera:")
        if sys.platform == "darwin":
            return av.open(device, format="avfoundation", options={"framerate": "30"})
        if sys.platform == "win32":
            return av.open(f"video={device}", format="dshow")
        return av.open(f"/dev/video{device}" if device.isdigit() else device, format="v4l2")
    if os.path.isfile(source):
        return av.open(os.path.abspath(source))  # FFmpeg would take "12:30.mp4" for a protocol
    return av.open(source, timeout=PATIENCE, options={"rtsp_flags": "prefer_tcp"})


def _decode(container: Any, stream: Any, name: str, is_file: bool) -> Iterator[av.VideoFrame]:
    frames = damaged = 0
    end = 0.0
    for packet in container.demux():
        stamp = packet.dts if packet.pts is None else packet.pts
        if stamp is not None:
            end = max(end, float((stamp + (packet.duration or 0)) * packet.time_base))
        if packet.stream.index != stream.index:
            continue
        try:
            decoded = packet.decode()
        except av.InvalidDataError:
            damaged += 1
            continue
        frames += len(decoded)
        damaged += sum(frame.is_corrupt for frame in decoded)
        yield from decoded

    if not frames:
        raise InputError(f"{name}: holds no frame that can be decoded")
    length = _stated_length(container, stream)
    if end < length - 0.5:
        raise InputError(f"{name}: cut short; it ends after {end:.1f} s of {length:.1f} s")
    if damaged and is_file:  # joining a live stream between key frames looks like damage too
        raise InputError(f"{name}: damaged in {counted(damaged, 'frame')}; the rest was read")


def _stated_length(container: Any, stream: Any) -> float:
    """The seconds that the header promises, or 0 for containers whose length FFmpeg only estimates."""
    kind = container.format.name.split(",")[0]
    if kind == "avi":
        return float(stream.frames * stream.time_base)
    return (container.duration or 0) / av.time_base if kind in ("mov", "matroska") else 0.0


def _upright_frames(decoded: Iterator[av.VideoFrame], stream: Any, stride: int) -> Iterator[Frame]:
    rate = stream.average_rate or stream.guessed_rate or _USUAL_RATE
    pixel_shape = stream.sample_aspect_ratio or Fraction(1)
    converter = VideoReformatter()
    time = origin = 0.0
    for number, frame in enumerate(decoded):
        if number == 0:
            origin = frame.time or 0.0
            transposed, step_x, step_y = _orientation(frame)
        elif frame.time is not None and frame.time - origin > time:
            time = frame.time - origin
        else:  # no clock, or one that jumped back, as where two recordings were joined
            time += float(1 / rate)
            origin = (frame.time or 0.0) - time
        if number % stride == 0:
            pixels: Any = converter.reformat(frame, format="rgb24").to_ndarray()
            pixels = cv2.transpose(pixels) if transposed else pixels
            if step_x < 0 or step_y < 0:
                pixels = cv2.flip(pixels, 0 if step_x > 0 else 1 if step_y > 0 else -1)
            shape = 1 / pixel_shape if transposed else pixel_shape
            yield Frame(np.ascontiguousarray(pixels), number, round(time, 6), rate / stride, shape)


def _orientation(frame: av.VideoFrame) -> tuple[bool, int, int]:
    """From the display matrix: whether to swap the axes, and then the direction of x and of y."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return False, 1, 1
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
    return (True, c or 1, b) if abs(b) > abs(a) else (False, a or 1, d or 1)


def read_comment(path: PathLike) -> str | None:
    with suppress(av.FFmpegError, OSError), av.open(os.path.abspath(path)) as video:
        return video.metadata.get("comment")
    return None


class VideoWriter:
    """Encodes frames as H.264, each at its own time. Made by `write_video`."""

    def __init__(self, container: Any, first: Frame) -> None:
        # Phones report rates such as 211.22 as fractions too large for encoders, and some streams 90,000.
        rate = min(first.rate, Fraction(1000)).limit_denominator(1001) or Fraction(1, 1001)
        self._container = container
        self._stream = container.add_stream("libx264", rate, options={"preset": "veryfast", "crf": "21"})
        self._converter = VideoReformatter()
        self._last_tick = -1
        self._ticks_per_frame = round(1 / rate / _TICK)
        encoder = self._stream.codec_context
        height, width = first.pixels.shape[:2]
        encoder.width, encoder.height = width + width % 2, height + height % 2
        encoder.pix_fmt, encoder.time_base, encoder.sample_aspect_ratio = "yuv420p", _TICK, first.pixel_shape
        encoder.colorspace, encoder.thread_type = _BT709, "AUTO"
        encoder.max_b_frames = 0  # frames then leave in order, which keeps the length right at uneven rates

    def write(self, pixels: Pixels, time: float) -> None:
        height, width = pixels.shape[:2]
        if height % 2 or width % 2:  # the colour planes have half the size
            pixels = np.pad(pixels, ((0, height % 2), (0, width % 2), (0, 0)), mode="edge")
        frame = self._converter.reformat(
            av.VideoFrame.from_ndarray(pixels, format="rgb24"),
            self._stream.codec_context.width,
            self._stream.codec_context.height,
            "yuv420p",
            dst_colorspace=Colorspace.ITU709,
            dst_color_range=ColorRange.MPEG,
        )
        frame.pts = self._last_tick = max(round(time / _TICK), self._last_tick + 1)
        frame.time_base = _TICK
        self.encode(frame)

    def encode(self, frame: av.VideoFrame | None) -> None:
        """Pass a frame to the encoder, or with None take out what it still holds."""
        for packet in self._stream.encode(frame):
            packet.duration = self._ticks_per_frame  # the muxer needs it only for the last frame
            self._container.mux(packet)


@contextmanager
def write_video(path: PathLike, first: Frame, comment: str = "") -> Iterator[VideoWriter]:
    """An MP4 for frames like `first`. It appears only if the block succeeds, and any failure is an error."""
    try:
        with atomic_path(path) as scratch, av.open(os.path.abspath(scratch), "w", format="mp4") as container:
            container.metadata["comment"] = comment
            writer = VideoWriter(container, first)
            yield writer
            writer.encode(None)
    except av.FFmpegError as error:
        raise InputError(f"{path}: cannot be written ({error.strerror})") from error
