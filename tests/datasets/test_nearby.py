"""Pictures and class names outside the folder that was named: its own are found, another set's are not."""

import json

import pytest

from boxwright import InputError, convert, open_dataset

ROW = "0 0.5 0.5 0.2 0.4\n"


def coco(folder, name, size=(100, 50), pictures=("1.jpg", "2.jpg")):
    images = dict(enumerate(pictures))
    return folder.coco(name, images, [(id, 1, [20, 20, 10, 10]) for id in images], {1: "cat"}, size)


@pytest.mark.parametrize(
    ("labels", "pictures"),
    [
        ("Annotations", "JPEGImages"),
        ("export", "images/deep"),
        ("labels/train", "images/train"),
        ("valid/labels", "valid/images"),
        ("cat_labels", "cat_images"),
        ("labels", "Bilder"),
        ("set/labels", "set"),
    ],
)
def test_a_folder_of_labels_finds_its_pictures_and_says_where(folder, labels, pictures):
    folder.pictures(f"{pictures}/1.jpg", f"{pictures}/2.jpg", "images/val/9.jpg")
    folder.write(f"{labels}/1.txt", ROW), folder.write(f"{labels}/2.txt", "")
    dataset = open_dataset(folder / labels)
    assert dataset["train"].paths == [str(folder / pictures / name) for name in ("1.jpg", "2.jpg")]
    assert dataset.root == folder / labels
    assert f"the pictures are taken from {folder / pictures}" in [one.message for one in dataset.findings]


@pytest.mark.parametrize(
    ("labels", "given", "others"),
    [
        ("one/cats/train/labels", "one/cats", ["test_dogs/dogs/train/images/1.jpg"]),
        ("cats", "cats", ["dogs/1.jpg"]),
        ("set1/labels", "set1", ["set2/1.jpg", "set2_images/1.jpg"]),
        ("cat_labels", "cat_labels", ["dog_images/1.jpg"]),
        ("valid/labels", "valid", ["train/images/1.jpg"]),
        ("labels/val", "labels/val", ["images/train/1.jpg"]),
        ("cats", "cats", ["train/images/1.jpg", "train/labels/1.txt"]),
        ("labels", "labels", ["dogs/1.jpg", "dogs/1.txt"]),
    ],
)
def test_another_sets_pictures_are_not_borrowed(folder, labels, given, others):
    folder.write(f"{labels}/1.txt", ROW)
    for other in others:
        folder.pictures(other) if other.endswith(".jpg") else folder.write(other, ROW)
    with pytest.raises(InputError, match="no pictures were found"):
        open_dataset(folder / given)


def test_pictures_of_another_size_or_mostly_other_names_are_named_but_not_taken(folder):
    folder.pictures("images/1.jpg", "images/2.jpg", "images/3.jpg")
    coco(folder, "large/x.json", size=(200, 100))
    coco(folder, "other/x.json", pictures=("1.jpg", "8.jpg", "9.jpg"))
    for name, doubt in (("large", "their sizes"), ("other", "few of their names")):
        with pytest.raises(InputError, match=f"images were not taken, as {doubt}"):
            open_dataset(folder / name)
    assert len(open_dataset(folder / "large", images=folder / "images")["train"]) == 2


def test_a_label_file_takes_only_convincing_pictures_from_the_folders_beside_it(folder):
    folder.pictures("downloaded/1.jpg", "downloaded/2.jpg")
    assert len(open_dataset(coco(folder, "x.json"))["train"]) == 2
    with pytest.raises(InputError, match="were not taken"):
        open_dataset(coco(folder, "y.json", size=(200, 100)))


def test_the_labels_own_paths_are_followed(folder):
    folder.pictures("far/away/1.jpg", "here/one/2.jpg", "here/3.jpg")
    assert len(open_dataset(coco(folder, "here/x.json", pictures=["..\\far\\away\\1.jpg"]))["train"]) == 1
    assert len(open_dataset(coco(folder, "here/y.json", pictures=["one/2.jpg", "3.jpg"]))["train"]) == 2


