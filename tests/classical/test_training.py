import base64
import io
import json
import shutil

import numpy as np
import pytest
import safetensors.numpy
from PIL import Image

import boxwright as bw
from boxwright.classical.crops import open_crops
from boxwright.runtime.model_files import read_metadata

EPOCHS = {"template": None, "viola-jones": 3, "hog": 2, "dpm": 4}


@pytest.fixture(scope="module", params=EPOCHS)
def run(request, shapes, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    bw.train(shapes, model=request.param, out=folder, epochs=EPOCHS[request.param])
    return folder


def test_a_trained_detector_finds_new_objects_at_its_own_threshold(run, shapes):
    detector = bw.load(run)
    assert detector.card.scores["AP50"] == pytest.approx(
        json.loads((run / "metrics.json").read_text())["AP50"]
    )
    result = bw.evaluate(shapes, model=run, split="test")
    assert result.scores["AP50"] > 0.9
    assert result.curve.at(detector.card.threshold).f1 > 0.7
    learnt = detector.draw_learnt()
    assert Image.open(io.BytesIO(learnt)).width > 200
    assert base64.b64encode(learnt) in (run / "report.html").read_bytes()


@pytest.mark.parametrize("shape", [(1, 1), (3, 200), (200, 3), (17, 17), (40, 33)])
def test_any_picture_size_is_searched(run, shape):
    pixels = np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8)
    found = bw.load(run).detect(pixels, threshold=0)
    assert ((found.scores >= 0) & (found.scores <= 1)).all()
    assert ((found.boxes >= 0) & (found.boxes <= shape[::-1] * 2)).all()


def test_a_damaged_file_is_refused(run, tmp_path):
    file, damaged = run / "model.safetensors", tmp_path / "damaged.safetensors"
    tensors, metadata = safetensors.numpy.load_file(file), read_metadata(file)
    variants = []
    for name in (name for name in tensors if name.startswith("0.")):
        array = tensors[name]
        changes = [array[:-1], array[None], array.astype(np.float64)]
        changes += {"f": [array * np.nan], "i": [array + np.int32(1000)]}.get(array.dtype.kind, [])
        variants += [(tensors | {name: change}, metadata) for change in changes]
        variants.append(({key: value for key, value in tensors.items() if key != name}, metadata))
    for old, new in (('"label":0', '"label":2'), ('"step":1', '"step":0'), ('"width":', '"width":9000')):
        variants.append((tensors, {key: text.replace(old, new) for key, text in metadata.items()}))
    for arrays, card in variants:
        safetensors.numpy.save_file(arrays, damaged, card)
        with pytest.raises(bw.InputError, match=r"damaged\.safetensors: this .* is damaged"):
            bw.load(damaged)


def test_the_seed_decides_the_model_and_minutes_cut_it_short(shapes, tmp_path):
    weights = []
    for number, seed in enumerate((1, 1, 2)):
        detector = bw.train(
            shapes, model="hog", out=tmp_path / str(number), minutes=1e-4, seed=seed, size=100
        )
        weights.append(detector.models[0].weights)
    assert np.array_equal(weights[0], weights[1])
    assert not np.array_equal(weights[0], weights[2])
    assert detector.card.size == 100
    assert len(json.loads((tmp_path / "0" / "metrics.json").read_text())["rounds"]["ring"]) == 1


@pytest.mark.parametrize(
    ("model", "option", "value"),
    [("hog", "device", "cuda"), ("dpm", "augment", "mosaic"), ("template", "epochs", 3)],
)
def test_options_that_do_not_apply_are_refused(shapes, tmp_path, model, option, value):
    with pytest.raises(bw.InputError, match=f"--{option}"):
        bw.train(shapes, model=model, out=tmp_path / "run", **{option: value})


@pytest.fixture
def crops(shapes, tmp_path):
    """Rings, cut out; the rest of their pictures is the background."""
    for folder in ("Positives/ring", "neg"):
        (tmp_path / "crops" / folder).mkdir(parents=True)
    dataset = bw.open_dataset(shapes)
    for number, sample in enumerate([*dataset["train"], *dataset["val"]]):
        image, box = Image.open(sample.path), sample.boxes[0].round().astype(int).tolist()
        image.crop(box).save(tmp_path / "crops" / "Positives" / "ring" / f"{number}.png")
        image.paste(image.crop((0, 0, 40, 10)).resize((box[2] - box[0], box[3] - box[1])), box)
        image.save(tmp_path / "crops" / "neg" / f"{number}.png")
    return tmp_path / "crops"


def test_crops_train_a_detector_for_whole_scenes(crops, shapes, tmp_path):
    detector = bw.train(crops, model="hog", out=tmp_path / "run", epochs=2)
    for sample in bw.open_dataset(shapes)["test"]:
        assert bw.box_iou(detector.detect(sample.path, threshold=0.01).boxes[:1], sample.boxes[:1]) > 0.6


@pytest.mark.parametrize(
    ("positives", "split", "name"),
    [
        ("pos", "train", "object"),
        ("Positive Images", "train", "object"),
        ("test/pos_red car", "test", "red_car"),
    ],
)
def test_folders_name_the_class_and_split(crops, positives, split, name):
    shutil.move(crops / "Positives" / "ring", crops / positives)
    (crops / positives / "broken.png").write_bytes(b"no picture")
    dataset = open_crops(crops)
    assert list(dataset.names) == [name]
    assert len(dataset[split].annotations.boxes) == 9
    assert sum(map(len, dataset.values())) == 18
    assert ["broken.png" in finding.file for finding in dataset.findings] == [True]


def test_labelled_sets_are_not_crops(crops, shapes):
    (crops / "Positives" / "ring" / "0.txt").write_text("0 0.5 0.5 0.2 0.2")
    assert open_crops(crops) is None
    assert open_crops(shapes) is None


def test_positives_alone_are_explained(crops, tmp_path):
    shutil.rmtree(crops / "neg")
    with pytest.raises(bw.InputError, match="background"):
        bw.train(crops, model="viola-jones", out=tmp_path / "run")


def test_objects_of_two_shapes_make_a_mixture(shapes, tmp_path, monkeypatch):
    monkeypatch.setattr("boxwright.classical.dpm.training.LEAST_OBJECTS", 3)
    shutil.copytree(shapes, tmp_path / "data")
    for path in sorted((tmp_path / "data" / "images").rglob("*.png"))[::2]:
        Image.open(path).resize((128, 40)).save(path)  # YOLO's boxes are fractions, so they squash too
    detector = bw.train(tmp_path / "data", model="dpm", out=tmp_path / "run", epochs=3)
    aspects = [np.divide(*model.window.object_size) for model in detector.models if model.window.label == 0]
    assert aspects == pytest.approx([1, 2.4], abs=0.1)
    assert all(len(model.parts) for model in detector.models)
    assert detector.card.scores["AP50"] > 0.9


@pytest.mark.parametrize(("name", "mirrored"), [("arrow", True), ("left arrow", False)])
def test_a_class_that_a_mirror_changes_is_not_mirrored(shapes, tmp_path, name, mirrored):
    dataset = bw.open_dataset(shapes)
    dataset.names[0] = name
    weights = {}
    for augment in (None, "flip", "none"):
        bw.train(dataset, model="hog", out=tmp_path, epochs=1, augment=augment, overwrite=True)
        tensors = safetensors.numpy.load_file(tmp_path / "model.safetensors")
        weights[augment] = [tensors[key].tobytes() for key in sorted(tensors)]
    assert (weights[None] == weights["flip"], weights[None] == weights["none"]) == (mirrored, not mirrored)
