"""Finding labels, pictures and splits."""

import cv2
import numpy as np
import pytest
from PIL import ImageFile
from pycocotools.coco import COCO

from boxwright import InputError, open_dataset

ROW = "0 0.5 0.5 0.2 0.4\n"
CAT = ("cat", 41, 16, 60, 35)


def sizes(dataset):
    return {name: len(split) for name, split in dataset.items()}


@pytest.mark.parametrize(
    ("name", "format", "classes", "expected"),
    [
        ("bccd", "voc", 3, (205, 87, 72)),
        ("chess", "coco", 13, (202, 29, 58)),
        ("aquarium", "yolo", 7, (448, 63, 127)),
        ("uav", "voc", 3, (406, 58, 116)),
        ("thermal", "yolo", 2, (142, 41, 20)),
        ("thermal/data.yaml", "yolo", 2, (142, 41, 20)),
        ("thermal/valid", "yolo", 2, (41,)),
        ("coco-sample", "coco", 80, (57, 66)),
    ],
)
def test_public_sets_open_without_decoding(shared_data, monkeypatch, name, format, classes, expected):
    monkeypatch.delattr(cv2, "imdecode")
    monkeypatch.delattr(ImageFile.ImageFile, "load")
    monkeypatch.setattr("PIL.Image.Image.load", None)
    dataset = open_dataset(shared_data / name)
    assert (dataset.format, len(dataset.names), dataset.errors) == (format, classes, [])
    assert sizes(dataset) == dict(zip(("train", "val", "test"), expected, strict=False))
    assert open_dataset(dataset) is dataset


def test_coco_without_pictures_equals_pycocotools(shared_data):
    theirs = COCO(shared_data / "evaluation/coco/instances_val2014_100.json")
    dataset = open_dataset(shared_data / "evaluation/coco", need_pictures=False)
    (split,) = dataset.values()
    expected = [one for id in split.ids for one in theirs.imgToAnns[id]]
    truth = split.annotations
    assert list(split.ids) == list(theirs.imgs)
    assert truth.areas.tolist() == [one["area"] for one in expected]
    assert truth.crowd.tolist() == [one["iscrowd"] for one in expected]
    assert [dataset.class_ids[label] for label in truth.labels] == [one["category_id"] for one in expected]
    np.testing.assert_allclose(truth.boxes[:, 2:] - truth.boxes[:, :2], [one["bbox"][2:] for one in expected])


@pytest.mark.parametrize("name", ["evaluation/voc", "evaluation/voc/groundtruths"])
def test_text_rows_without_pictures(shared_data, name):
    split = open_dataset(shared_data / name, need_pictures=False)["train"]
    assert (len(split), len(split.annotations.boxes), split.ids[0]) == (7, 15, "00001")
    assert split[0].boxes[0].tolist() == [25, 16, 63, 72] and not split.sizes.any()


@pytest.mark.parametrize(
    ("pictures", "labels"),
    [
        ("{split}/{name}.jpg", "{split}/{name}"),
        ("{split}/images/{name}.jpg", "{split}/labels/{name}"),
        ("images/{split}/{name}.png", "labels/{split}/{name}"),
        ("Set/{split}/Fotos/{name}.JPG", "Set/{split}/meine Marken/{name}"),
        ("{split}_images/{name}.jpeg", "{split}_annots/{name}.jpeg"),
        ("{split}/{name}.png.jpg", "{split}/{name}.png"),
    ],
)
@pytest.mark.parametrize("suffix", [".xml", ".TXT"])
def test_usual_arrangements(folder, contents, pictures, labels, suffix):
    """Every split numbers its pictures alike, and has a class of its own to tell them apart."""
    folder.write("classes.txt", "Training\nvalid\nTEST")
    for number, split in enumerate(("Training", "valid", "TEST")):
        for name in range(3 - number):
            folder.pictures(pictures.format(split=split, name=name), size=(100 + number, 50))
            file = labels.format(split=split, name=name) + suffix
            folder.voc(file, (split, 1, 1, 9, 9), size=(0, 0)) if suffix == ".xml" else folder.write(
                file, f"{number}{ROW[1:]}"
            )
    dataset = open_dataset(folder)
    assert sizes(dataset) == {"train": 3, "val": 2, "test": 1} and not dataset.findings
    found = [(split[0].width, dataset.names[split[0].labels[0]]) for split in dataset.values()]
    assert found == [(100, "Training"), (101, "valid"), (102, "TEST")]


