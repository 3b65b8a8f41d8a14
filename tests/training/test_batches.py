import numpy as np
import pytest
import torch
from PIL import Image

from boxwright.core.annotations import Annotations
from boxwright.core.request import Request
from boxwright.datasets.dataset import Split
from boxwright.nn.network import Recipe
from boxwright.training.augmentation import Augmentation
from boxwright.training.batches import Batches
from boxwright.training.picture_cache import PictureCache
from boxwright.training.plan import choose_epochs, make_plan


def split_of(box, size=(300, 200), path="unused", count=5):
    flags = np.zeros(count, bool)
    boxes = np.tile(np.array(box, float), (count, 1))
    truth = Annotations(np.arange(count + 1), boxes, np.zeros(count, int), np.ones(count), flags, flags)
    return Split("train", ["red"], [str(path)] * count, range(count), np.tile(size, (count, 1)), truth)


@pytest.fixture
def red_boxes(tmp_path):
    image = Image.new("RGB", (300, 200))
    image.paste("red", (40, 30, 130, 90))
    image.save(tmp_path / "red.png")
    return split_of([40, 30, 130, 90], path=tmp_path / "red.png")


def batches_of(split, augmentation, **cache):
    plan = make_plan(split, Request(size=192), augmentation, Recipe())
    return Batches(split, PictureCache(split, plan.size, **cache), plan)


@pytest.mark.parametrize("mosaic", [0, 1])
def test_boxes_follow_the_pixels(red_boxes, mosaic):
    batches, checked = batches_of(red_boxes, Augmentation(vflip=0.5, stretch=0.4, mosaic=mosaic, colour=0)), 0
    for step in range(6):
        pictures, targets = batches.make(step, 0)
        red = (pictures[..., 0] > 127) & (pictures[..., 1] < 60)
        for slot, box in zip(targets.picture, targets.boxes, strict=True):
            x1, y1, x2, y2 = box.round().int().tolist()
            assert red[slot, y1 + 1 : y2 - 1, x1 + 1 : x2 - 1].all()
            if not mosaic:
                ys, xs = red[slot].nonzero().T
                drawn = torch.stack([xs.min(), ys.min(), xs.max() + 1, ys.max() + 1])
                assert (drawn - box).abs().max() < 0.8
            checked += 1
    assert checked > 40


def test_a_mixed_sample_has_the_objects_of_two_until_near_the_end(red_boxes):
    batches = batches_of(red_boxes, Augmentation(mosaic=0, mixup=1, colour=0))
    for progress, each in ((0, 2), (0.9, 1)):
        pictures, targets = batches.make(0, progress)
        assert targets.picture.bincount().tolist() == [each] * len(pictures)
        for slot, box in zip(targets.picture, targets.boxes, strict=True):
            x1, y1, x2, y2 = box.round().int().tolist()
            inside = pictures[slot, y1 + 2 : y2 - 2, x1 + 2 : x2 - 2].int()
            assert (inside[..., 0] - inside[..., 1]).min() > 200 / each


def test_a_batch_is_the_same_with_and_without_the_cache(red_boxes):
    cached, streamed = (batches_of(red_boxes, Augmentation(), limit=limit) for limit in (10**9, 100_000))
    assert (len(cached.pictures._kept), len(streamed.pictures._kept)) == (5, 1)
    assert torch.equal(cached.make(3, 0)[0], streamed.make(3, 0)[0])
    assert not torch.equal(cached.make(3, 0)[0], cached.make(4, 0)[0])


def test_an_unreadable_picture_teaches_nothing_and_is_named(tmp_path, capfd):
    split = split_of([0, 0, 50, 50], path=tmp_path / "gone.jpg")
    _, targets = batches_of(split, Augmentation(), limit=0).make(0, 0)
    assert len(targets.boxes) == 0
    assert "gone.jpg" in capfd.readouterr().err


def test_smaller_objects_get_a_larger_input():
    def size(side):
        return make_plan(split_of([0, 0, side, side], (2000, 1500)), Request(), Augmentation(), Recipe()).size

    assert size(800) < size(120) < size(40) < size(12) <= 1280


def test_a_rare_class_of_large_objects_fits_in_a_sample():
    split = split_of([0, 0, 20, 20], (1000, 1000), count=100)
    split.annotations.boxes[0], split.annotations.labels[0] = [0, 0, 800, 800], 1
    plan = make_plan(split, Request(), Augmentation(), Recipe())
    assert min(plan.canvas) >= 0.8 * plan.size


def test_crops_add_epochs_only_up_to_a_limit():
    whole, halves, ninths, hundredths = (choose_epochs(400, crops, Recipe()) for crops in (1, 1.5, 9, 100))
    assert whole < halves < ninths == hundredths < 2 * whole


def test_more_pictures_get_fewer_epochs_but_more_steps():
    counts = np.array([30, 300, 3000, 30000])
    epochs = np.array([choose_epochs(count, 1, Recipe()) for count in counts])
    assert (np.diff(epochs) < 0).all()
    assert (np.diff(epochs * counts) > 0).all()


def test_boxes_and_proposals_follow_the_pixels_when_zoomed_out_and_cropped(red_boxes):
    change = Augmentation(mosaic=0, scale=0, colour=0, zoomout=0.5, ioucrop=0.5)
    batches, areas = batches_of(red_boxes, change), []
    batches.proposals = lambda pixels: np.array([[40, 30, 130, 90]]) * pixels.shape[1] / 300
    for step in range(6):
        pictures, targets = batches.make(step, 0)
        torch.testing.assert_close(targets.proposals.boxes, targets.objects.boxes, atol=0.5, rtol=0)
        for picture, box in zip(targets.objects.picture, targets.objects.boxes, strict=True):
            rows, columns = (pictures[picture, ..., 0].int() - pictures[picture, ..., 1] > 127).nonzero().T
            seen = torch.stack([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1])
            assert (seen - box).abs().max() < 1.6
            areas.append(len(rows) / (90 * 60 * (192 / 300) ** 2))
    assert min(areas) < 0.5
    assert max(areas) > 1.5
