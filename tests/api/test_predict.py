import json
import os
import tracemalloc
from pathlib import Path

import msgspec
import numpy as np
import pytest
from PIL import Image

import boxwright as bw
from boxwright.api.predict import UnreadableInputs
from tests.scenes import BlobDetector, film, moving_square, paint

SCENE = paint(96, 64, (8, 16, 40, 48), (56, 8, 88, 40, 1))


@pytest.fixture(autouse=True)
def blobs_as_the_model(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    loaded = []

    def load(model, runtime=None):
        loaded.append(model)
        return model if isinstance(model, bw.Detector) else BlobDetector()

    monkeypatch.setattr("boxwright.api.load.load", load)
    monkeypatch.setattr("boxwright.api.load.model_file", lambda model: Path(__file__))
    return loaded


def pictures(*names, pixels=SCENE):
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(name)


def files_in(folder):
    return sorted(path.relative_to(folder).as_posix() for path in Path(folder).rglob("*") if path.is_file())


def test_text_and_json(cli):
    pictures("a.png")
    lines = cli("predict", "a.png").out.splitlines()
    assert lines[0] == "a.png: 1 red, 1 green"
    assert lines[1].split() == ["red", "0.90", "8", "16", "40", "48"]
    outcome = cli("predict", "a.png", "--json", "--threshold", 0.85)
    red = {"box": [8, 16, 40, 48], "score": 0.9, "label": "red"}
    assert json.loads(outcome.out) == {"image": "a.png", "width": 96, "height": 64, "detections": [red]}
    assert outcome.code == 0


def test_folders_and_patterns_in_natural_order_each_file_once():
    pictures("in/f10.png", "in/f2.JPG", "in/sub/x.bmp", "in/.hidden/y.png", "in/._f2.jpg", "odd [1].png")
    Path("in/notes.txt").touch()
    os.symlink("..", "in/sub/loop")
    everything = ["in/f2.JPG", "in/f10.png", "in/sub/x.bmp"]
    assert [found.image for found in bw.predict(["in", "./in/f10.png"])] == everything
    assert [found.image for found in bw.predict("in/f*")] == everything[:2]
    assert [found.image for found in bw.predict(Path("odd [1].png"))] == ["odd [1].png"]


def test_pictures_in_memory():
    pictures("a.png")
    results = bw.predict([SCENE, Image.fromarray(SCENE), Path("a.png").read_bytes()], draw="out")
    assert [found.class_names for found in results] == [["red", "green"]] * 3
    assert files_in("out") == ["picture-1.jpg", "picture-2.jpg", "picture-3.jpg"]
    assert (len(bw.predict(SCENE)), len(bw.predict(np.stack([SCENE] * 2)))) == (1, 2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.jpg"], "missing.jpg: no such file"),
        (["*.jpeg"], "no pictures or videos match"),
        (["empty"], "no pictures or videos in this folder"),
        (["in", "--nms", "fancy"], "choose from greedy"),
        (["in", "--to", "coco"], "needs --out"),
        (["in", "--out", "labels"], "needs --to"),
        (["in", "--out", "labels", "--to", "xls"], "choose from"),
        (["in", "--out", "in", "--to", "yolo"], "never overwritten"),
        (["in", "--out", "old.jsonl"], "never overwritten"),
        (["in", "--draw", "in"], "name another"),
        (["in", "--out", "new", "--to", "voc", "--draw", "new/drawn"], "outside new"),
        (["in", "--draw", "old.jsonl/out"], "old.jsonl: not a folder"),
    ],
)
def test_bad_usage_is_refused_before_the_model_loads(cli, blobs_as_the_model, arguments, message):
    pictures("in/a.png")
    Path("empty").mkdir()
    Path("old.jsonl").touch()
    outcome = cli("predict", *arguments)
    assert (outcome.code, outcome.out, blobs_as_the_model) == (2, "", [])
    assert message in outcome.err


def test_unreadable_files_are_named_and_the_rest_is_done(cli):
    pictures("in/b.png", "in/d.png")
    Path("in/a.HEIC").write_text("no")
    Path("in/c.mp4").write_text("no")
    outcome = cli("predict", "in", "--json", "--out", "all.jsonl", "--draw", "out")
    assert outcome.code == 2
    assert "in/a.HEIC" in outcome.err and "in/c.mp4" in outcome.err
    assert [json.loads(line)["image"] for line in outcome.out.splitlines()] == ["in/b.png", "in/d.png"]
    assert (Path("all.jsonl").read_text(), files_in("out")) == (outcome.out, ["b.png", "d.png"])
    with pytest.raises(UnreadableInputs) as caught:
        bw.predict("in")
    assert (len(caught.value.results), len(caught.value.failures)) == (2, 2)


@pytest.mark.parametrize("classes", ["green", " GREEN, blue", ["blue", "green"], "1", [1]])
def test_classes_filter(classes):
    assert bw.predict(SCENE, classes=classes)[0].class_names == ["green"]