def test_image_sets_decide_and_lists_by_class_do_not(folder):
    for name in "abcde":
        folder.pictures(f"JPEGImages/{name}.jpg")
        folder.voc(f"Annotations/{name}.xml", CAT)
    lists = {"trainval": "a\nb\nc", "val": "\ufeffc\r\n", "test": "d\ngone", "cat_val": "a -1\nb 1"}
    for name, rows in lists.items():
        folder.write(f"ImageSets/Main/{name}.txt", rows)
    folder.write("ImageSets/Segmentation/val.txt", "a")
    dataset = open_dataset(folder)
    assert {name: list(split.ids) for name, split in dataset.items()} == {
        "train": ["a", "b"],
        "val": ["c"],
        "test": ["d"],
    }
    assert [finding.kind for finding in dataset.findings] == ["missing-picture", "in-no-split"]


@pytest.mark.parametrize(
    "description",
    [
        "train: ../one/images\nval: ../two/images",
        "path: /content/drive/old\ntrain: one/images\nval: two/images",
        "train: C:\\Users\\me\\set\\one\\images\nval: [two/images]",
        "train: list.txt\nval: ./two/images/",
    ],
)
def test_description_paths_are_found_beside_it(folder, monkeypatch, tmp_path, description):
    for place in ("one/{}/a", "one/{}/b", "two/{}/a"):
        folder.pictures(place.format("images") + ".jpg")
        folder.write(place.format("labels") + ".txt", ROW)
    folder.write("list.txt", "/old/one/images/a.jpg\n./one/images/b.jpg\n")
    file = folder.write("data.yaml", description + "\nnames: {0: no, 1: 007}")
    monkeypatch.chdir(tmp_path)
    for dataset in (open_dataset(folder), open_dataset(file)):
        assert (sizes(dataset), dataset.names) == ({"train": 2, "val": 1}, ["no", "007"])


def test_a_description_may_point_outside_its_folder(folder):
    folder.pictures("sets/pets/images/train/a.jpg")
    folder.write("sets/pets/labels/train/a.txt", ROW)
    file = folder.write(
        "config/pets.yaml", "path: ../sets/pets\ntrain: images/train\nval: images/train\nnames: [cat]"
    )
    dataset = open_dataset(file)
    assert (sizes(dataset), dataset.root) == ({"train": 1}, folder / "sets/pets")
    assert [one.kind for one in dataset.findings] == ["repeated-split", "outside-folder"]


def test_paths_tried_are_listed(folder):
    folder.write("data.yaml", "train: ../train/images\nnames: [cat]")
    with pytest.raises(InputError, match="tried") as refusal:
        open_dataset(folder)
    assert str(folder / "train/images") in str(refusal.value)


def test_two_data_sets_in_one_folder_keep_their_own_names(folder, contents):
    for name in ("cat", "dog"):
        folder.pictures(f"{name}s/images/{name}.jpg")
        folder.write(f"{name}s/labels/{name}.txt", ROW)
        folder.write(f"{name}s/data.yaml", f"names: [{name}]")
    assert {file: boxes[0][0] for file, boxes in contents(open_dataset(folder)["train"]).items()} == {
        "cat.jpg": "cat",
        "dog.jpg": "dog",
    }


