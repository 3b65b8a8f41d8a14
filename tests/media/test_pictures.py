import io
import struct

import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps

from boxwright import InputError
from boxwright.media.headers import picture_size
from boxwright.media.pictures import read_picture

SCENE = cv2.resize(np.random.default_rng(0).integers(0, 256, (3, 5, 3), dtype=np.uint8), (40, 20))


def encoded(image, format, **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


@pytest.fixture
def every_way(tmp_path):
    """Decode a file from its path, its bytes and a PIL image, require one result, and return it."""

    def decode(data):
        (path := tmp_path / "picture").write_bytes(data)
        first, *others = (read_picture(source) for source in (path, data, Image.open(path)))
        for other in others:
            np.testing.assert_array_equal(other.pixels, first.pixels)
        assert picture_size(path) == (first.width, first.height) == first.pixels.shape[1::-1]
        assert first.pixels.dtype == np.uint8 and first.pixels.flags.c_contiguous
        return first.pixels

    return decode


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF", "WEBP"])
def test_pictures_come_upright(every_way, format, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    data = encoded(Image.fromarray(SCENE), format, exif=exif)
    pixels = every_way(data)
    assert pixels.shape[:2] == ((40, 20) if orientation > 4 else (20, 40))
    np.testing.assert_array_equal(pixels, ImageOps.exif_transpose(Image.open(io.BytesIO(data))))


@pytest.mark.parametrize(
    ("mode", "format"),
    [
        ("L", "JPEG"),
        ("CMYK", "JPEG"),
        ("CMYK", "TIFF"),
        ("P", "PNG"),
        ("P", "GIF"),
        ("1", "PNG"),
        ("LA", "PNG"),
        ("RGBA", "PNG"),
        ("RGB", "BMP"),
        ("L", "PPM"),
    ],
)
def test_every_mode_gives_rgb(every_way, mode, format):
    data = encoded(Image.fromarray(SCENE).convert(mode), format)
    np.testing.assert_array_equal(every_way(data), Image.open(io.BytesIO(data)).convert("RGB"))


@pytest.mark.parametrize(
    "options", [{"progressive": True}, {"icc_profile": bytes(50_000)}, {"icc_profile": bytes(200_000)}]
)
def test_jpeg_sizes_behind_long_headers(every_way, options):
    assert every_way(encoded(Image.fromarray(SCENE), "JPEG", **options)).shape == (20, 40, 3)


@pytest.mark.parametrize(("low", "high"), [(0, 4095), (29_000, 29_300), (0, 65_535)])
@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_16_bits_keep_their_contrast(every_way, low, high, suffix):
    ramp = np.tile(np.linspace(low, high, 40).round().astype(np.uint16), (20, 1))
    ramp[10, 20] = 65_535  # a hot pixel
    pixels = every_way(cv2.imencode(suffix, ramp)[1].tobytes())
    np.testing.assert_allclose(pixels[0, :, 0], np.linspace(0, 255, 40), atol=1)
    np.testing.assert_array_equal(read_picture(ramp).pixels, pixels)
    colour = np.dstack([ramp, ramp[:, ::-1], ramp])
    colour[:5, :, 2] = low
    from_file = read_picture(cv2.imencode(suffix, colour[..., ::-1])[1].tobytes()).pixels
    np.testing.assert_array_equal(from_file, read_picture(colour).pixels)
    assert from_file[0, -1].tolist() == [255, 0, 0]


@pytest.mark.parametrize(
    "array", [SCENE / 255, SCENE.astype(np.float32), SCENE.astype(int), np.dstack([SCENE, SCENE[..., 0]])]
)
def test_arrays_keep_their_brightness(array):
    np.testing.assert_array_equal(read_picture(array).pixels, SCENE)


def test_grey_and_measured_arrays():
    np.testing.assert_array_equal(read_picture(SCENE[..., 0]).pixels, SCENE[..., [0, 0, 0]])
    degrees = np.tile(np.linspace(20, 37, 40), (20, 1))
    degrees[5, 5] = np.nan
    assert read_picture(degrees).pixels[0, [0, -1], 0].tolist() == [0, 255]


@pytest.mark.parametrize(
    "source", [np.zeros(5), np.zeros((3, 20, 40)), np.zeros((0, 4, 3)), np.array([["a"]]), 7, b"", "gone.jpg"]
)
def test_what_is_no_picture_is_refused(source):
    with pytest.raises(InputError):
        read_picture(source)


@pytest.mark.parametrize("format", ["JPEG", "PNG"])
@pytest.mark.parametrize("at_least", [None, 32])
def test_half_a_file_is_unreadable_and_trailing_bytes_are_not(tmp_path, format, at_least):
    data = encoded(Image.fromarray(cv2.resize(SCENE, (400, 200))), format)
    (tmp_path / "half").write_bytes(data[: len(data) // 2])
    with pytest.raises(InputError, match="half: unreadable"):
        read_picture(tmp_path / "half", at_least)
    np.testing.assert_array_equal(
        read_picture(data + b"trailer", at_least).pixels, read_picture(data, at_least).pixels
    )


def test_jpegs_are_reduced_but_never_below_the_size_asked_for():
    data = encoded(Image.fromarray(cv2.resize(SCENE, (800, 400))), "JPEG")
    pictures = [read_picture(data, at_least) for at_least in (100, 101, 400, 401, 2000)]
    assert [picture.pixels.shape[1] for picture in pictures] == [100, 200, 400, 800, 800]
    assert {(picture.width, picture.height) for picture in pictures} == {(800, 400)}


@pytest.mark.parametrize("format", ["JPEG", "BMP"])
def test_a_header_past_the_limit_is_refused_before_decoding(tmp_path, format):
    small, huge = (
        struct.pack(">HH", *size) if format == "JPEG" else struct.pack("<II", *size[::-1])
        for size in ((20, 40), (60_000, 60_000))
    )
    (path := tmp_path / "huge").write_bytes(encoded(Image.fromarray(SCENE), format).replace(small, huge, 1))
    for reader in (read_picture, picture_size):
        with pytest.raises(InputError, match="over the limit of 175,000,000 pixels"):
            reader(path)
