from types import SimpleNamespace

import numpy as np
import pytest

from boxwright.core.errors import InputError
from boxwright.datasets.mirroring import mirror_sensitive
from boxwright.training.augmentation import Augmentation, confused_by_stretching, parse_augmentation


@pytest.mark.parametrize(
    "name",
    [
        "left",
        "Turn_Right",
        "leftHand",
        "turnleft",
        "LEFTEYE",
        "7",
        "b",
        "Ж",
        "speed 30",
        "letter-d",
        "L_knee",
        "class_left",
        "左手",
        "six",
    ],
)
def test_a_mirror_changes_these(name):
    assert mirror_sensitive([name]) == [name]
    assert parse_augmentation(None, ["cat", name]).flip == 0
    assert parse_augmentation("flip=0.3", ["cat", name]).flip == 0.3


@pytest.mark.parametrize(
    "name",
    ["RBC", "black-bishop", "bright spot", "upright", "cleft", "t-shirt", "leftovers", "class_0", "café"],
)
def test_a_mirror_leaves_these(name):
    assert parse_augmentation(None, [name]) == Augmentation()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("none", Augmentation(flip=0, mosaic=0, scale=0, shift=0, colour=0)),
        ("None, flip", Augmentation(mosaic=0, scale=0, shift=0, colour=0)),
        ("vflip; Color = .1", Augmentation(vflip=0.5, colour=0.1)),
        ("default", Augmentation()),
    ],
)
def test_settings_as_people_type_them(text, expected):
    assert parse_augmentation(text, ["cat"]) == expected


@pytest.mark.parametrize(
    ("text", "cause"), [("blur", "mosaic"), ("flip=2", "flip"), ("scale=big", "big"), ("flip=nan", "flip")]
)
def test_bad_settings_name_their_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        parse_augmentation(text, ["cat"])


@pytest.mark.parametrize(
    ("first", "second", "jitter", "confused"),
    [
        ([1], [1.25], 0.03, True),
        ([1], [1.5, 1 / 1.5], 0.03, True),  # lying either way
        ([1.2], [1 / 1.2], 0.03, True),
        ([1], [3], 0.03, False),  # no stretch reaches so far
        ([1], [1.25], 0.3, False),  # proportions say little
        ([1.3], [1.3], 0.03, False),
    ],
)
def test_stretching_confuses_classes_that_proportions_tell_apart(first, second, jitter, confused):
    random = np.random.default_rng(0)
    widths = np.concatenate([random.choice(each, 50) for each in (first, second)])
    boxes = np.zeros((100, 4)) + np.array([0, 0, 0, 20])
    boxes[:, 2] = 20 * widths * random.lognormal(0, jitter, 100)
    truth = SimpleNamespace(boxes=boxes, labels=np.repeat([0, 2], 50), ignored=np.zeros(100, bool))
    pair = confused_by_stretching(SimpleNamespace(annotations=truth, names=["round", "none", "oval"]), 0.4)
    assert set(pair or ()) == ({"round", "oval"} if confused else set())