def test_litter_and_look_alikes_are_passed_over(folder):
    folder.pictures("a.jpg", "__MACOSX/b.jpg", ".ipynb_checkpoints/c.jpg")
    for name in ("a.txt", "__MACOSX/b.txt", ".ipynb_checkpoints/c.txt"):
        folder.write(name, ROW)
    for name in ("._a.jpg", "._a.txt", "Thumbs.db", ".DS_Store"):
        folder.write(name, b"\0\5\x16\7")
    folder.write("classes.txt", "cat")
    folder.write("README.txt", "Labelled in 2024.")
    folder.write("anchors.txt", "10,13, 16,30, 33,23, 30,61, 62,45")
    folder.write("notes.json", '{"categories": [{"id": 0, "name": "cat"}]}')
    folder.write("found.csv", "image,label,xmin,ymin,xmax,ymax,confidence\na.jpg,cat,1,1,5,5,0.3")
    (folder / "loop").symlink_to(folder.root)
    dataset = open_dataset(folder)
    assert (dataset.format, sizes(dataset), dataset.errors) == ("yolo", {"train": 1}, [])


def test_of_two_formats_the_fuller_is_used_and_named(folder):
    folder.pictures("a.jpg", "b.jpg")
    folder.voc("a.xml", CAT), folder.voc("b.xml", CAT)
    folder.coco("sample.json", {1: "a.jpg"}, [(1, 1, [1, 1, 5, 5])], {1: "cat"})
    dataset = open_dataset(folder)
    assert (
        dataset.format == "voc" and "using the voc labels; there are also coco" in dataset.findings[0].message
    )
    assert open_dataset(folder, format="COCO").format == "coco"


def test_captions_beside_coco_boxes_are_not_used(folder):
    folder.pictures("train2017/a.jpg")
    folder.coco("annotations/instances_train2017.json", {1: "a.jpg"}, [(1, 1, [1, 1, 5, 5])], {1: "cat"})
    folder.coco("annotations/a_stuff_train2017.json", {1: "a.jpg"}, [(1, 9, [1, 1, 9, 9])], {9: "sky"})
    captions = (
        '{"images": [{"id": 1, "file_name": "a.jpg"}], "annotations": [{"image_id": 1, "caption": "A cat."}]}'
    )
    folder.write("annotations/captions_train2017.json", captions)
    dataset = open_dataset(folder)
    assert (dataset.names, dataset.errors) == (["cat"], [])


def test_a_split_with_empty_or_broken_labels_is_not_overlooked(folder):
    folder.pictures("train/a.jpg", "val/b.jpg")
    folder.write("train/a.txt", ROW), folder.write("val/b.txt", "")
    assert sizes(open_dataset(folder)) == {"train": 1, "val": 1}
    folder.coco("train/x.json", {1: "a.jpg"}, [(1, 1, [1, 1, 5, 5])], {1: "cat"})
    broken = folder.write("val/x.json", "")
    assert [error.file for error in open_dataset(folder, format="coco").errors] == [str(broken)]


def test_pictures_elsewhere(folder, new_folder):
    folder.voc("a.xml", CAT)
    with pytest.raises(InputError, match=r"no pictures were found .* --images"):
        open_dataset(folder)
    (elsewhere := new_folder()).pictures("deep/a.jpg")
    assert open_dataset(folder, images=elsewhere)["train"].paths == [str(elsewhere / "deep/a.jpg")]


def test_bad_input_names_its_cause(folder):
    with pytest.raises(InputError, match="no such folder"):
        open_dataset(folder / "gone")
    folder.pictures("a.jpg")
    with pytest.raises(InputError, match="no labels were found: it has 1 picture"):
        open_dataset(folder)
    with pytest.raises(InputError, match="unknown format 'kitti'"):
        open_dataset(folder, format="kitti")
    with pytest.raises(InputError, match="unpack it first"):
        open_dataset(folder.write("set.zip", b"PK\3\4"))
    folder.voc("a.xml")
    with pytest.raises(InputError, match="no boxes in 1 voc label file"):
        open_dataset(folder)


def test_a_missing_picture_is_not_borrowed_from_another_split(folder):
    folder.pictures("train/1.jpg", "train/2.jpg", "val/1.jpg")
    for split in ("train", "val"):
        folder.coco(f"{split}.json", {1: "1.jpg", 2: "2.jpg"}, [(1, 1, [1, 1, 5, 5])], {1: "cat"})
        folder.write(f"{split}/1.txt", ROW), folder.write(f"{split}/2.txt", ROW)
    for format in ("coco", "yolo"):
        assert sizes(open_dataset(folder, format=format)) == {"train": 2, "val": 1}


