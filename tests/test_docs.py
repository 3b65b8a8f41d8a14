"""Runs the commands and snippets in the README and the docs, and follows their links."""

import re
import shlex
import shutil
from pathlib import Path

import av
import numpy as np
import pytest
import typer
from PIL import Image

import boxwright as bw
from boxwright.cli.main import app
from boxwright.core.request import Request
from boxwright.datasets.generated import generate_shapes

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCKS = {
    f"{page.stem}-{number}": block.groups()
    for page in PAGES
    for number, block in enumerate(re.finditer(r"^```(\w*)\n(.*?)^```", page.read_text(), re.S | re.M), 1)
    if block[1] == "python" or "boxwright " in block[2]
}
# These need other people's files, other machines or many minutes. Their options are checked, and what they
# do has tests of its own.
ONLY_PARSED = re.compile(
    r"haarcascade|\.mat\b|hf:|detr|photo\.jpg$|tcp://|torchrun|coco\.|--minutes|-minutes"
)


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    """A folder with the files that the examples speak of."""
    folder = tmp_path_factory.mktemp("docs")
    generate_shapes(folder / "cells", {"train": 16, "val": 4, "test": 4}, (128, 96))
    (folder / "cells" / "classes.txt").write_text("RBC\nWBC\nPlatelets\n")
    bw.train(folder / "cells", out=folder / "run", epochs=30, size=128)
    bw.export(folder / "run", int8=True, data=folder / "cells")
    shutil.copy(folder / "run" / "model.onnx", folder)
    for name in ("DATA", "more-cells"):
        shutil.copytree(folder / "cells", folder / name)
    for name in ("new", "photos"):
        shutil.copytree(folder / "cells" / "test" / "images", folder / name)

    bw.convert(folder / "cells", folder / "voc", "voc")
    bw.convert(folder / "cells", folder / "coco", "coco")
    (labels,) = (file for file in (folder / "coco").rglob("*.json") if "val" in str(file.relative_to(folder)))
    shutil.copy(labels, folder / "instances_val.json")
    shutil.rmtree(folder / "coco")
    shutil.copytree(folder / "cells" / "val" / "images", folder / "val")
    bw.evaluate(folder / "instances_val.json", model=folder / "run", out=folder / "results.json")

    (folder / "labels").mkdir()
    (folder / "labels" / "test-000.txt").write_text("0 0.5 0.5 0.2 0.2 0.9\n")

    pictures = [Image.open(path) for path in sorted(folder.glob("cells/train/images/*"))]
    for name in ("photo.jpg", "slide.jpg", "street.jpg", "tray.jpg", "board.png", "survey.tif"):
        pictures[0].save(folder / name)
    for name in ("bolt.png", "nut.png", "chip.png"):
        pictures[0].crop((20, 20, 60, 60)).save(folder / name)
    for number, sample in enumerate(bw.open_dataset(folder / "cells")["train"]):
        for part, box in (("crops/pos", sample.boxes[0]), ("crops/neg", (0, 0, 128, 96))):
            for place in (part, "pets/cat" if "pos" in part else "pets/dog"):
                (folder / place).mkdir(parents=True, exist_ok=True)
                pictures[number].crop(tuple(box)).save(folder / place / f"{number}.png")
    with av.open(folder / "clip.mov", "w") as video:
        stream = video.add_stream("mpeg4", 10, width=128, height=96)
        for frame in [*map(av.VideoFrame.from_image, pictures[:6]), None]:
            video.mux(stream.encode(frame))
    return folder


@pytest.fixture
def inside(world, tmp_path, monkeypatch):
    """Stands in a copy of that folder, where training is over in a moment."""
    monkeypatch.chdir(shutil.copytree(world, tmp_path / "here"))
    check = Request.__post_init__

    def shortened(request):
        vars(request).update(epochs=1, minutes=None, size=64)
        check(request)

    monkeypatch.setattr(Request, "__post_init__", shortened)


def given_names():
    """What snippets take for granted."""
    image, boxes = np.asarray(Image.open("photo.jpg")), np.array([[0.4, 0.4, 0.5, 0.6]])
    found = {"boxes": boxes, "scores": [0.9], "labels": [0]}
    arrays = {"image": image, "template": image[:20, :20], "validation": [(found, found)]}
    return {"bw": bw, "boxes": boxes, "a": boxes, "b": boxes, **arrays}


@pytest.mark.parametrize(("language", "code"), BLOCKS.values(), ids=BLOCKS)
def test_an_example_runs(language, code, inside, cli):
    if re.search(r'^(boxwright |model = bw.)train\b.*(--out run\b(?!-)|out="run")', code, re.M):
        Path("run").rename("earlier")
    if language == "python":
        exec(code.replace("minutes=2", "minutes=0.1"), given_names())
        return
    if "--out labels/" in code:
        shutil.rmtree("labels")
    if "--out results.json" in code:
        Path("results.json").unlink()
    for line in code.splitlines():
        words = shlex.split(line, comments=True)
        if "boxwright" not in words:
            continue
        verb, *arguments = words[words.index("boxwright") + 1 : words.index(">") if ">" in words else None]
        if ONLY_PARSED.search(" ".join(words)):
            assert typer.main.get_command(app).commands[verb].make_context(verb, arguments).params
        else:
            shutil.rmtree("out", ignore_errors=True)  # lines that write there are alternatives
            outcome = cli(verb, *arguments)
            assert outcome.code == 0, f"{line}\n{outcome.err}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, heading in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if heading:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert heading in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]
