"""`evaluate` from end to end: the published references, and a stand-in model with known boxes."""

import json
import random

import pytest
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import boxwright as bw
from boxwright.api.evaluate import report_on
from boxwright.core.card import Card


@pytest.fixture
def coco(shared_data):
    folder = shared_data / "evaluation" / "coco"
    return folder / "instances_val2014_100.json", folder / "instances_val2014_fakebbox100_results.json"


def by_pycocotools(labels, results):
    truth = COCO(labels)
    oracle = COCOeval(truth, truth.loadRes(str(results)), "bbox")
    oracle.evaluate()
    oracle.accumulate()
    oracle.summarize()
    return pytest.approx(oracle.stats.tolist(), abs=1e-9)


def test_the_coco_reference(cli, coco):
    outcome = cli("evaluate", coco[0], "--predictions", coco[1], "--json")
    result = json.loads(outcome.out)
    assert outcome.code == 0
    assert (result["AP"], result["AP50"]) == pytest.approx((0.5045806987, 0.6969727247), abs=1e-9)
    assert list(result)[:13] == [
        "AP",
        "AP50",
        "AP75",
        "APs",
        "APm",
        "APl",
        "AR1",
        "AR10",
        "AR100",
        "ARs",
        "ARm",
        "ARl",
        "classes",
    ]
    assert list(result.values())[:12] == by_pycocotools(*coco)


def test_tied_scores_follow_pycocotools_whatever_the_order_of_the_files(coco, tmp_path):
    results = [each | {"score": round(each["score"], 1)} for each in json.loads(coco[1].read_text())]
    random.Random(0).shuffle(results)
    (tied := tmp_path / "tied.json").write_text(json.dumps(results))
    assert list(bw.evaluate(coco[0], predictions=tied).scores.values()) == by_pycocotools(coco[0], tied)


@pytest.mark.parametrize(("protocol", "published"), [("voc", 0.2457), ("voc07", 0.2684)])
def test_the_voc_reference(shared_data, protocol, published):
    folder = shared_data / "evaluation" / "voc"
    result = bw.evaluate(
        folder / "groundtruths", predictions=folder / "detections", protocol=protocol, iou=0.3
    )
    assert result.scores["AP"] == pytest.approx(published, abs=5e-5)


def test_the_text_names_the_split_and_shows_undefined_classes(cli, coco):
    lines = cli("evaluate", coco[0], "--predictions", coco[1]).out.splitlines()
    assert lines[0] == "val split, 100 pictures"
    assert "0.505 (95% interval" in lines[1]
    assert next(line for line in lines if line.startswith("toaster")).split()[1:3] == ["0", "n/a"]


class Fixed(bw.Detector):
    """Finds a dog twice, and a bird, in every picture."""

    def __init__(self, names=("bird", "Dog")):
        self.card = Card(model="fixed", names=list(names), size=64, threshold=0.5, nms_iou=0.6)

    def candidates(self, picture, threshold):
        boxes = [[10, 10, 30, 30], [11, 10, 31, 30], [40, 40, 50, 50]]
        found = bw.Detections(boxes, [0.9, 0.8, 0.7], [1, 1, 0], self.names, picture.width, picture.height)
        return found[found.scores >= threshold]


@pytest.fixture
def pets(tmp_path):
    root = tmp_path / "pets"
    for split in ("train", "valid", "test"):
        (root / split).mkdir(parents=True)
        for index in range(3):
            Image.effect_noise((100, 100), 50).save(root / split / f"{split}{index}.jpg")
            cat = "0 .8 .8 .1 .1\n" * (split == "test")
            (root / split / f"{split}{index}.txt").write_text("1 .2 .2 .2 .2\n" + cat)
    (root / "data.yaml").write_text("train: train\nval: valid\ntest: test\nnames: [cat, dog]\n")
    return root


def test_a_model_is_joined_by_class_name_and_scored_on_test(pets, capsys):
    result = bw.evaluate(pets, model=Fixed())
    assert (result.split, result.threshold) == ("test", 0.5)
    assert (result.classes["dog"]["AP"], result.classes["cat"]["AP"], result.counts.false) == (1, 0, 0)
    messages = capsys.readouterr().err
    assert "not scored: bird" in messages
    assert "count as missed: cat" in messages
    assert bw.evaluate(pets, model=Fixed(), split="Validation").scores["AP"] == 1
    with pytest.raises(bw.InputError, match=r"\(x, y\) are none of the data's \(cat, dog\)"):
        bw.evaluate(pets, model=Fixed("xy"))


def test_nms_and_tiles_can_be_chosen(pets, tmp_path):
    assert bw.evaluate(pets, model=Fixed(), nms_iou=0.95).mistakes.counts["duplicate"] == 3
    assert bw.evaluate(pets, model=Fixed(), tile=64).mistakes.counts["background"] > 0
    saved = tmp_path / "found.jsonl"
    bw.predict(pets / "valid", model=Fixed(), nms="none", out=saved)
    as_saved, suppressed = (
        bw.evaluate(pets, predictions=saved, threshold=0.5, nms=nms) for nms in (None, "greedy")
    )
    assert (as_saved.split, as_saved.counts.false, suppressed.counts.false) == ("val", 3, 0)


