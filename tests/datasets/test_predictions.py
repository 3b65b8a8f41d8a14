"""The same three boxes, as different tools and people save them."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import boxwright as bw
from boxwright.datasets.predictions import from_json
from boxwright.datasets.predictions.reading import read_predictions

BOXES = [[20, 10, 60, 50], [100, 20, 180, 80], [50, 50, 150, 100]]
RESULTS = [
    {"image_id": 7, "category_id": 3, "bbox": [20, 10, 40, 40], "score": 0.9},
    {"image_id": 7, "category_id": 8, "bbox": [100, 20, 80, 60], "score": 0.8},
    {"image_id": 12, "category_id": 8, "bbox": [50, 50, 100, 50], "score": 0.7},
]
IMAGES = [
    {"id": id, "file_name": name, "width": 200, "height": 100} for id, name in ((7, "a.jpg"), (12, "b.1.jpg"))
]
CATEGORIES = [{"id": 3, "name": "cat"}, {"id": 8, "name": "guide dog"}]
DOCUMENT = {"images": IMAGES, "categories": CATEGORIES, "annotations": RESULTS}
RECORDS = [
    {
        "image": "C:\\shots\\a.jpg",
        "detections": [
            {"box": BOXES[0], "score": 0.9, "label": "cat"},
            {"box": BOXES[1], "score": 0.8, "label": "Guide_Dog"},
        ],
    },
    {"image": "shots/b.1.png", "detections": [{"box": BOXES[2], "score": 0.7, "label": "guide dog"}]},
]
YOLO = {"a.txt": "0 .2 .3 .2 .4 .9\n1 .7 .5 .4 .6 .8\n", "b.1.txt": "1 .5 .75 .5 .5 .7"}


def lines(records, end="\n"):
    return end.join(map(json.dumps, records)) + end


def write(path, content):
    if isinstance(content, dict):
        for name, text in content.items():
            write(path / name, text)
    else:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


@pytest.fixture
def evaluate(tmp_path):
    labels = write(tmp_path / "far" / "from" / "pictures" / "labels.json", json.dumps(DOCUMENT))
    return lambda content: bw.evaluate(labels, predictions=write(tmp_path / "found", content))


SPELLINGS = {
    "coco results": json.dumps(RESULTS),
    "indented, with a mark": "\ufeff" + json.dumps(RESULTS, indent=2),
    "utf-16": json.dumps(RESULTS).encode("utf-16"),
    "a result a line": lines(RESULTS),
    "ids as text": json.dumps(
        [r | {key: str(r[key]) for key in ("image_id", "category_id", "score")} for r in RESULTS]
    ),
    "stems for ids": json.dumps([r | {"image_id": {7: "a", 12: "b.1"}[r["image_id"]]} for r in RESULTS]),
    "a label file with scores": json.dumps(DOCUMENT),
    "our lines": lines(RECORDS),
    "our lines from PowerShell": lines(RECORDS, "\r\n\r\n").encode("utf-16"),
    "our records in a list": json.dumps(RECORDS, indent=1),
    "yolo": YOLO,
    "yolo in a run folder": {"labels": YOLO, "a.jpg": ""},
    "yolo from a spreadsheet": {
        name: "\ufeffclass;x;y;w;h;score\r\n" + text.replace(" ", ";").replace(".", "0,")
        for name, text in YOLO.items()
    },
    "yolo with its own classes": {
        "classes.txt": "guide dog\ncat\n",
        "a.txt": "1 .2 .3 .2 .4 .9\n0 .7 .5 .4 .6 .8\n",
        "b.1.txt": "0 .5 .75 .5 .5 .7",
    },
    "corner and size": {
        "a.txt": "cat .9 20 10 40 40\nguide dog .8 100 20 80 60",
        "b.1.txt": "guide dog .7 50 50 100 50",
    },
    "corners": {
        "a.txt": "cat 20 10 60 50 .9\nguide dog 100 20 180 80 .8",
        "b.1.txt": "guide dog 50 50 150 100 .7",
    },
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_same_boxes(evaluate, spelling):
    found = evaluate(SPELLINGS[spelling]).found
    assert found.boxes == pytest.approx(np.array(BOXES))
    assert found.scores.tolist() == [0.9, 0.8, 0.7]
    assert (found.labels.tolist(), found.offsets.tolist()) == ([0, 1, 1], [0, 2, 3])


def test_fractions_after_the_score_are_recognised(tmp_path):
    rows = read_predictions(write(tmp_path, {"a.txt": "0 .95 .4 .5 .3 .2\n" * 5}))
    assert rows.scores.tolist() == [0.95] * 5
    assert rows.boxes[0] == pytest.approx([0.25, 0.4, 0.55, 0.6])


@pytest.mark.parametrize("content", ["[]", {"a.txt": ""}, lines([{"image": "a.jpg", "detections": []}])])
def test_no_predictions_score_zero(evaluate, content):
    assert evaluate(content).scores["AP"] == 0


def test_unknown_pictures_and_classes_are_named(evaluate, capsys):
    strays = [
        RESULTS[0] | {"image_id": 99},
        RESULTS[0] | {"category_id": 55},
        RESULTS[1] | {"category_id": 55},
    ]
    result = evaluate(json.dumps(RESULTS + strays))
    assert result.scores["AP"] == 1
    assert result.to_dict()["unknown"] == {"pictures": {"99": 1}, "classes": {"55": 2}}
    messages = capsys.readouterr().err
    assert "split: 99" in messages
    assert "data: 55" in messages


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (json.dumps(RESULTS)[:-20], "broken JSON"),
        (
            json.dumps([{"image_id": 7, "category_id": 3, "bbox": [1, 2, 3, 4]}]),
            "missing required field `score`",
        ),
        (json.dumps([RESULTS[0] | {"score": float("nan")}]), "picture 7 is not a finite number"),
        (json.dumps([RESULTS[0] | {"image_id": 1}]), "none of its pictures, such as 1,"),
        (json.dumps([RESULTS[0] | {"category_id": 1}]), r"none of its classes \(1\).*cat \(id 3\)"),
        (lines(RECORDS) + "{oops\n", "line 3"),
        (lines(RECORDS * 2), "two records"),
        (
            {"a.txt": "0 .2 .3 .2 .4 .9\n0 .2 .3 .2 .4\n"},
            r"a\.txt, line 2: expected a class, a box and a score",
        ),
        ({"a.txt": "0 90 20 10 40 40"}, "cannot tell the scores from the boxes"),
        ("", "the file is empty"),
        ({"a.jpg": ""}, "no predictions were found"),
        (b"\x89PNG\r\n", "not predictions in a known format"),
        ("[" * 100_000, "unexpected content|nested too deeply"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_files_are_refused_with_the_cause(evaluate, content, cause):
    with pytest.raises(bw.InputError, match=cause):
        evaluate(content)


@pytest.fixture
def yolo_data(tmp_path):
    """Both splits have a picture called 001."""
    root = write(tmp_path / "set", {"data.yaml": "train: train\nval: val\nnames: [cat, dog]\n"})
    for split, rows in (("train", "0 .8 .8 .2 .2"), ("val", "1 .2 .3 .2 .4")):
        Image.new("RGB", (200, 100)).save(write(root / split / "001.txt", rows).with_suffix(".jpg"))
    return root


@pytest.mark.parametrize("category", [1, 2])
def test_coco_results_for_yolo_labels_may_count_classes_from_one(yolo_data, tmp_path, category):
    results = write(
        tmp_path / "found.json", json.dumps([RESULTS[0] | {"image_id": 1, "category_id": category}])
    )
    assert bw.evaluate(yolo_data, predictions=results).scores["AP"] == 1


def test_a_namesake_in_another_split_is_not_taken(yolo_data, tmp_path):
    records = [
        {"image": f"set/{split}/001.jpg", "detections": [{"box": box, "score": 0.5, "label": "dog"}]}
        for split, box in (("train", BOXES[1]), ("val", BOXES[0]))
    ]
    result = bw.evaluate(yolo_data, predictions=write(tmp_path / "found.jsonl", lines(records)))
    assert (result.split, result.scores["AP"]) == ("val", 1)
    assert result.unknown["pictures"] == {"set/train/001.jpg": 1}


def test_two_files_for_one_picture_do_not_both_count(evaluate):
    result = evaluate({"run1": YOLO, "run2": YOLO})
    assert (len(result.found.scores), sum(result.unknown["pictures"].values())) == (3, 3)


@given(
    ids=st.lists(st.integers(0, 5) | st.sampled_from(["},", 'a"},{', "é"]), max_size=12),
    extra=st.sampled_from([{}, {"mask": {"size": [1]}, "more": [{"a": 1}, {"b": 2}]}]),
    piece=st.integers(1, 200),
)
def test_reading_in_pieces_never_changes_the_result(tmp_path_factory, ids, extra, piece):
    results = [extra | RESULTS[0] | {"image_id": id, "score": index} for index, id in enumerate(ids)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(from_json, "_PIECE_BYTES", piece)
        rows = read_predictions(write(tmp_path_factory.getbasetemp() / "pieces.json", json.dumps(results)))
    assert [list(rows.picture_keys)[index] for index in rows.pictures] == ids
    assert rows.scores.tolist() == list(range(len(ids)))


@pytest.mark.parametrize(("predicted", "split"), [(2, "test"), (3, "test"), (5, "val"), (8, "train")])
def test_splits_that_share_ids_are_told_apart_though_some_pictures_have_no_results(
    tmp_path, predicted, split
):
    for name, count in (("train", 9), ("valid", 6), ("test", 3)):
        images = [IMAGES[0] | {"id": id, "file_name": f"{name}{id}.jpg"} for id in range(count)]
        labels = DOCUMENT | {"images": images, "annotations": [RESULTS[0] | {"image_id": 0}]}
        write(tmp_path / "set" / name / "_annotations.coco.json", json.dumps(labels))
    results = json.dumps([RESULTS[0] | {"image_id": id} for id in range(predicted)])
    assert bw.evaluate(tmp_path / "set", predictions=write(tmp_path / "found.json", results)).split == split
