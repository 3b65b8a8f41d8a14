"""Faults in labels, and the right result of each."""

import os

import numpy as np
import pytest
from PIL import Image, ImageOps

from boxwright import InputError, check, convert, open_dataset

ROW = "0 0.5 0.5 0.2 0.4\n"
BOX = ("cat", 40, 15, 60, 35)


@pytest.fixture
def yolo(folder):
    def build(rows):
        folder.write("data.yaml", "names: [cat, dog]")
        folder.pictures("images/a.jpg", "images/b.jpg")
        folder.write("labels/a.txt", rows)
        folder.write("labels/b.txt", ROW)
        return open_dataset(folder)

    return build


def findings(dataset):
    return [(os.path.basename(one.file), one.kind, one.line) for one in dataset.findings]


def test_voc_counts_from_one_and_is_written_back_so(folder, contents, tmp_path):
    folder.pictures("a.jpg", size=(10, 10))
    folder.voc("a.xml", ("cat", 1, 1, 10, 10), ("cat", 0, 0, 5, 5), ("cat", 3, 3, 3, 3), size=(10, 10))
    dataset = open_dataset(folder)
    assert contents(dataset["train"])["a.jpg"] == [
        ("cat", 0, 0, 10, 10),
        ("cat", 0, 0, 5, 5),
        ("cat", 2, 2, 3, 3),
    ]
    assert not dataset.findings
    convert(dataset, tmp_path / "out", "voc")
    written = (tmp_path / "out/Annotations/a.xml").read_text()
    assert "<xmin>1</xmin><ymin>1</ymin><xmax>10</xmax><ymax>10</ymax>" in written


def test_voc_keeps_fractions(folder, contents):
    folder.pictures("a.jpg")
    folder.voc("a.xml", ("cat", 10.5, 2, 45.7, 20))
    assert contents(open_dataset(folder)["train"])["a.jpg"] == [("cat", 9.5, 1, 45.7, 20)]


def test_voc_without_size_or_true_file_name(folder, contents):
    folder.pictures("a.jpg", "b.jpg")
    folder.voc("a.xml", ("cat", 1, 1, 9, 9), size=(0, 0), filename="gone.jpg")
    folder.voc("b.xml", ("dog", 1, 1, 9, 9), filename="a.jpg")
    split = open_dataset(folder)["train"]
    assert split.sizes.tolist() == [[100, 50]] * 2
    assert contents(split) == {"a.jpg": [("cat", 0, 0, 9, 9)], "b.jpg": [("dog", 0, 0, 9, 9)]}


def test_voc_parts_are_not_objects(folder, contents):
    box = "<bndbox><xmin>2</xmin><ymin>2</ymin><xmax>4</xmax><ymax>4</ymax></bndbox>"
    part = f"<part><name>hand</name>{box}</part>"
    folder.pictures("a.jpg")
    folder.voc("a.xml", ("person", 1, 1, 30, 30, part))
    assert contents(open_dataset(folder)["train"])["a.jpg"] == [("person", 0, 0, 30, 30)]


def test_difficult_and_crowd_boxes_are_kept_but_ignored(folder):
    folder.pictures("a.jpg")
    folder.voc("a.xml", ("cat", 1, 1, 9, 9, "<difficult>1</difficult>"), ("cat", 1, 1, 8, 8))
    folder.coco(
        "x.json", {1: "a.jpg"}, [(1, 1, [0, 0, 9, 9], {"iscrowd": 1}), (1, 1, [0, 0, 8, 8])], {1: "cat"}
    )
    for format in ("voc", "coco"):
        assert open_dataset(folder, format=format)["train"][0].ignored.tolist() == [True, False]


@pytest.mark.parametrize("ids", [("x7", "k"), (0, 1), (90, 3), ("007", "7")])
def test_coco_ids_are_opaque(folder, contents, ids, tmp_path):
    first, second = ids
    folder.pictures("a.jpg", "b.jpg")
    boxes = [(second, first, [1, 2, 3, 4]), (first, second, [5, 6, 7, 8])]
    folder.coco("x.json", {first: "a.jpg", second: "b.jpg"}, boxes, {first: "cat", second: "dog"})
    convert(folder, tmp_path / "out", "coco")
    for dataset in (open_dataset(folder), open_dataset(tmp_path / "out")):
        assert contents(dataset["train"]) == {
            "a.jpg": [("dog", 5, 6, 12, 14)],
            "b.jpg": [("cat", 1, 2, 4, 6)],
        }
        assert tuple(dataset["train"].ids) == tuple(dataset.class_ids) == ids


def test_coco_needs_no_area_crowd_or_info(folder):
    folder.pictures("a.jpg")
    folder.coco("x.json", {1: "a.jpg"}, [(1, 1, [1, 2, 3, 4]), (1, 1, [1, 2, 5, 5], {"area": 7})], {1: "cat"})
    truth = open_dataset(folder)["train"].annotations
    assert truth.areas.tolist() == [12, 7] and not truth.crowd.any()


