import os

import pytest
from PIL import Image

from boxwright.core.errors import InputError
from boxwright.datasets.class_folders import open_boxes, open_class_folders


def make(root, folders):
    for folder in folders:
        (root / folder).mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (12, 8)).save(root / folder / "1.JPG", "JPEG")
    return root


def read(root):
    return open_class_folders(root, "the model")


CAT_DOG = {"train": ["cat", "dog"]}
SPLIT = {"train": ["cat", "dog"], "val": ["cat", "dog"]}


@pytest.mark.parametrize(
    ("folders", "expected"),
    [
        ("cat dog", CAT_DOG),
        ("PetImages/cat PetImages/dog . __MACOSX/cat PetImages/.ipynb_checkpoints", CAT_DOG),
        ("cat/images dog/2024/june", CAT_DOG),
        ("train/cat train/dog", CAT_DOG),
        ("train/cat train/dog val/cat val/dog", SPLIT),
        ("Training/cat Training/dog Validation/CAT Validation/Dog", SPLIT),
        ("cat/train cat/valid dog/train dog/valid", SPLIT),
        ("data/train/images/cat data/train/images/dog data/val/images/cat data/val/images/dog", SPLIT),
        (
            "a_train/a_train/cat a_train/a_train/dog a_val/a_val/cat a_val/a_val/dog a_pred/a_pred",
            SPLIT,
        ),
        ("train/cat train/dog test", CAT_DOG),
        ("train/cat train/dog unlabelled", CAT_DOG),
        ("train/cat train/dog test/dog", CAT_DOG | {"test": ["dog"]}),
        ("cat dog pets/cat pets/dog", {"train": ["cat", "dog", "cat", "dog"]}),
        ("cat/other cat/tabby other", {"train": ["cat", "cat", "other"]}),
        ("1/1 1/2 2/1 2/2 3/1 3/2", {"train": ["1", "1", "2", "2", "3", "3"]}),
        ("bus train", {"train": ["bus", "train"]}),
        ("train/bus train/train val/bus val/train", {"train": ["bus", "train"], "val": ["bus", "train"]}),
        ("hat test_tube training_shoe", {"train": ["hat", "test_tube", "training_shoe"]}),
        ("drawings photos", {"train": ["drawings", "photos"]}),
    ],
)
def test_layouts(tmp_path, folders, expected):
    dataset = read(make(tmp_path / "test", folders.split()))
    found = {
        name: [dataset.names[label] for label in split.annotations.labels] for name, split in dataset.items()
    }
    assert found == expected
    assert list(dataset.names) == sorted(set(expected["train"]))
    assert dataset["train"][0].boxes.tolist() == [[0, 0, 12, 8]]


def test_numbers_are_in_order_and_any_name_becomes_text(tmp_path):
    dataset = read(make(tmp_path, ["10", "2", "Caf\u00e9", os.fsdecode(b"z\xff")]))
    assert dataset.names == ["2", "10", "Café", "z\\udcff"]


def test_what_is_left_out_is_said(tmp_path):
    make(tmp_path, ["train/cat", "train/dog", "val/cat", "val/fox", "test"])
    (tmp_path / "train/cat/broken.jpg").write_bytes(b"no picture")
    (tmp_path / "train/cat/Thumbs.db").write_bytes(b"\0")
    (tmp_path / "labels.csv").write_text("file,class\n1.JPG,cat\n")
    findings = {finding.kind: finding for finding in read(tmp_path).findings}
    assert set(findings) == {"unused-folder", "unreadable-picture", "missing-class"}
    assert "fox" in findings["missing-class"].message


@pytest.mark.parametrize("folders", [["."], ["cat"], ["train", "test"], []])
def test_fewer_than_two_classes_are_refused(tmp_path, folders):
    with pytest.raises(InputError, match="a folder per class"):
        read(make(tmp_path, folders))


def test_each_kind_of_labels_is_refused_where_the_other_is_needed(tmp_path):
    make(tmp_path, ["cat", "dog"])
    for data in (tmp_path, read(tmp_path)):
        with pytest.raises(InputError, match=r"a detector needs boxes.*spatial-transformer"):
            open_boxes(data, None, None)
    (tmp_path / "cat/1.txt").write_text("0 0.5 0.5 0.2 0.2\n")
    with pytest.raises(InputError, match="these are boxes"):
        read(tmp_path)
