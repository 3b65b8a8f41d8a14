import json
import shutil

import pytest


@pytest.fixture
def data(shared_data, tmp_path):
    """A copy of a small YOLO set that a test may damage."""
    folder = tmp_path / "data"
    shutil.copytree(shared_data / "thermal/test", folder, copy_function=shutil.copyfile)
    for place in (folder, *folder.iterdir()):
        place.chmod(0o755)
    (folder / "classes.txt").write_text("dog\n\x1b[31m<b>person\n")
    return folder


def test_json(cli, shared_data):
    outcome = cli("check", shared_data / "thermal", "--json")
    result = json.loads(outcome.out)
    assert (outcome.code, result["format"], result["classes"]) == (0, "yolo", ["dog", "person"])
    counts = {name: (split["images"], split["boxes"]) for name, split in result["splits"].items()}
    assert counts == {"train": (142, 181), "val": (41, 49), "test": (20, 27)}


def test_errors_are_listed_with_the_rest_and_exit_2(cli, data):
    labels, picture = min((data / "labels").iterdir()), max((data / "images").iterdir())
    labels.write_text("0 .5 .5 .1 .1\n0 120 80 30 30\n")
    picture.write_bytes(picture.read_bytes()[: picture.stat().st_size // 2])
    outcome = cli("check", data, "--json")
    errors = {
        (one["file"], one["kind"], one["line"]) for one in json.loads(outcome.out)["findings"] if one["error"]
    }
    assert errors == {(str(labels), "bad-row", 2), (str(picture), "unreadable-picture", None)}
    assert outcome.code == 2 and f"{labels.name}, line 2" in outcome.err


def test_names_stay_text_in_the_terminal_and_the_report(cli, data, tmp_path):
    outcome = cli("check", data, "--report", tmp_path / "check.html")
    assert outcome.code == 0 and "\\x1b[31m<b>person" in outcome.out and "\x1b" not in outcome.out
    assert "&lt;b&gt;person" in (tmp_path / "check.html").read_text()


def test_tiny_objects_get_advice(cli, data):
    from PIL import Image

    Image.new("L", (4000, 3000)).save(data / "images/wide.jpg")
    (data / "labels/wide.txt").write_text("".join(f"0 .{index} .5 .004 .004\n" for index in range(10, 40)))
    assert "--tile" in cli("check", data).out
