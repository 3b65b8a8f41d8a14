"""Our own parsers, and what uses their results, on damaged files."""

import json
import shutil

import msgspec
import numpy as np
import pytest
from PIL import Image
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

import boxwright as bw
from boxwright.datasets.summary import summarise
from boxwright.datasets.writing import LAYOUTS, label_files
from tests.classical.test_viola_jones import NEW, OLD
from tests.datasets.test_formats import SAMPLES, STUDIO, STUDIO_SIZE, cvat, labelme, studio, voc
from tests.fuzzing import fuzz

COCO = {
    "images": [{"id": 1, "file_name": "a.jpg", "width": 100, "height": 50}, {"id": 2, "file_name": "b.jpg"}],
    "categories": [{"id": 1, "name": "cat", "supercategory": "pet"}, {"id": 3, "name": "dog"}],
    "annotations": [
        {"id": 1, "image_id": 1, "category_id": 1, "bbox": [4, 5, 20, 20], "area": 400, "iscrowd": 0},
        {"id": 2, "image_id": 2, "category_id": 3, "segmentation": [[1, 1, 9, 1, 9, 9]], "iscrowd": 1},
        {"image_id": 2, "category_id": 3, "bbox": [4, 5, 20, 20], "attributes": {"rotation": 30}},
    ],
}
SHAPES = [
    {"label": "a", "points": [[50, 25], [56, 33]], "shape_type": "circle", "flags": {}},
    {"label": "b", "points": [[5, 5], [9, 5], [9, 20]], "shape_type": "polygon", "group_id": 1},
]
LABELS = {f"{format}/{name}": text for format, (name, text) in SAMPLES.items()} | {
    "coco/full.json": json.dumps(COCO),
    "voc/full/a.xml": voc(
        "<difficult>0</difficult><robndbox><cx>50</cx><cy>25</cy><w>20</w><h>10</h><angle>1.5</angle></robndbox>"
        "</object><size><width>100</width><height>50</height></size><filename>a.jpg</filename><object>"
        "<name>b</name><polygon><x1>4</x1><y1>5</y1><x2>60</x2><y2>20</y2><x3>50</x3><y3>35</y3></polygon>"
    ),
    "cvat/full.xml": cvat(
        '<polygon label="a" points="40,20;50,15;60,35"/><ellipse label="b" cx="50" cy="25" rx="9" ry="5"/>'
        '<box label="a" xtl="40" ytl="20" xbr="60" ybr="30" rotation="20"/>'
    ).replace(' name="a.jpg"', ' name="a.jpg" width="100" height="50"'),
    "labelme/full/a.json": labelme(*SHAPES)[:-1] + ', "imageWidth": 100, "imageHeight": 50}',
    "label-studio/full.json": studio(
        STUDIO | {"rotation": 9}, {"points": [[40, 30], [60, 50], [50, 70]], "polygonlabels": ["b"]}
    ),
    "label-studio/min.json": json.dumps([{"image": "/files/?d=a.jpg", "label": [STUDIO | STUDIO_SIZE]}]),
    "csv/sheet.csv": 'sep=;\nTitle\nFilename;Class;X;Y;Width;Height\na.jpg;"a b";40;15,5;20;20\nb.jpg;;;;;\n',
    "csv/open.csv": "ImageID,LabelName,XMin,XMax,YMin,YMax,IsGroupOf\na,/m/0c,0.1,0.6,0.15,0.35,0\n",
    "csv/bare.csv": "a.jpg,40,15,60,35,cat\nb.jpg,4,5,60,35,dog\n",
    "yolo/outline/a.txt": "0 .1 .1 .5 .1 .5 .6\n1 0.5 0.5 0.2 0.4\n",
    "yolo/data.yaml": "path: .\ntrain: .\nval: [.]\nnc: 2\nnames:\n  0: cat\n  1: dog\n",
    "yolo/obj.data": "classes = 2\ntrain = train.txt\nnames = obj.names\n",
    "yolo/obj.names": "cat\ndog\n",
    "yolo/train.txt": "./a.jpg\nb.jpg\n",
}
RESULT = {"image_id": 1, "category_id": 1, "bbox": [4, 5, 20, 20], "score": 0.9}
LINE = {"image": "a.jpg", "width": 100, "detections": [{"box": [4, 5, 24, 25], "score": 0.9, "label": "cat"}]}
PREDICTIONS = {
    "predictions/results.json": json.dumps([RESULT, RESULT | {"image_id": 2}]),
    "predictions/coco.json": json.dumps(COCO | {"annotations": [RESULT]}),
    "predictions/lines.jsonl": json.dumps(LINE),
    "predictions/a.txt": "0 0.5 0.5 0.2 0.4 0.9\n1 0.5 0.5 0.2 0.4 0.1\n",
}


def encoded(samples):
    return {name: text.encode() for name, text in samples.items()}


