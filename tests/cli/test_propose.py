import json

import numpy as np
import pytest
from PIL import Image

import boxwright as bw
from boxwright.proposals.proposer import Proposer


class Fixed(Proposer):
    def __init__(self):
        super().__init__("fixed", 640, 0.7)

    def scored_boxes(self, pixels):
        return np.array([[20, 10, 60, 50], [0, 0, 9, 9]]), np.array([0.4, 0.9])


@pytest.fixture
def folder(tmp_path):
    """Two pictures of a red block on blotches, with COCO labels: the block, and a crowd."""
    folder = tmp_path / "set"
    folder.mkdir()
    pixels = np.random.default_rng(0).integers(0, 200, (8, 10, 3), np.uint8).repeat(12, 0).repeat(12, 1)
    pixels[10:50, 20:60] = (255, 0, 0)
    images, boxes = [], []
    for number, name in enumerate(("a.png", "b.png")):
        Image.fromarray(pixels).save(folder / name)
        images.append({"id": number, "file_name": name, "width": 120, "height": 96})
        for crowd, box in enumerate(([20, 10, 40, 40], [70, 60, 30, 30])):
            boxes.append(
                {"id": len(boxes), "image_id": number, "category_id": 1, "bbox": box, "iscrowd": crowd}
            )
    labels = {"images": images, "annotations": boxes, "categories": [{"id": 1, "name": "block"}]}
    (folder / "labels.json").write_text(json.dumps(labels))
    return folder


@pytest.mark.parametrize("method", ["selective-search", "edge-boxes"])
def test_json_has_a_line_per_picture_and_agrees_with_python(cli, folder, method):
    run = cli("propose", folder, "--method", method, "--top", 7, "--json")
    lines = [json.loads(line) for line in run.out.splitlines()]
    assert run.code == 0 and [len(line["detections"]) for line in lines] == [7, 7]
    assert lines == [found.to_dict() for found in bw.propose(folder, method=method, top=7)]
    assert lines[0]["image"].endswith("a.png") and lines[0]["detections"][0]["label"] == "object"


def test_drawing_lists_few_boxes_and_an_unreadable_file_stops_nothing(cli, folder, tmp_path):
    (folder / "0.jpg").write_text("no picture")
    run = cli("propose", folder, "--draw", tmp_path / "drawn")
    assert run.code == 2 and "0.jpg" in run.err
    assert len(run.out.splitlines()) == 2 * (1 + 20)
    assert sorted(path.name for path in (tmp_path / "drawn").iterdir()) == ["a.png", "b.png"]


def test_recall_counts_no_crowds_and_takes_any_proposer(folder):
    result = bw.propose(data=folder, method=Fixed(), top=5, model=Fixed())
    assert (result.pictures, result.objects, result.counts) == (2, 2, [1, 5])
    assert result.recall == {0.5: [0, 1], 0.7: [0, 1]}
    assert result.filtering.kept == 2
    assert result.filtering.filter_seconds * result.filtering.windows == pytest.approx(result.seconds)


def test_the_command_says_whether_filtering_pays(cli, folder, monkeypatch):
    monkeypatch.setattr("boxwright.api.load.load", lambda model: Fixed())
    durations = iter([3.0, 2.0] * 2)  # the proposer's and the detector's, for each picture
    monkeypatch.setattr(
        "boxwright.proposals.recall._timed", lambda job, picture, _: (job(picture), next(durations))
    )
    run = cli("propose", "--data", folder, "--model", "run", "--top", 1)
    assert run.out.splitlines()[-1] == "n/N + d/D = 1.50, so filtering does not pay."


def test_recall_as_text_and_json(cli, folder):
    assert cli("propose", "--data", folder).out.splitlines()[-1].split() == ["1,000", "1.000", "1.000"]
    (folder / "b.png").write_bytes((folder / "b.png").read_bytes()[:200])
    run = cli("propose", "--data", folder, "--json")
    record = json.loads(run.out)
    assert run.code == 2 and "b.png" in run.err
    assert (record["pictures"], record["recall"]["0.7"][-1], record["filtering"]) == (1, 1, None)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--method", "mcg"], "selective-search, edge-boxes"),
        (["--mode", "slow"], "fast, quality"),
        (["--method", "edge-boxes", "--mode", "fast"], "--mode is for"),
        (["--size", 9], "--size must be"),
        (["--top", 0], "--top"),
        (["--data", "."], "not both"),
        (["--model", "run"], "goes with --data"),
    ],
)
def test_bad_options_are_named(cli, folder, options, cause):
    run = cli("propose", folder, *options)
    assert (run.code, run.out) == (2, "") and cause in run.err