def test_class_names_win_over_numbers_and_commas():
    model = BlobDetector(["1", "a,b", "c"])
    assert [bw.predict(SCENE, model=model, classes=c)[0].labels.tolist() for c in ("1", [1], "a,b")] == [
        [0],
        [1],
        [1],
    ]
    with pytest.raises(bw.InputError, match="no class 'gren'; it has red, green, blue"):
        bw.predict(SCENE, classes="gren")


def test_the_limit_on_boxes_counts_only_the_chosen_classes():
    assert bw.predict(SCENE, classes="green", max_detections=1)[0].class_names == ["green"]
    assert bw.predict(SCENE, max_detections=1)[0].class_names == ["red"]


def test_options_reach_the_detector(cli):
    pictures("both.png", pixels=paint(96, 64, (8, 8, 40, 40), (8, 8, 40, 36, 1)))
    assert "1 green" in cli("predict", "both.png").out
    assert "green" not in cli("predict", "both.png", "--agnostic").out
    assert "1 green" in cli("predict", "both.png", "--agnostic", "--nms-iou", 0.9).out
    dot, blind = paint(300, 200, (150, 100, 160, 110)), BlobDetector(smallest=0.05)
    assert [len(bw.predict(dot, model=blind, tile=tile)[0]) for tile in (None, 100)] == [0, 1]


def test_drawings_never_replace_each_other_or_the_users_files():
    pictures("a/x.jpg", "a/x.bmp", "a/X.jpeg", "b/x.jpg", "c/x.jpg", "out/b/x.jpg")
    users = Path("out/b/x.jpg").read_bytes()
    for _ in range(2):  # drawing again replaces the drawings
        bw.predict(["a", "b"], draw="out")
        assert files_in("out") == ["a/X.jpeg", "a/x-2.jpg", "a/x-3.jpg", "b/x-2.jpg", "b/x.jpg"]
    assert Path("out/b/x.jpg").read_bytes() == users
    for source in ("b/x.jpg", "c/x.jpg"):
        bw.predict(source, draw="c")
    assert files_in("c") == ["x-2.jpg", "x-3.jpg", "x.jpg"]
    assert Path("c/x.jpg").read_bytes() == users


def test_drawings_have_full_size_and_are_not_read_as_sources():
    pictures("in/big.jpg", pixels=paint(1200, 800, (100, 200, 700, 600)))
    plain = bw.predict("in")[0]
    for _ in range(2):
        [found] = bw.predict("in", draw="in/drawn")
    assert np.array_equal(found.boxes, plain.boxes)
    assert Image.open("in/drawn/big.jpg").size == (1200, 800)


def test_names_cannot_command_the_terminal_or_break_json(cli):
    pictures("in/\x1b[2J é猫.png", os.fsdecode(b"in/\xff.png"))
    text = cli("predict", "in").out
    assert "\x1b" not in text and "é猫.png" in text
    assert len([json.loads(line) for line in cli("predict", "in", "--json").out.splitlines()]) == 2


def test_streamed_results_take_constant_memory():
    pictures("a.bmp", pixels=paint(200, 200, (8, 16, 40, 48)))
    Path("in").mkdir()
    for number in range(300):
        os.link("a.bmp", f"in/{number}.bmp")
    tracemalloc.start()
    try:
        sizes = [tracemalloc.get_traced_memory()[0] for _ in bw.predict("in", out="a.jsonl", stream=True)]
    finally:
        tracemalloc.stop()
    assert max(sizes[200:]) - min(sizes[20:]) < 10 * 200 * 200 * 3


@pytest.mark.parametrize("to", ["coco", "yolo", "voc", "csv"])
def test_prelabels_read_back_with_each_picture_and_its_own_boxes(cli, to):
    pictures("in/a/x.png")
    pictures("in/b/x.png", pixels=paint(50, 40, (5, 6, 25, 36, 1)))
    pictures("in/b/x.bmp", pixels=paint(30, 20))
    film("in/clip.mp4", moving_square(5))
    assert cli("predict", "in", "--out", "labels", "--to", to, "--stride", 4).code == 0
    split = bw.open_dataset("labels")["train"]
    assert (len(split), sorted(os.listdir())) == (5, ["in", "labels"])
    for sample in split:
        found = BlobDetector().detect(sample.path)
        np.testing.assert_allclose(sample.boxes, found.boxes, atol=1)
        assert [split.names[label] for label in sample.labels] == found.class_names


def test_one_coco_file_opens_in_pycocotools_with_the_models_ids():
    coco = pytest.importorskip("pycocotools.coco")
    pictures("in/a/x.png", "in/b/x.png")
    model = BlobDetector()
    model.card = msgspec.structs.replace(model.card, class_ids=[3, 17, 18])
    bw.predict("in", model=model, classes="green", out="labels.json", to="coco")
    labels = coco.COCO("labels.json")
    assert [image["file_name"] for image in labels.imgs.values()] == ["a/x.png", "b/x.png"]
    assert [(each["category_id"], each["bbox"]) for each in labels.anns.values()] == [
        (17, [56, 8, 32, 32])
    ] * 2


def test_a_picture_in_memory_is_saved_with_its_labels():
    bw.predict(SCENE, out="labels", to="yolo")
    [sample] = bw.open_dataset("labels")["train"]
    assert np.array_equal(Image.open(sample.path), SCENE)
    with pytest.raises(bw.InputError, match="name a folder"):
        bw.predict(SCENE, out="labels.csv")


