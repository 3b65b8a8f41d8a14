import csv
import json
from contextlib import redirect_stdout

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pycocotools.coco import COCO

from boxwright import Detections, InputError, convert, open_dataset
from boxwright.datasets.writing import LAYOUTS, split_from_detections, write_dataset

AWKWARD = [
    "no",
    "007",
    "=1+1",
    "'=x",
    "-",
    "a,b",
    'say "hi"',
    "<b>&",
    "été 猫",
    "a: b",
    "# c",
    "1e3",
    "classes",
    "a.jpg",
]
names = st.lists(st.sampled_from(AWKWARD), min_size=3, max_size=3, unique=True)
boxes = st.tuples(*[st.integers(0, 99)] * 2, *[st.integers(1, 99)] * 2, st.integers(0, 2))


@pytest.mark.parametrize("to", LAYOUTS)
@settings(max_examples=25)
@given(
    classes=names,
    stems=names,
    pictures=st.lists(st.lists(boxes, max_size=4, unique=True), min_size=2, max_size=2),
)
def test_what_is_written_reads_back_equal(new_folder, contents, to, classes, stems, pictures):
    source, out, found = new_folder(), new_folder(), []
    for stem, rows in zip(stems, [[(0, 0, 400, 200, 0)], *pictures], strict=True):
        source.pictures(f"{stem}.jpg")
        rows = np.array(rows).reshape(-1, 5)
        corners = np.hstack([rows[:, :2], rows[:, :2] + rows[:, 2:4]]) / 4
        found.append(
            Detections(corners, np.ones(len(rows)), rows[:, 4], classes, 100, 50, str(source / f"{stem}.jpg"))
        )
    splits = {
        "train": split_from_detections(found[:2], classes),
        "test": split_from_detections(found[2:], classes),
    }
    write_dataset(splits, out, to)
    again = open_dataset(out)
    assert (again.format, list(again), again.findings) == (to, ["train", "test"], [])
    for name, split in splits.items():
        assert sorted(contents(again[name]).values()) == sorted(contents(split).values())


def test_pycocotools_reads_the_coco_output(shared_data, tmp_path):
    convert(shared_data / "formats/yolo", tmp_path / "out", "coco")
    with redirect_stdout(None):
        files = (
            tmp_path / "out/train/_annotations.coco.json",
            shared_data / "formats/coco/instances_default.json",
        )
        ours, theirs = (
            sorted(
                (
                    coco.imgs[one["image_id"]]["file_name"],
                    coco.cats[one["category_id"]]["name"],
                    np.round(one["bbox"], 2).tolist(),
                )
                for one in coco.anns.values()
            )
            for coco in map(COCO, files)
        )
    assert len(ours) == 273 and ours == theirs


@pytest.mark.parametrize("to", ["voc", "yolo"])
def test_supervision_reads_the_output(folder, tmp_path, to):
    from supervision import DetectionDataset

    folder.pictures("a.jpg", "b.jpg")
    boxes = [(1, 2, [0, 0, 100, 50]), (1, 1, [12, 7, 30, 21])]
    folder.coco("x.json", {1: "a.jpg", 2: "b.jpg"}, boxes, {1: "cat", 2: "R&D dog"})
    convert(folder, out := tmp_path / "out", to)
    if to == "voc":
        theirs = DetectionDataset.from_pascal_voc(str(out / "JPEGImages"), str(out / "Annotations"))
    else:
        theirs = DetectionDataset.from_yolo(
            *(str(out / part) for part in ("images/train", "labels/train", "data.yaml"))
        )
    first, second = (theirs.annotations[path] for path in sorted(theirs.image_paths))
    assert [theirs.classes[label] for label in first.class_id] == ["R&D dog", "cat"] and not len(second)
    np.testing.assert_allclose(first.xyxy, [[0, 0, 100, 50], [12, 7, 42, 28]], atol=1e-3)


@pytest.mark.parametrize(
    ("to", "ignored", "note"),
    [("voc", [True, False], "1 crowd region marked difficult"), ("yolo", [False], "1 crowd region left out"),
     ("csv", [True, False], "1 class without a box lost"), ("coco", [True, False], "only boxes are written")],
)  # fmt: skip
def test_what_a_format_cannot_hold_is_reported(folder, tmp_path, to, ignored, note):
    folder.pictures("a.jpg")
    folder.coco(
        "x.json",
        {1: "a.jpg"},
        [(1, 1, [0, 0, 9, 9], {"iscrowd": 1}), (1, 1, [0, 0, 8, 8])],
        {1: "cat", 2: "dog"},
    )
    result = convert(folder, tmp_path / "out", to)
    assert note in "\n".join(result.notes) and result.splits["train"]["boxes"] == len(ignored)
    assert open_dataset(tmp_path / "out")["train"][0].ignored.tolist() == ignored


@pytest.mark.parametrize("to", LAYOUTS)
def test_file_names_in_labels_stay_inside_the_output(folder, tmp_path, to):
    files = {
        1: "../../up.jpg",
        2: str(tmp_path / "absolute.jpg"),
        3: "..\\..\\back.jpg",
        4: "..",
        5: "x/up.jpg",
    }
    folder.coco("x.json", files, [(id, 1, [0, 0, 9, 9]) for id in files], {1: "cat"})
    out = tmp_path / "one/two/out"
    assert convert(folder, out, to).splits == {"train": {"images": 5, "boxes": 5}}
    written = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert all(out in path.parents for path in written) and len(written) == (
        6 if to in ("voc", "yolo") else 1
    )


def test_class_names_stay_text_in_csv(folder, tmp_path):
    folder.pictures("a.jpg")
    folder.voc("a.xml", ("=SUM(A1)", 1, 1, 9, 9), ("@cat", 1, 1, 9, 9))
    convert(folder, tmp_path / "out", "csv")
    with open(tmp_path / "out/train/_annotations.csv") as file:
        assert [row["class"] for row in csv.DictReader(file)] == ["'=SUM(A1)", "'@cat"]


def test_pictures_of_one_name_do_not_overwrite_each_other(folder, tmp_path):
    for split, width in (("train", 100), ("val", 60)):
        folder.pictures(f"{split}/1.jpg", size=(width, 50))
        folder.coco(f"{split}/x.json", {1: "1.jpg"}, [(1, 1, [0, 0, 9, 9])], {1: "cat"}, size=(width, 50))
    convert(folder, tmp_path / "voc", "voc")
    assert [split[0].width for split in open_dataset(tmp_path / "voc").values()] == [100, 60]
    convert(folder, tmp_path / "one", split="100/0")
    images = json.loads((tmp_path / "one/train/_annotations.coco.json").read_text())["images"]
    assert [(image["id"], image["file_name"]) for image in images] == [(1, "1.jpg"), (2, "1-2.jpg")]


def test_nothing_is_overwritten_or_half_written(folder, tmp_path):
    folder.pictures("a.jpg")
    folder.voc("a.xml", ("cat", 1, 1, 9, 9))
    (tmp_path / "mine.txt").write_text("kept")
    with pytest.raises(InputError, match="never overwritten"):
        convert(folder, tmp_path, "coco")
    with pytest.raises(InputError, match="inside the data set"):
        convert(folder, folder / "out", "coco")
    dataset = open_dataset(folder)
    (folder / "a.jpg").unlink()
    with pytest.raises(InputError, match=r"cannot be written .*a\.jpg"):
        convert(dataset, tmp_path / "out", "coco")
    assert [path.name for path in tmp_path.iterdir()] == ["mine.txt"]