def test_labels_and_predictions(tmp_path):
    def folder_for(name):
        folder = tmp_path / name.replace("/", "-") / "apart" / "data"
        if not folder.exists():
            folder.mkdir(parents=True)
            Image.new("L", (100, 50)).save(folder / "a.jpg")
            shutil.copy(folder / "a.jpg", folder / "b.jpg")
            if name.startswith("yolo"):
                for other in ("a.txt", "obj.names"):
                    (folder / other).write_text(LABELS[f"yolo/{other}"])
        return folder

    (truth := folder_for("truth") / "labels.json").write_text(json.dumps(COCO))

    def read(name, content):
        (file := folder_for(name) / name.rpartition("/")[2]).write_bytes(content)
        if name in PREDICTIONS:
            msgspec.json.encode(bw.evaluate(truth, predictions=file).to_dict())
            return
        for need_pictures in (False, True):
            dataset = bw.open_dataset(file.parent, need_pictures=need_pictures)
        msgspec.json.encode(
            [
                summarise(dataset),
                dataset.names,
                dataset.class_ids,
                [each.to_dict() for each in dataset.findings],
            ]
        )
        for split in dataset.values():
            boxes = split.annotations.boxes
            assert ((boxes >= 0) & (boxes <= [100, 50, 100, 50])).all() and (
                boxes[:, 2:] > boxes[:, :2]
            ).all()
            for layout in LAYOUTS:
                list(label_files(split, layout))

    fuzz(encoded(LABELS | PREDICTIONS), read, cases=300)


@pytest.fixture(scope="module")
def run_on_a_picture(released):
    picture = np.asarray(Image.open(released / "picture.png"))[:32, 8:48]

    def run(file):
        found = bw.load(file).detect(picture, threshold=0.01)
        assert np.isfinite(found.boxes).all() and ((found.scores >= 0) & (found.scores <= 1.001)).all()
        msgspec.json.encode(found.to_dict())

    return run


def test_cascades(tmp_path, run_on_a_picture):
    def read(name, content):
        (tmp_path / name).write_bytes(content)
        run_on_a_picture(tmp_path / name)

    tilted = NEW.replace("0 0 8 8 -1.</_><_>4 0 4 8 2.", "4 0 4 4 -1.</_><_>4 0 2 4 2.").replace(">0<", ">1<")
    fuzz(encoded({"new.xml": NEW, "old.xml": OLD, "tilted.xml": tilted}), read, cases=200)


@pytest.mark.parametrize(
    "kinds",
    [("sprint", "template", "viola-jones", "hog", "dpm"), ("detr",)],
    ids=["own", "hub"],
)
def test_cards(released, tmp_path, run_on_a_picture, kinds):
    import onnx

    graph, tensors = onnx.load(released / "sprint.onnx"), {}
    (entry,) = [each for each in graph.metadata_props if each.key == "boxwright"]
    cards = {"sprint.onnx": entry.value}
    for kind in kinds:
        tensors[name] = load_file(released / (name := f"{kind}.safetensors"))
        with safe_open(released / name, "numpy") as opened:
            cards[name] = opened.metadata()["boxwright"]

    def read(name, content):
        card = content.decode(errors="replace")
        if name in tensors:
            save_file(tensors[name], tmp_path / name, {"boxwright": card})
        else:
            entry.value = card
            onnx.save(graph, tmp_path / name)
        run_on_a_picture(tmp_path / name)

    fuzz(encoded(cards), read, cases=40)


def test_what_fuzzing_found_in_labels(tmp_path):
    Image.new("L", (100, 50)).save(tmp_path / "a.jpg")
    good = COCO["annotations"][0]
    huge = [
        good | {"bbox": [1e308, 5, 1e308, 20], "attributes": {"rotation": 30}},
        good | {"bbox": None, "segmentation": [[1, 1, 9, 10**400, 9, 9]]},
    ]
    labels = {
        "images": [COCO["images"][0] | {"width": 10**400}],
        "categories": [{"id": 1, "name": "cat \ud83d"}],
    }
    (tmp_path / "x.json").write_text(json.dumps(labels | {"annotations": [good, *huge]}))
    dataset = bw.open_dataset(tmp_path)
    assert dataset.names == ["cat \ufffd"] and len(dataset.errors) == 2
    assert dataset["train"][0].boxes.tolist() == [[4, 5, 24, 25]]
    (tmp_path / "found").write_text(json.dumps([RESULT, RESULT | {"image_id": "\udcff"}]))
    result = bw.evaluate(tmp_path / "x.json", predictions=tmp_path / "found")
    assert result.unknown["pictures"] == {"\\udcff": 1}
    (tmp_path / "found").write_text(json.dumps([RESULT | {"bbox": [1e308, 5, 20, 20]}]))
    with pytest.raises(bw.InputError, match="picture 1 is not a finite number"):
        bw.evaluate(tmp_path / "x.json", predictions=tmp_path / "found")
    (tmp_path / "x.json").write_text(json.dumps(labels | {"annotations": [good | {"bbox": "\ud800"}]}))
    with pytest.raises(bw.InputError, match=r"x\.json: unexpected content"):
        bw.open_dataset(tmp_path)
