"""The reports, driven in headless Chromium."""

import json
import os
import shutil

import numpy as np
import pytest
from PIL import Image
from selenium import webdriver
from selenium.webdriver import Keys
from selenium.webdriver.support.select import Select

import boxwright as bw
from boxwright.report.data_page import write_check_report

ODD_NAME = "</script><script>window.ran=1</script> 猫"
FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync"
)


@pytest.fixture(scope="module")
def browser():
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (chromium and driver):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium and chromedriver are not on PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    for flag in FLAGS.split() + ["--no-sandbox"] * is_root:
        options.add_argument(flag)
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as opened:
        yield opened


def write_set(folder, names, files, objects, results, pixels):
    """Objects are (picture, class, x), and results (picture, class, x, score)."""

    def record(picture, label, x, score=None):
        return {"image_id": picture, "category_id": label, "bbox": [x, 20, 20, 20], "score": score}

    (folder / "data").mkdir()
    Image.fromarray(pixels).save(folder / "picture.jpg", quality=95)
    for file in files:
        shutil.copy(folder / "picture.jpg", folder / "data" / file)
    document = {
        "images": [{"id": id, "file_name": file} for id, file in enumerate(files)],
        "categories": [{"id": id, "name": name} for id, name in enumerate(names)],
        "annotations": [record(*each) for each in objects],
    }
    (folder / "data" / "labels.json").write_text(json.dumps(document))
    (folder / "results.json").write_text(json.dumps([record(*each) for each in results]))
    return bw.evaluate(
        folder / "data", predictions=folder / "results.json", threshold=0.5, report=folder / "report.html"
    )


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """One miss on a.jpg, a wrong class on b.jpg, and a box on background on the third picture."""
    folder = tmp_path_factory.mktemp("report")
    objects = [(0, 0, 0), (0, 0, 50), (1, 0, 0), (1, 1, 50), (2, 1, 0)]
    results = [
        (0, 0, 0, 0.9),
        (0, 0, 50, 0.2),
        (1, 1, 0, 0.6),
        (1, 1, 50, 0.8),
        (2, 1, 0, 0.7),
        (2, 1, 90, 0.95),
    ]
    files = ["a.jpg", "b.jpg", "c&amp;'.jpg"]
    write_set(folder, ["cat", ODD_NAME], files, objects, results, np.zeros((90, 120, 3), np.uint8))
    write_check_report(folder / "check.html", data := bw.open_dataset(folder / "data"), bw.check(data))
    return folder


def find(browser, selector):
    return browser.find_element("css selector", selector)


def texts(browser, selector):
    return [each.text for each in browser.find_elements("css selector", selector) if each.is_displayed()]


def test_the_report_leads_with_the_result_and_what_to_do(browser, folder):
    browser.get((folder / "report.html").as_uri())
    assert (
        find(browser, "h1").text == "The detector finds 60% of the objects, and 60% of its boxes are right."
    )
    assert texts(browser, "h2")[0] == "What to do next"
    assert "Help it tell classes apart" in texts(browser, ".steps b")
    assert texts(browser, ".matrix tbody td") == ["1", "1", "1", "", "2", "", "", "1", ""]
    assert texts(browser, "#nms .legend span") == ["precision", "recall", "F1"]


def test_the_slider_moves_the_counts_the_table_and_the_dot(browser, folder):
    browser.get((folder / "report.html").as_uri())
    counts, start = "#live-found, #live-false, #live-missed", find(browser, ".dot").location["x"]
    assert texts(browser, counts) == ["3", "2", "2"]
    find(browser, "#slider").send_keys(Keys.HOME)
    assert texts(browser, counts) == ["4", "2", "1"]
    assert texts(browser, "[data-live=recall]") == ["67%", "100%"]
    assert find(browser, ".dot").location["x"] > start
    Select(find(browser, "#curve-class")).select_by_visible_text("cat")
    assert texts(browser, counts) == ["2", "0", "1"]
    find(browser, "#slider").send_keys(Keys.END)
    assert texts(browser, "#slider-value, #live-precision") == ["1.00", "n/a"]


def test_the_gallery_filters_by_class_and_kind(browser, folder):
    browser.get((folder / "report.html").as_uri())
    assert texts(browser, ".gallery b") == ["a.jpg", "b.jpg", "c&amp;'.jpg"]
    Select(find(browser, "#gallery-class")).select_by_visible_text("cat")
    assert texts(browser, ".gallery b") == ["a.jpg", "b.jpg"]
    Select(find(browser, "#gallery-kind")).select_by_visible_text("Wrong class")
    assert texts(browser, ".gallery b") == ["b.jpg"]
    find(browser, "#mistakes [data-show=missed]").click()
    assert texts(browser, ".gallery b") == ["a.jpg"]
    width = (figure := find(browser, ".gallery figure")).size["width"]
    figure.click()
    assert figure.size["width"] > width


@pytest.mark.parametrize("page", ["report.html", "check.html"])
def test_names_stay_text_nothing_is_fetched_and_a_phone_needs_no_sideways_scrolling(browser, folder, page):
    phone = {"width": 360, "height": 700, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", phone)
    browser.get((folder / page).as_uri())
    script = (
        "return [window.ran, performance.getEntriesByType('resource'), document.documentElement.scrollWidth]"
    )
    ran, fetched, width = browser.execute_script(script)
    browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})
    assert (ran, fetched, browser.get_log("browser")) == (None, [], [])
    assert width <= 360
    assert ODD_NAME in texts(browser, "#classes th")


@pytest.mark.parametrize(
    ("results", "headline"),
    [([], "finds none of the objects"), ([(0, 0, 0, 0.9)], "finds 100% of the objects")],
)
def test_a_detector_that_is_always_wrong_or_right_gets_a_working_page(browser, tmp_path, results, headline):
    write_set(tmp_path, ["cat", "unused"], ["a.jpg"], [(0, 0, 0)], results, np.zeros((90, 120, 3), np.uint8))
    browser.get((tmp_path / "report.html").as_uri())
    assert headline in find(browser, "h1").text
    assert browser.get_log("browser") == []


def test_noisy_crowded_pictures_and_many_long_names_stay_under_10_mb(tmp_path):
    random = np.random.default_rng(0)
    names = [f"{label} " + "<é>" * 300 for label in range(400)]
    objects = [(p, int(random.integers(400)), 2 * x) for p in range(40) for x in range(250)]
    results = [(p, int(random.integers(400)), x, 0.5 + random.random() / 2) for p, _, x in objects]
    noise = random.integers(0, 2, (640, 640, 3), np.uint8) * 255
    write_set(tmp_path, names, [f"{p}.jpg" for p in range(40)], objects, results, noise)
    assert 3e6 < (tmp_path / "report.html").stat().st_size < 10e6
