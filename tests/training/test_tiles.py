import numpy as np
import pytest
from PIL import Image, ImageDraw

import boxwright as bw
from boxwright.training.tiles import choose_tile, training_tiles

WIDTH, HEIGHT = 2000, 700


@pytest.fixture(scope="module")
def specks(tmp_path_factory):
    """Large pictures with red squares of 12 pixels."""
    folder, random = tmp_path_factory.mktemp("data") / "specks", np.random.default_rng(0)
    for split, count in (("train", 4), ("val", 1)):
        (folder / split).mkdir(parents=True)
        for number in range(count):
            clouds = random.integers(40, 120, (8, 20, 3), dtype=np.uint8)
            image, rows = Image.fromarray(clouds).resize((WIDTH, HEIGHT)), ""
            for x, y in random.integers((WIDTH - 12, HEIGHT - 12), size=(12, 2)).tolist():
                ImageDraw.Draw(image).rectangle((x, y, x + 11, y + 11), "red")
                rows += f"0 {(x + 6) / WIDTH} {(y + 6) / HEIGHT} {12 / WIDTH} {12 / HEIGHT}\n"
            image.save(folder / split / f"{number}.jpg", quality=95)
            (folder / split / f"{number}.txt").write_text(rows)
    return folder


def test_only_large_pictures_with_tiny_objects_are_tiled(specks, shared_data):
    assert choose_tile(bw.open_dataset(specks)["train"]) == 640
    assert [choose_tile(bw.open_dataset(shared_data / name)["train"]) for name in ("uav", "aquarium")] == [
        None
    ] * 2


def test_every_object_is_whole_in_a_tile_and_its_box_follows_it(specks, tmp_path):
    tiles, whole = training_tiles(bw.open_dataset(specks)["train"], 256, tmp_path, 0), 0
    for sample in tiles:
        pixels = np.asarray(Image.open(sample.path))
        for x1, y1, x2, y2 in sample.boxes[~sample.ignored].round().astype(int):
            assert pixels[y1:y2, x1:x2, 0].mean() > 200
            whole += (x2 - x1, y2 - y1) == (12, 12)
    assert whole >= 4 * 12
    assert 0 < np.mean([sample.ignored.all() for sample in tiles]) < 0.15


def test_a_model_that_learnt_from_tiles_predicts_with_them(specks, tmp_path):
    run = tmp_path / "run"
    bw.train(specks, out=run, tile=128, size=128, epochs=6)
    model = bw.train(specks, out=run, resume=True, epochs=10)
    assert model.card.tile == 128
    assert bw.evaluate(specks, model=run, split="val").scores["AP50"] > 0.8
    assert bw.evaluate(specks, model=run, split="val", tile=0).scores["AP50"] < 0.1
    picture = specks / "val" / "0.jpg"
    (saved,) = bw.predict(picture, model=run, out=tmp_path / "found.jsonl", classes=model.names)
    assert len(saved) >= 8
    np.testing.assert_array_equal(saved.boxes, model.detect(picture).boxes)