def test_one_file_over_split_folders_is_divided_except_for_scoring(folder):
    folder.pictures("train/1.jpg", "test/1.jpg")
    folder.coco("x.json", {1: "train/1.jpg", 2: "test/1.jpg"}, [(1, 1, [1, 1, 5, 5])], {1: "cat"})
    assert sizes(open_dataset(folder)) == {"train": 1, "test": 1}
    assert sizes(open_dataset(folder, need_pictures=False)) == {"train": 2}


@pytest.mark.parametrize("format", ["cvat", "csv"])
def test_splits_stated_in_the_labels_find_their_own_pictures(folder, format):
    folder.pictures("images/Train/1.jpg", "images/Validation/1.jpg")
    image = '<image name="1.jpg" subset="{}"><box label="cat" xtl="1" ytl="1" xbr="5" ybr="5"/></image>'
    folder.write("x.xml", f"<annotations>{image.format('Train')}{image.format('Validation')}</annotations>")
    folder.write("x.csv", "split,file,xmin,ymin,xmax,ymax\ntrain,1.jpg,1,1,5,5\nval,1.jpg,1,1,5,5")
    found = {name: split.paths for name, split in open_dataset(folder, format=format).items()}
    assert found == {
        "train": [str(folder / "images/Train/1.jpg")],
        "val": [str(folder / "images/Validation/1.jpg")],
    }


@pytest.mark.parametrize("pictures", ["train", "test_images"])
def test_a_background_picture_is_in_the_split_of_its_neighbours(folder, pictures):
    folder.pictures(f"{pictures}/a.jpg", f"{pictures}/b.jpg", f"{pictures}/c.jpg")
    folder.write("labels/a.txt", ROW), folder.write("labels/b.txt", ROW)
    assert sizes(open_dataset(folder)) == {"train": 3}


@pytest.mark.parametrize("format", ["yolo", "coco"])
def test_a_missing_frame_is_not_borrowed_from_another_clip(folder, contents, format):
    folder.pictures("one/0.jpg", "one/1.jpg", "two/2.jpg")
    frames = ("one/1", "two/0", "two/2")
    for frame in frames:
        folder.write(f"{frame}.txt", ROW)
    images = {frame: f"{frame}.jpg" for frame in frames}
    folder.coco("x.json", images, [(frame, 1, [1, 1, 5, 5]) for frame in frames], {1: "cat"})
    dataset = open_dataset(folder, format=format)
    assert [name for name, boxes in contents(dataset["train"]).items() if boxes] == ["1.jpg", "2.jpg"]
    assert "missing-picture" in [finding.kind for finding in dataset.findings]


def test_a_split_inside_anothers_folder_is_not_trained_on(folder):
    for place in ("{}/a", "{}/val/b"):
        folder.pictures(place.format("images") + ".jpg"), folder.write(place.format("labels") + ".txt", ROW)
    folder.write("data.yaml", "train: images\nval: images/val\nnames: [cat]")
    assert sizes(open_dataset(folder)) == {"train": 1, "val": 1}


def test_a_folder_for_the_class_train_is_no_split(folder):
    for name in ("bus", "train"):
        folder.pictures(f"{name}/{name}.jpg"), folder.voc(f"{name}/{name}.xml", (name, 1, 1, 9, 9))
    assert sizes(open_dataset(folder)) == {"train": 2}


def test_archives_and_pictures_of_other_kinds_are_named(folder):
    folder.write("export.zip", b"PK\3\4")
    with pytest.raises(InputError, match=r"export\.zip, unpack it first"):
        open_dataset(folder)
    folder.write("a.HEIC", b"\0"), folder.write("a.txt", ROW)
    with pytest.raises(InputError, match=r"a\.HEIC must be saved as JPEG"):
        open_dataset(folder)


def test_naming_vocs_annotations_alone_keeps_its_splits(shared_data):
    dataset = open_dataset(shared_data / "bccd" / "Annotations")
    assert {name: len(split) for name, split in dataset.items()} == {"train": 205, "val": 87, "test": 72}
