import shutil

import cv2
import numpy as np
import pytest

from boxwright import InputError, open_dataset
from boxwright.datasets.inspection import similar_names
from boxwright.datasets.likeness import source_name
from boxwright.datasets.splitting import copies_of_test, divide, hold_out


def add(folder, name, scene, label=0, noise=0):
    """A picture of a random scene; another `noise` gives the next frame of a video of it."""
    pixels = cv2.resize(np.random.default_rng(scene).uniform(20, 235, (4, 4, 3)), (32, 32))
    pixels += np.random.default_rng(noise).normal(0, 3, pixels.shape)
    folder.write(f"{name}.png", cv2.imencode(".png", pixels.clip(0, 255).astype(np.uint8))[1].tobytes())
    folder.write(f"{name}.txt", "" if label is None else f"{label} .5 .5 .2 .2")


def test_splits_are_seeded_exact_and_balanced(folder):
    for index in range(100):
        add(folder, f"p{index}", index, {0: 1, 1: None}.get(index % 10, 0) if index != 99 else 2)
    everything = open_dataset(folder)["train"]
    shares = {"train": 80, "val": 10, "test": 10}
    parts, same, other = (divide(everything, shares, seed) for seed in (1, 1, 2))
    assert sorted(id for part in parts.values() for id in part.ids) == sorted(everything.ids)
    assert [len(part) for part in parts.values()] == [80, 10, 10]
    counts = [np.bincount(part.annotations.labels, minlength=3).tolist() for part in parts.values()]
    assert counts == [[63, 8, 1], [8, 1, 0], [8, 1, 0]]
    assert parts["val"].ids == same["val"].ids != other["val"].ids


@pytest.mark.parametrize("seed", range(3))
def test_frames_and_copies_stay_together(folder, seed):
    for index in range(10):
        for frame in range(3):
            add(folder, f"{frame}frame{index}", index, noise=frame)
        add(folder, f"photo{index}_jpg.rf.{index:032x}", 100 + index)
        add(folder, f"photo{index}_jpg.rf.{index + 50:032x}", 200 + index)
        add(folder, f"first{index}", 300 + index)
        add(folder, f"second{index}", 300 + index)
    rest, held = hold_out(open_dataset(folder)["train"], 0.3, seed)

    def sources(split):
        return {id.split("_")[0].lstrip("012").replace("second", "first") for id in split.ids}

    assert not sources(rest) & sources(held) and abs(len(held) - 21) <= 2 and held.name == "val"


def test_long_clips_stay_whole_even_if_the_shares_suffer(folder):
    for clip in range(5):
        for frame in range(8):
            add(folder, f"clip{clip}_{frame}", clip, noise=frame)
    parts = divide(open_dataset(folder)["train"], {"train": 80, "val": 10, "test": 10}, 0)
    assert [len({id[:5] for id in part.ids}) for part in parts.values()] == [3, 1, 1]


@pytest.mark.parametrize(
    ("count", "noise", "expected"), [(40, True, 8), (40, False, 8), (2, True, 1), (3, False, 1)]
)
def test_a_fixed_camera_or_a_handful_still_gives_a_split(folder, count, noise, expected):
    for index in range(count):
        add(folder, f"p{index}", 0, noise=index * noise)
    rest, held = hold_out(open_dataset(folder)["train"], 0.2, 0)
    assert abs(len(held) - expected) <= expected // 4 and len(rest) + len(held) == count


def test_both_sides_get_boxes_and_one_picture_is_refused(folder):
    add(folder, "p0", 0)
    with pytest.raises(InputError, match="1 picture cannot be divided"):
        hold_out(open_dataset(folder)["train"], 0.2, 0)
    for index in range(1, 20):
        add(folder, f"p{index}", index, 0 if index == 1 else None)
    assert [len(part.annotations.boxes) for part in hold_out(open_dataset(folder)["train"], 0.2, 0)] == [1, 1]


@pytest.mark.parametrize(
    "name",
    [
        "IMG_7_jpg.rf.0123456789abcdef0123456789abcdef",
        "img_7_aug1",
        "IMG_7_flip",
        "IMG_7 (copy)",
        "IMG_7 - Copy (2)",
        "IMG_7 copy 3",
        "Copy of IMG_7",
        "aug_IMG_7",
        "IMG_7_rot90_hflip",
        "IMG_7_aug_12",
    ],
)
def test_copies_are_known_by_name(name):
    assert source_name(f"/a/{name}.jpg") == source_name("IMG_7.png") != source_name("IMG_8.png")


def test_copies_of_test_pictures(folder):
    for name, scene in (("train/a", 1), ("train/b", 2), ("train/c", 1), ("val/d", 3), ("test/e", 4)):
        add(folder, name, scene)
    shutil.copy(folder / "train/b.png", folder / "test/e.png")
    assert {name: found.tolist() for name, found in copies_of_test(open_dataset(folder)).items()} == {
        "train": [1],
        "val": [],
    }


def test_similar_class_names():
    counts = {"Dog": 50, "dog ": 50, "cars": 9, "car": 9, "person": 300, "persno": 2, "mouse": 9, "house": 9}
    counts |= {"cat": 500, "class1": 500, "class2": 1, "white-king": 5, "black-king": 5}
    assert sorted(similar_names(counts)) == [("Dog", "dog "), ("cars", "car"), ("person", "persno")]