@pytest.mark.parametrize("format", ["coco", "voc"])
@pytest.mark.parametrize("size", [(100, 50), (50, 25)])
@pytest.mark.parametrize("place", ["test_other", "project/images"])
def test_pictures_outside_never_change_labels_that_stand_alone(folder, contents, format, size, place):
    def read():
        dataset = open_dataset(folder / "project/labels", format=format, need_pictures=False)
        return {name: (contents(split), split.sizes.tolist()) for name, split in dataset.items()}

    coco(folder, "project/labels/x.json")
    for name in "12":
        folder.voc(f"project/labels/{name}.xml", ("cat", 21, 21, 90, 40))
    alone = read()
    folder.pictures(f"{place}/train/1.jpg", f"{place}/test/2.jpg", f"{place}/test/3.jpg", size=size)
    assert read() == alone


def test_pictures_outside_illustrate_labels_and_give_fractions_their_size(folder):
    folder.pictures("val2017/1.jpg", "val2017/2.jpg")
    folder.write("labels/1.txt", ROW)
    for labels in (coco(folder, "annotations/instances_val2017.json"), folder / "labels"):
        (split,) = open_dataset(labels, need_pictures=False).values()
        assert (split.paths[0], split[0].width) == (str(folder / "val2017/1.jpg"), 100)


@pytest.mark.parametrize("format", ["yolo", "coco"])
def test_a_split_that_lost_its_pictures_does_not_take_another_splits(folder, format):
    folder.pictures("val/images/1.jpg")
    for split in ("train", "val"):
        folder.write(f"{split}/labels/1.txt", ROW)
        coco(folder, f"{split}/x.json", pictures=["1.jpg"])
    dataset = open_dataset(folder, format=format)
    assert list(dataset) == ["val"] and "missing-picture" in [one.kind for one in dataset.findings]


def test_a_description_whose_labels_are_beside_it_does_not_lead_to_another_set(folder):
    folder.pictures("train/images/1.jpg"), folder.write("train/labels/1.txt", ROW)
    folder.write("cats/train/labels/1.txt", ROW)
    folder.write("cats/data.yaml", "train: ../train/images\nnames: [cat]")
    with pytest.raises(InputError, match="no pictures were found"):
        open_dataset(folder / "cats")


def test_class_names_come_from_above_only_for_a_part_of_a_data_set(folder):
    folder.write("classes.txt", "dog")
    for name in ("valid", "cats"):
        folder.pictures(f"{name}/1.jpg"), folder.write(f"{name}/1.txt", ROW)
    part = open_dataset(folder / "valid")
    assert part.names == ["dog"] and str(folder / "classes.txt") in part.findings[0].message
    assert open_dataset(folder / "cats").names == ["0"]


@pytest.mark.parametrize(("place", "root"), [("datasets/coco/", "datasets/coco"), ("", "")])
def test_the_root_of_a_description_is_the_folder_of_its_data(folder, place, root):
    folder.pictures(f"{place}train/images/1.jpg"), folder.write(f"{place}train/labels/1.txt", ROW)
    file = folder.write("pets.yaml", f"train: {place}train/images\nnames: [cat]")
    assert open_dataset(file).root == folder / root


def test_a_picture_that_exists_only_inside_its_labelme_file_is_named_so(folder, tmp_path):
    shapes = [{"label": "cat", "points": [[1, 1], [9, 9]], "shape_type": "rectangle"}]
    for name in "ab":
        folder.write(f"{name}.json", json.dumps({"shapes": shapes, "imageData": "/9j/4AAQ"}))
    with pytest.raises(InputError, match="only as `imageData`"):
        open_dataset(folder)
    assert "only as `imageData`" in convert(folder, tmp_path / "out", "coco").notes[0]
    folder.pictures("a.jpg")
    (finding,) = open_dataset(folder).findings
    assert finding.file.endswith("b.json") and "only as `imageData`" in finding.message