def test_odd_coco_annotations_cost_only_themselves(folder, contents):
    folder.pictures("a.jpg")
    boxes = [
        (1, 1, [1, 2, 3]),
        (9, 1, [1, 2, 3, 4]),
        (1, 9, [1, 2, 3, 4]),
        (1, 1, [float("nan"), 2, 3, 4]),
        ("1", "1", ["1", "2", "3", "4"], {"area": None, "iscrowd": None}),
        (1, 1, [], {"segmentation": [[10, 10, 30, 10, 20, 40]]}),
    ]
    folder.coco("x.json", {1: "a.jpg"}, boxes, {1: "cat"})
    dataset = open_dataset(folder)
    assert contents(dataset["train"])["a.jpg"] == [("cat", 1, 2, 4, 6), ("cat", 10, 10, 30, 40)]
    assert [error.message.split()[0] for error in dataset.errors] == [
        f"annotations[{index}]" for index in range(4)
    ]


def test_files_that_number_classes_differently_are_joined_by_name(folder, contents):
    for split, categories, names in (("train", {1: "cat", 2: "dog"}, "cat\ndog"), ("val", {1: "dog"}, "dog")):
        folder.pictures(f"{split}/a.jpg")
        folder.coco(f"{split}/x.json", {1: "a.jpg"}, [(1, 1, [40, 15, 20, 20])], categories)
        folder.write(f"{split}/a.txt", ROW)
        folder.write(f"{split}/classes.txt", names)
    for format in ("yolo", "coco"):
        dataset = open_dataset(folder, format=format)
        assert dataset.names == ["cat", "dog"]
        assert [contents(split)["a.jpg"][0][0] for split in dataset.values()] == ["cat", "dog"]
    assert [list(split.class_ids) for split in dataset.values()] == [[1, 2], [2, 1]]


@pytest.mark.parametrize("parent", ["pets", "cat"])
def test_an_unannotated_parent_category_is_no_class(folder, parent):
    folder.pictures("a.jpg")
    categories = {0: {"name": parent, "supercategory": "none"}}
    categories |= {id: {"name": name, "supercategory": parent} for id, name in ((1, "cat"), (2, "dog"))}
    folder.coco("x.json", {1: "a.jpg"}, [(1, 1, [1, 2, 3, 4])], categories)
    dataset = open_dataset(folder)
    assert (dataset.names, dataset.class_ids) == (["cat", "dog"], [1, 2])


def test_yolo_rows_are_judged_one_by_one(yolo, contents):
    dataset = yolo(ROW + "0 .1 .1 .5 .1 .3 .6\n1 .5 .5 .2 .4 0.93\n1 .5 .5 .4 .4 .5 .5 2 .6 .6 1\n")
    others = [("cat", 10, 5, 50, 30), ("dog", 40, 15, 60, 35), ("dog", 30, 15, 70, 35)]
    assert contents(dataset["train"])["a.jpg"] == [BOX, *others]
    assert findings(dataset) == [
        ("a.txt", "enclosed-shape", 2),
        ("a.txt", "extra-fields", 3),
        ("a.txt", "extra-fields", 4),
    ]


def test_a_box_over_the_edge_is_clipped(yolo, contents):
    dataset = yolo(ROW + "1 0.5 0.5 1.02 0.4")
    assert contents(dataset["train"])["a.jpg"] == [BOX, ("dog", 0, 15, 100, 35)]
    assert findings(dataset) == [("a.txt", "clipped-box", 2)]


@pytest.mark.parametrize(
    ("row", "cause"),
    [("0 50 25 20 20", "pixels"), ("7 .5 .5 .1 .1", "class 7 has no name"), ("0 .5 .5 .1", "4 fields"),
     ("0 .5 nan .1 .1", "'nan' is not a number"), ("-1 .5 .5 .1 .1", "not a class number")],
)  # fmt: skip
def test_a_bad_row_is_an_error_with_file_and_line(yolo, folder, contents, row, cause):
    dataset = yolo(ROW + row)
    assert contents(dataset["train"]) == {"a.jpg": [BOX], "b.jpg": [BOX]}
    (error,) = dataset.errors
    assert str(error).startswith(f"{folder / 'labels/a.txt'}, line 2: ") and cause in error.message


def test_a_picture_with_only_bad_rows_is_no_background(yolo, folder):
    assert len(yolo("0 50 25 20 20")["train"]) == 1
    folder.write("labels/b.txt", "0 50 25 20 20")
    with pytest.raises(InputError, match=r"a\.txt, line 1: 50 looks like pixels"):
        open_dataset(folder)


def test_empty_and_repeated_boxes(yolo, contents):
    dataset = yolo(ROW + "0 .5 .5 0 .4\n" + ROW + "1 .5 .5 .2 .4\n0 1.5 .5 .2 .2")
    assert contents(dataset["train"])["a.jpg"] == [BOX, ("dog", *BOX[1:])]
    assert sorted(findings(dataset)) == [
        ("a.txt", "empty-box", 2),
        ("a.txt", "outside-box", 5),
        ("a.txt", "repeated-box", 3),
    ]


