import itertools
import json
import re

import lxml.html
import numpy as np
import pytest

import boxwright as bw
from boxwright.datasets.generated import generate_shapes
from boxwright.report.comparison import Comparison, Row, Shown
from boxwright.report.comparison_page import write_comparison_report
from boxwright.report.tradeoff import NARROW, WIDE, draw_tradeoff, frontier

NAMES = (
    "sprint sprint-large template viola-jones hog dpm overfeat rcnn sppnet fast-rcnn faster-rcnn yolo-v1 ssd "
    "retinanet fcos cornernet centernet sequential detr run-2/model.onnx"
)


def row(name, ap, seconds, **more):
    fields = {"year": 2005, "AP_interval": (max(ap - 0.03, 0), ap + 0.03), "training_seconds": 75.0}
    fields |= {"AP50": 1.3 * ap, "file_bytes": 6_840_000, "file": name}
    return Row(model=name, AP=ap, latency_seconds=seconds, **fields | more)


def crowd(seed):
    """Twenty models, of which fourteen score and run much alike."""
    random = np.random.default_rng(seed)
    aps = [*random.normal(0.6, 0.025, 14), *random.uniform(0, 0.5, 6)]
    times = [*random.lognormal(np.log(0.012), 0.4, 14), *random.lognormal(np.log(0.1), 1.5, 6)]
    rows = map(row, NAMES.split(), map(float, aps), map(float, times))
    return sorted(rows, key=lambda each: -each.AP)


def comparison(rows, failures=()):
    about = {"data": "cells", "split": "val", "images": 8, "folder": "comparison", "seed": 0}
    return Comparison(**about, minutes=2, most_minutes=None, models=rows, failures=dict(failures))


@pytest.mark.parametrize("size", [WIDE, NARROW])
@pytest.mark.parametrize("seed", range(3))
def test_twenty_names_cover_neither_each_other_nor_a_point(size, seed):
    rows = crowd(seed)
    (axes,) = draw_tradeoff(rows, size).axes
    boxes = [text.get_window_extent() for text in axes.texts]
    points = axes.transData.transform([(1000 * each.latency_seconds, each.AP) for each in rows])
    assert len(boxes) == 20
    assert not any(one.overlaps(other) for one, other in itertools.combinations(boxes, 2))
    assert not any(box.padded(3).contains(*point) for box in boxes for point in points)
    assert all(axes.bbox.contains(*corner) for box in boxes for corner in box.corners())


def test_the_frontier_is_the_models_that_nothing_beats_at_both():
    rows = crowd(0)
    unbeaten = [
        a for a in rows if not any(b.AP > a.AP and b.latency_seconds < a.latency_seconds for b in rows)
    ]
    assert frontier(rows) == unbeaten[::-1]


def test_the_markdown_table():
    rows = [row("hog", 0.5, 0.01234), row("a|<b>", 0.25, 1.5, training_seconds=None, file_bytes=7304)]
    assert comparison(rows).to_markdown().splitlines()[2:] == [
        "| model | year | AP | 95% interval | AP50 | training | latency | file |",
        "| --- | ---: | ---: | ---: | ---: | ---: | ---: | ---: |",
        "| hog | 2005 | 0.500 | 0.470 to 0.530 | 0.650 | 1 min 15 s | 12.3 ms | 6.8 MB |",
        r"| a\|\<b\> | 2005 | 0.250 | 0.220 to 0.280 | 0.325 | – | 1,500 ms | 7 kB |",
    ]


def test_names_stay_text_and_each_picture_is_embedded_once(tmp_path):
    generate_shapes(tmp_path / "data", {"val": 2}, (64, 48))
    name, answer = "<script>$\\x$猫\x1b\udcff", Shown([[1, 1, 9, 9]], [], [[5, 5, 20, 20]], (1, 0, 1))
    rows = [row("slow", 0.51, 0.1, shown=[answer, answer]), row(name, 0.5, 0.01, shown=[answer, None])]
    result = comparison(rows, {name: "<script>"})
    write_comparison_report(tmp_path / "page.html", result, bw.open_dataset(tmp_path / "data")["val"], [0, 1])
    text = (tmp_path / "page.html").read_text()
    page = lxml.html.fromstring(text)
    assert len(page.xpath("//script")) == 1
    assert re.match("slow scores highest of 2 models; <script>.* is faster", page.findtext(".//h1"))
    assert (text.count("data:image/jpeg"), len(page.xpath("//use"))) == (2, 5)
    assert "\x1b" not in repr(result) + result.to_markdown()
    json.dumps(result.to_dict(), ensure_ascii=False).encode()