def test_an_unreadable_picture_is_named_and_the_rest_are_scored(cli, pets, monkeypatch):
    picture = pets / "test" / "test1.jpg"
    picture.write_bytes(picture.read_bytes()[:1500])
    (pets / "train" / "train0.txt").write_text("0 50 50 10 10")  # no concern of the test split's
    monkeypatch.setattr("boxwright.api.load.load", lambda model, runtime: Fixed())
    outcome = cli("evaluate", pets, "--model", "fixed", "--json")
    assert (outcome.code, json.loads(outcome.out)["images"]) == (2, 2)
    assert "test1.jpg" in outcome.err
    assert "train0" not in outcome.err


def test_a_run_gets_its_report(pets, tmp_path):
    history = [{"epoch": 1.0, "loss": 2.0, "AP": None}, {"epoch": 2.0, "loss": 1.0, "AP": 0.4, "AP50": 0.6}]
    result = report_on(bw.open_dataset(pets)["val"], Fixed(), tmp_path / "report.html", history)
    assert result.scores["AP"] == 1
    assert "Training loss" in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ([], "either --model or --predictions"),
        (["--model", "m", "--predictions", "p"], "not both"),
        (["--predictions", "absent.json"], "absent.json: no such file"),
        (["--predictions", "p", "--split", "other"], "no 'other' split; it has test, val, train"),
        (["--predictions", "p", "--protocol", "lvis"], "choose from coco, voc, voc07"),
        (["--predictions", "p", "--iou", "50"], "at most 1"),
        (["--predictions", "p", "--max-detections", "0"], "at least 1"),
        (["--predictions", "p", "--report", "data.yaml"], "exists and is not a report"),
        (["--predictions", "p", "--report", "data.yaml/report.html"], "data.yaml: not a folder"),
        (["--predictions", "p", "--out", "data.yaml"], "never overwritten"),
        (["--predictions", "p", "--out", "results.json"], "but these are yolo"),
    ],
)
def test_bad_options_get_one_message(cli, pets, monkeypatch, options, cause):
    monkeypatch.chdir(pets)
    outcome = cli("evaluate", ".", *options)
    assert (outcome.code, outcome.out) == (2, "")
    assert cause in outcome.err


def test_saved_results_have_the_labels_ids_and_score_the_same_in_pycocotools(pets, tmp_path):
    images = [
        {"id": id, "file_name": f"test{index}.jpg", "width": 100, "height": 100}
        for index, id in enumerate([40, 0, 7])
    ]
    objects = [
        {
            "id": 1 + id,
            "image_id": id,
            "category_id": 0,
            "bbox": [10, 10, 20, side],
            "area": 400,
            "iscrowd": 0,
        }
        for id, side in ((40, 20), (0, 26))
    ]
    categories = [{"id": 9, "name": "bird"}, {"id": 0, "name": "dog"}]
    labels, saved = tmp_path / "labels.json", tmp_path / "results.json"
    labels.write_text(
        json.dumps({"info": {}, "images": images, "annotations": objects, "categories": categories})
    )
    scores = bw.evaluate(labels, images=pets / "test", model=Fixed(), out=saved).scores
    pairs = {(each["image_id"], each["category_id"]) for each in json.loads(saved.read_text())}
    assert pairs == {(image, category) for image in (0, 7, 40) for category in (0, 9)}
    assert [-1 if value is None else value for value in scores.values()] == by_pycocotools(labels, saved)
    assert 0 < scores["AP"] < 1


@pytest.mark.parametrize("threshold", [50, float("nan")])
def test_a_threshold_that_no_score_can_reach_is_refused(pets, threshold):
    with pytest.raises(bw.InputError, match="between 0 and 1"):
        bw.evaluate(pets, model=Fixed(), threshold=threshold)


def test_what_predict_returns_can_be_scored_and_a_cut_off_is_noted(pets):
    found = bw.predict(pets / "valid", model=Fixed())
    result = bw.evaluate(pets, predictions=found)
    assert (result.split, result.scores["AP"]) == ("val", 1)
    assert any("No score is under 0.70" in note for note in result.notes)
    assert bw.evaluate(pets, predictions=found[0]).counts.found == 1
    with pytest.raises(bw.InputError, match="Evaluator scores boxes that have no file name"):
        bw.evaluate(pets, predictions=[Fixed().detect(Image.new("RGB", (9, 9)))])


def test_a_bad_row_of_another_split_in_a_shared_folder_is_no_concern(pets, tmp_path):
    bw.convert(pets, tmp_path / "voc", to="voc")
    file = tmp_path / "voc" / "Annotations" / "train0.xml"
    file.write_text(file.read_text().replace("<xmin>", "<xmin>?"))
    counts = [len(bw.evaluate(tmp_path / "voc", model=Fixed(), split=s).unreadable) for s in ("val", "train")]
    assert counts == [0, 1]