@pytest.mark.parametrize("ids", [[0, 1, 2], [0, 5, 9], ["r", "g", "b"]])
def test_one_coco_file_has_scores_and_any_kind_of_id_comes_back(ids):
    pictures("in/a.png", "in/b.png")
    model = BlobDetector()
    model.card = msgspec.structs.replace(model.card, class_ids=ids)
    bw.predict("in", model=model, out="found.json", to="coco")
    boxes = json.loads(Path("found.json").read_text())["annotations"]
    assert [(box["category_id"], box["score"]) for box in boxes] == [(ids[0], 0.9), (ids[1], 0.8)] * 2
    bw.predict("in", model=model, out="labels", to="coco")
    assert bw.open_dataset("labels").class_ids == ([1, 2, 3] if ids == [0, 1, 2] else ids)
    assert bw.evaluate("labels", predictions="found.json").scores["AP"] == 1


def test_renamed_prelabel_pictures_are_reported(cli):
    pictures("in/a/x.png", "in/b/x.png")
    assert "1 picture got a new name" in cli("predict", "in", "--out", "labels", "--to", "yolo").err


def test_earlier_drawings_in_the_folder_are_not_predicted_on(capsys):
    pictures("in/a.jpg", "in/sub/b.png")
    film("in/clip.mp4", moving_square(1))
    bw.predict("in", draw="in/drawn")
    pictures("in/drawn/mine.png")
    for source in ("in", "in/**/*.*"):
        names = {found.image for found in bw.predict(source)}
        assert names == {"in/a.jpg", "in/clip.mp4", "in/sub/b.png", "in/drawn/mine.png"}
        assert "Left out 3 earlier drawings" in capsys.readouterr().err
    os.remove("in/drawn/mine.png")
    assert len(bw.predict("in/drawn")) == 3


def test_an_open_file_or_a_buffer_is_one_picture():
    pictures("a.png")
    with open("a.png", "rb") as file:
        for source in (file, bytearray(Path("a.png").read_bytes())):
            assert [found.class_names for found in bw.predict(source)] == [["red", "green"]]


def test_a_raised_limit_on_boxes_holds_for_tiles():
    dots = np.zeros((80, 80, 3), np.uint8)
    dots[::2, ::2, 0] = 255
    assert len(bw.predict(dots, tile=100, max_detections=5000)[0]) == 1600


def test_templates_take_the_place_of_a_model(cli, blobs_as_the_model):
    board = np.random.default_rng(0).integers(256, size=(64, 96, 3), dtype=np.uint8)
    pictures("board.png", pixels=board)
    pictures("chip.png", pixels=board[8:32, 10:40])
    pictures("screw.png", pixels=board[36:60, 60:84])
    outcome = cli("predict", "board.png", "--template", "chip.png", "--template", "screw.png", "--json")
    found = {each["label"]: each["box"] for each in json.loads(outcome.out)["detections"]}
    assert found == {"chip": [10, 8, 40, 32], "screw": [60, 36, 84, 60]}
    assert bw.predict(board, template={"part": board[8:32, 10:40]})[0].class_names == ["part"]
    for options, cause in ((["chip.png", "--model", "run"], "leave out --model"), (["no.png"], "no.png")):
        outcome = cli("predict", "board.png", "--template", *options)
        assert (outcome.code, outcome.out, blobs_as_the_model) == (2, "", [])
        assert cause in outcome.err


@pytest.mark.parametrize("options", [{"draw": "out"}, {"out": "out", "to": "yolo"}], ids=str)
def test_a_picture_that_vanishes_once_it_is_read_is_named_and_the_rest_is_saved(options):
    class Tidying(BlobDetector):
        def candidates(self, picture, threshold):
            if picture.path == "in/b.jpg":
                os.remove(picture.path)
            return super().candidates(picture, threshold)

    pictures("in/a.jpg", "in/b.jpg", "in/c.jpg", pixels=paint(600, 400, (80, 80, 240, 240)))
    with pytest.raises(UnreadableInputs, match=r"in/b\.jpg") as caught:
        bw.predict("in", model=Tidying(), **options)
    assert len(caught.value.results) == 3
    assert sorted(path.name for path in Path("out").rglob("*.jpg")) == ["a.jpg", "c.jpg"]


def test_a_picture_from_a_pipe_is_drawn_and_saved_with_its_labels():
    pictures("a.jpg", pixels=paint(600, 400, (80, 80, 240, 240)))
    reader, writer = os.pipe()
    with open(reader):
        with open(writer, "wb") as pipe:
            pipe.write(Path("a.jpg").read_bytes())
        [found] = bw.predict(f"/dev/fd/{reader}", draw="drawn", out="labels", to="yolo")
    assert (found.image, found.class_names) == (f"/dev/fd/{reader}", ["red"])
    assert Image.open(f"drawn/{reader}.jpg").size == (600, 400)
    assert bw.open_dataset("labels")["train"].sizes.tolist() == [[600, 400]]
