import base64
import io
import os
import re
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from boxwright import Detections, draw
from boxwright.media.draw import colour
from boxwright.media.lettering import can_letter, lettering
from boxwright.media.pictures import Picture


def one_box(name, box=(40, 60, 160, 110), **picture):
    return Detections([box], [0.9], [0], [name], **picture)


def drawn(found, width=240, height=120):
    return np.asarray(draw(np.zeros((height, width, 3), np.uint8), found))


def test_the_box_is_outlined_and_the_source_is_untouched():
    source = np.zeros((120, 240, 3), np.uint8)
    pixels = np.asarray(draw(source, one_box("cat")))
    assert all(tuple(pixels[y, x]) == colour(0) for x, y in [(40, 80), (160, 80), (150, 60), (100, 110)])
    assert not pixels[62:109, 42:159].any()
    assert not source.any()


def test_boxes_follow_a_reduced_picture():
    pixels = np.asarray(draw(Picture(np.zeros((60, 120, 3), np.uint8), 240, 120), one_box("cat")))
    assert tuple(pixels[40, 80]) == colour(0)


def test_tags_grow_with_the_picture():
    def tag_height(side):
        top = side // 2
        pixels = drawn(one_box("cat", (10, top, side - 10, side - 10)), side, side)
        return top - np.flatnonzero(pixels.any(axis=(1, 2)))[0]

    assert tag_height(64) >= 12
    assert 0.02 < tag_height(2000) / 2000 < 0.05


@pytest.mark.parametrize("box", [(0, 0, 240, 120), (230, 0, 240, 5), (-50, -50, 1e30, 3), (9, 9, 2, 2)])
def test_the_whole_tag_stays_on_the_picture(box):
    assert (drawn(one_box("a long name", box)) == colour(0)).all(axis=2).sum() > 700


def test_degenerate_pictures_and_boxes_are_drawn():
    assert drawn(one_box("cat"), 1, 1).shape == (1, 1, 3)
    assert not drawn(one_box("cat", (np.nan, 0, 5, 5))).any()
    assert drawn(one_box("a\nb\udc80" * 500)).any()


@pytest.mark.parametrize(
    "pair", [("é", "è"), ("кот", "кит"), ("γάτα", "γάλα"), ("חתול", "חתוך"), ("قطة", "قمة")]
)
def test_other_scripts_get_their_own_letters(pair, capsys):
    assert not np.array_equal(*(drawn(one_box(name)) for name in pair))  # placeholder boxes would be equal
    assert capsys.readouterr().err == ""


def test_accents_look_the_same_however_they_were_typed():
    assert np.array_equal(drawn(one_box("cafe\u0301")), drawn(one_box("caf\xe9")))


def test_arabic_letters_are_joined_and_dollars_are_not_mathematics():
    assert lettering("بببب", 40).width < 3 * lettering("ب", 40).width
    assert lettering(r"é$\alpha$", 40).width > 4 * lettering("é", 40).width


def test_a_name_that_no_font_covers_is_reported_not_drawn_as_boxes(capfd):
    unassigned = "\U000e0fff\u0378"
    assert not can_letter(unassigned)
    assert np.array_equal(drawn(one_box(unassigned)), drawn(one_box("class 0")))
    assert "no font" in capfd.readouterr().err


@pytest.mark.skipif(sys.platform != "linux", reason="installs a font where Linux keeps a user's fonts")
def test_an_installed_font_serves_the_letters_that_others_lack(tmp_path):
    from fontTools.fontBuilder import FontBuilder
    from fontTools.pens.ttGlyphPen import TTGlyphPen

    pen = TTGlyphPen(None)
    pen.moveTo((0, 0))
    for corner in [(0, 800), (1000, 800), (1000, 0)]:
        pen.lineTo(corner)
    pen.closePath()
    font = FontBuilder(1000, isTTF=True)
    font.setupGlyphOrder([".notdef", "slab"])
    font.setupCharacterMap({0x10FFF0: "slab"})
    font.setupGlyf({".notdef": TTGlyphPen(None).glyph(), "slab": pen.glyph()})
    font.setupHorizontalMetrics({".notdef": (1000, 0), "slab": (1000, 0)})
    font.setupHorizontalHeader(ascent=800, descent=-200)
    font.setupNameTable({"familyName": "Slab", "styleName": "Regular", "psName": "Slab"})
    font.setupOS2()
    font.setupPost()
    (tmp_path / "fonts").mkdir()
    font.save(tmp_path / "fonts" / "slab.ttf")
    code = "import boxwright.media.lettering as m; print(m.lettering('é\\U0010fff0', 50).histogram()[255])"
    environment = os.environ | {"XDG_DATA_HOME": str(tmp_path), "MPLCONFIGDIR": str(tmp_path)}
    solid = int(subprocess.check_output([sys.executable, "-c", code], env=environment))
    assert 50 * 40 * 0.9 < solid < 50 * 40 * 1.3


def test_the_notebook_view_shows_the_picture_and_keeps_names_as_text(tmp_path):
    Image.new("RGB", (1600, 800), "navy").save(tmp_path / "<b>.jpg")
    found = one_box("<script>", width=1600, height=800, image=str(tmp_path / "<b>.jpg"))
    page = found._repr_html_()
    assert "&lt;script&gt;" in page and "<script>" not in page and "<b>" not in page
    shown = Image.open(io.BytesIO(base64.b64decode(re.search('base64,([^"]+)', page)[1])))
    assert shown.size == (800, 400)
    assert shown.getpixel((700, 300)) == pytest.approx((0, 0, 128), abs=3)
    (tmp_path / "<b>.jpg").unlink()
    assert "1 object" in found._repr_html_()
    assert "0 objects" in Detections([], [], [])._repr_html_()