def test_swapped_corners_are_put_in_order(folder, contents):
    folder.pictures("a.jpg")
    folder.write("x.csv", "filename,class,xmin,ymin,xmax,ymax\na.jpg,cat,60,35,40,15")
    dataset = open_dataset(folder)
    assert contents(dataset["train"])["a.jpg"] == [BOX] and findings(dataset) == [
        ("x.csv", "swapped-corners", 2)
    ]


def test_backgrounds_and_labels_without_a_picture(yolo, folder, contents):
    folder.pictures("images/c.jpg")
    folder.write("labels/gone.txt", ROW)
    dataset = yolo("")
    assert contents(dataset["train"]) == {"a.jpg": [], "b.jpg": [BOX], "c.jpg": []}
    assert findings(dataset) == [("c.jpg", "no-label-file", None), ("gone.txt", "missing-picture", None)]


def test_a_broken_file_costs_only_its_picture(folder, contents):
    folder.pictures("a.jpg", "b.jpg", "c.jpg")
    folder.write("d.jpg", "not a picture")
    folder.write("a.xml", "")
    folder.write("b.xml", "<annotation>\n<object>\n</annotation>")
    for name in "cd":
        folder.voc(f"{name}.xml", ("cat", 41, 16, 60, 35), ("dog", 1, "x", 2, 3))
    dataset = open_dataset(folder)
    assert contents(dataset["train"]) == {"c.jpg": [BOX]}
    assert {("b.xml", "bad-file", 3), ("c.xml", "bad-row", 4), ("d.jpg", "unreadable-picture", None)} < set(
        findings(dataset)
    )
    assert len(dataset.errors) == 5


def test_the_same_picture_in_train_and_test_is_a_finding(folder):
    for split in ("train", "test"):
        folder.pictures(f"{split}/{split}.jpg")
        folder.voc(f"{split}/{split}.xml", ("cat", 1, 1, 9, 9))
    (finding,) = [one for one in check(folder).findings if one.kind == "duplicate-across-splits"]
    assert finding.file.endswith("test.jpg") and "train.jpg" in finding.message


def test_names_in_any_script_are_unchanged(folder, contents):
    folder.pictures("été 1.jpg", "猫.jpg")
    folder.voc("e\u0301te\u0301 1.xml", ("crème brûlée", 1, 1, 9, 9), ("cre\u0300me brûlée", 1, 1, 8, 8))
    folder.voc("猫.xml", ("кошка 猫", 1, 1, 9, 9))
    dataset = open_dataset(folder)
    assert dataset.names == ["crème brûlée", "кошка 猫"]
    assert list(contents(dataset["train"])) == ["été 1.jpg", "猫.jpg"]


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_boxes_drawn_on_stored_pixels_turn_with_the_picture(folder, orientation):
    stored, exif = Image.new("L", (40, 20)), Image.Exif()
    stored.paste(255, (2, 4, 12, 10))
    exif[0x0112] = orientation
    stored.save(folder / "a.png", exif=exif)
    expected = ImageOps.exif_transpose(Image.open(folder / "a.png")).getbbox()
    folder.coco("x.json", {1: "a.png"}, [(1, 1, [2, 4, 10, 6])], {1: "cat"}, size=(40, 20))
    sample = open_dataset(folder)["train"][0]
    assert (sample.width, sample.height, *sample.boxes[0]) == (20, 40, *expected)


def test_boxes_drawn_on_the_upright_picture_stay(folder, contents):
    folder.pictures("a.jpg", size=(40, 20), orientation=6)
    folder.voc("a.xml", ("cat", 1, 21, 10, 40), size=(20, 40))
    folder.write("a.txt", "0 .25 .75 .5 .5")
    folder.write("classes.txt", "cat")
    for format in ("voc", "yolo"):
        assert contents(open_dataset(folder, format=format)["train"])["a.jpg"] == [("cat", 0, 20, 10, 40)]


@pytest.mark.parametrize(
    ("declared", "box", "kind"),
    [((200, 100), [80, 30, 40, 40], "scaled-boxes"), ((50, 100), [40, 15, 20, 20], "wrong-size")],
)
def test_a_declared_size_that_is_not_the_pictures(folder, contents, declared, box, kind):
    folder.pictures("a.jpg")
    folder.coco("x.json", {1: "a.jpg"}, [(1, 1, box)], {1: "cat"}, size=declared)
    dataset = open_dataset(folder)
    assert contents(dataset["train"])["a.jpg"] == [BOX] and findings(dataset) == [("x.json", kind, None)]


def test_coco_is_taken_as_written_for_scoring(folder):
    boxes, turned = [[-5, 0, 200, 10], [1, 1, 0, 0], [1, 1, 0, 0]], {"attributes": {"rotation": 30}}
    folder.coco("x.json", {4: "a.jpg", 2: "b.jpg"}, [(2, 1, box, turned) for box in boxes], {1: "cat"})
    split = open_dataset(folder, need_pictures=False)["train"]
    assert list(split.ids) == [4, 2]
    np.testing.assert_array_equal(split[1].boxes, [[-5, 0, 195, 10], [1, 1, 1, 1], [1, 1, 1, 1]])
