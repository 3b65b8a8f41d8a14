"""Every command and API call, on a small and a large input that are generated for this comparison alone.

A command is set beside the same call in a warm process, so that its ratio is the share of it that is not
start-up. Peers have rows of their own. What trains does so very briefly: those rows show the fixed costs.
"""

import contextlib
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks.evaluation import _PEER_COMMAND as HOTCOCO
from benchmarks.harness import PEER_PYTHON, Row, in_own_process, median_seconds
from benchmarks.nms import scene
from benchmarks.proposals import _PEER_COMMAND as OPENCV_SEARCH

SETS = {"small": {"train": 24, "val": 6, "test": 10}, "large": {"train": 900, "val": 100, "test": 1000}}
SIDES = {"small": (333, 250), "large": (4100, 2900)}  # of the single pictures
BOXES = {"small": 240, "large": 60_000}
CLIPS = 1000  # the large set again, in this many folders that number their frames alike
CROWDS, CROWD = 6, 5000  # pictures, and the objects in each
NEW = "{new}"  # stands for a path that no earlier run has written to
QUICK = 1.0  # seconds; a job that takes longer is run only once


class Job(NamedTuple):
    title: str
    verb: str
    arguments: list[str]
    options: dict[str, Any]
    peer: tuple[str, ...] = ()  # its name, a program, and that program's arguments


def jobs() -> list[Job]:
    """In an order in which each finds what it needs. Paths are relative to the folder of inputs."""
    listed = [Job("", "models", [], {})]
    for size, splits in SETS.items():
        every, test = f"{sum(splits.values()):,} pictures", f"{splits['test']:,} pictures"
        one, picture = "one of {}x{}".format(*SIDES[size]), f"{size}.jpg"
        labels, results = f"{size}-coco/test/_annotations.coco.json", f"{size}-results.json"
        hotcoco, opencv = ("hotcoco", HOTCOCO, labels, results), ("OpenCV", OPENCV_SEARCH, picture)
        model, pictures = {"model": "run"}, [f"{size}/test/images"]
        listed += [
            Job(every, "check", [size], {}),
            Job(f"{every}, to VOC", "convert", [size, NEW], {"to": "voc"}),
            Job(f"{every}, to new splits", "convert", [size, NEW], {"split": "70/20/10"}),
            Job(f"{test}, predictions", "evaluate", [labels], {"predictions": results}, hotcoco),
            Job(f"{test}, a model, with a report", "evaluate", [size], model | {"report": f"{NEW}.html"}),
            Job(test, "predict", pictures, model),
            Job(f"{one}, drawn", "predict", [picture], model | {"draw": NEW}),
            Job(one, "propose", [picture], {}, opencv if size == "small" else ()),  # OpenCV never reduces
            Job(f"{splits['train']} pictures, an epoch", "train", [size], _training(NEW)),
        ]
    return [
        *listed,
        Job(f"{CLIPS:,} clips", "check", ["clips"], {}),
        Job(
            f"{CROWDS} pictures of {CROWD:,} objects, with a report",
            "evaluate",
            ["crowds/labels.json"],
            {"predictions": "crowds/results.json", "report": f"{NEW}.html"},
        ),
        Job("float", "export", ["run"], {"out": f"{NEW}.onnx"}),
        Job("INT8", "export", ["run"], {"out": f"{NEW}.onnx", "int8": True, "data": "small"}),
        Job("ResNet-50 FCOS", "import", ["fcos.pth"], {"out": f"{NEW}.safetensors"}),
        Job("a run and template", "compare", ["small"], {"models": "run,template", "out": NEW}),
        Job("3 s of training", "demo", [], {"minutes": 0.05}),
    ]


def _training(out: str) -> dict[str, Any]:
    return {"epochs": 1, "size": 96, "device": "cpu", "out": out}


def write_inputs(folder: str) -> None:
    import torch
    from PIL import Image
    from torchvision.models.detection import fcos_resnet50_fpn

    import boxwright as bw
    from boxwright.datasets.generated import generate_shapes

    os.chdir(folder)
    for seed, (size, splits) in enumerate(SETS.items(), 71):
        generate_shapes(Path(size), splits, SIDES["small"], seed)
        Image.open(f"{size}/test/images/test-000.jpg").resize(SIDES[size]).save(f"{size}.jpg")
        bw.convert(size, f"{size}-coco", "coco")
    write_clips(Path("large"), Path("clips"))
    write_crowds(Path("crowds"))
    bw.train("large", **_training("run"))
    for size in SETS:
        bw.evaluate(f"{size}-coco", model="run", out=f"{size}-results.json")
    torch.save(fcos_resnet50_fpn(weights_backbone=None, num_classes=4).state_dict(), "fcos.pth")


def write_clips(source: Path, folder: Path) -> None:
    for part, suffix in (("images", ".jpg"), ("labels", ".txt")):
        for number, file in enumerate(sorted(source.glob(f"*/{part}/*"))):
            frame, clip = divmod(number, CLIPS)
            (home := folder / part / f"clip{clip}").mkdir(parents=True, exist_ok=True)
            os.link(file, home / f"{frame}{suffix}")


def write_crowds(folder: Path) -> None:
    """Each object is found twice, roughly."""
    random, total = np.random.default_rng(73), CROWDS * CROWD
    boxes = np.hstack([random.uniform(0, 2000, (total, 2)), random.uniform(20, 45, (total, 2))])

    def records(boxes: np.ndarray, field: str, values: np.ndarray) -> list[dict[str, Any]]:
        rows = enumerate(zip(boxes.round(1).tolist(), values.tolist(), strict=True))
        return [{"image_id": n % CROWDS, "category_id": 1, "bbox": box, field: v} for n, (box, v) in rows]

    images = [{"id": id, "file_name": f"{id}.jpg", "width": 2050, "height": 2050} for id in range(CROWDS)]
    objects = records(boxes, "id", np.arange(total) + 1)
    labels = {"images": images, "categories": [{"id": 1, "name": "cell"}], "annotations": objects}
    found = np.tile(boxes, (2, 1)) + random.normal(0, 3, (2 * total, 4))
    folder.mkdir()
    (folder / "labels.json").write_text(json.dumps(labels))
    (folder / "results.json").write_text(json.dumps(records(found, "score", random.random(2 * total))))


def _seconds(job: Callable[[], object]) -> float:
    start = time.perf_counter()
    job()
    once = time.perf_counter() - start
    return once if once > QUICK else median_seconds(job, 3)


_numbers = count()


def _filled(job: Job) -> tuple[list[str], dict[str, Any]]:
    """The arguments and options of one more run."""
    new = f"out/{os.getpid()}-{next(_numbers)}"

    def fill(value: Any) -> Any:
        return value.replace(NEW, new) if isinstance(value, str) else value

    return list(map(fill, job.arguments)), {name: fill(value) for name, value in job.options.items()}


def command(job: Job) -> list[str]:
    arguments, options = _filled(job)
    flags = [f"--{name}" if value is True else f"--{name}={value}" for name, value in options.items()]
    return [str(Path(sys.executable).with_name("boxwright")), job.verb, *arguments, *flags]


def call(job: Job) -> None:
    import boxwright as bw

    arguments, options = _filled(job)
    getattr(bw, "import_weights" if job.verb == "import" else job.verb)(*arguments, **options)


def warm_times(folder: str) -> list[float]:
    """Making the inputs is what warms this process."""
    write_inputs(folder)
    return [_seconds(partial(call, job)) for job in jobs()]


def _call_times(folder: str, calls: Callable[[str], dict[str, Callable[[], object]]]) -> dict[str, float]:
    os.chdir(folder)
    with contextlib.redirect_stdout(None):
        return {title: median_seconds(job, 3) for size in SETS for title, job in calls(size).items()}


def _calls(size: str, load: Any, detect: Any, open_coco: Any, nms: Any, match: Any) -> dict[str, Any]:
    """The calls that are no command. Both sides give their own five functions."""
    from PIL import Image

    grey = np.asarray(Image.open(f"{size}.jpg").convert("L"))
    template, sides = grey[100:145, 100:170].copy(), "{}x{}".format(*SIDES[size])
    return {
        "load": load,
        f"detect, {sides}": partial(detect, load(), f"{size}.jpg"),
        f"open_dataset, COCO, {sum(SETS[size].values()):,} pictures": partial(open_coco, f"{size}-coco"),
        f"nms, {BOXES[size]:,} boxes": partial(nms, *scene(BOXES[size], "clustered"), 0.35),
        f"match_template, 70x45 in {sides}": partial(match, grey, template),
    }


def own_calls(folder: str) -> dict[str, float]:
    import boxwright as bw

    functions = {"open_coco": bw.open_dataset, "nms": bw.nms, "match": bw.match_template}
    load, detect = partial(bw.load, "run"), lambda model, path: model.detect(path)
    return _call_times(folder, partial(_calls, load=load, detect=detect, **functions))


def peer_calls(folder: str) -> dict[str, float]:
    """For `load` and `detect`, the least that a program of one's own would do with our ONNX file."""
    import cv2
    import onnxruntime
    import powerboxes
    from pycocotools.coco import COCO

    def detect(session: Any, path: str) -> Any:
        pixels = cv2.imread(path, cv2.IMREAD_COLOR_RGB)
        return session.run(None, {session.get_inputs()[0].name: pixels[None]})

    calls = partial(
        _calls,
        load=partial(onnxruntime.InferenceSession, "run/model.onnx"),
        detect=detect,
        open_coco=lambda home: [COCO(file) for file in Path(home).glob("*/*.json")],
        nms=lambda boxes, scores, iou: powerboxes.rtree_nms(boxes, scores.astype(float), iou, 0.0),
        match=partial(cv2.matchTemplate, method=cv2.TM_CCOEFF_NORMED),
    )
    return _call_times(folder, calls)


_CALL_PEERS = {
    "load": "ONNX Runtime alone",
    "detect": "OpenCV and ONNX Runtime alone",
    "open_dataset": "pycocotools, which opens no picture",
    "nms": "powerboxes R-tree",
    "match_template": "OpenCV",
}


def run(scratch: Path) -> list[Row]:
    launch = partial(subprocess.run, cwd=scratch, check=True, stdout=subprocess.DEVNULL)
    rows = []
    for job, warm in zip(jobs(), in_own_process(warm_times, scratch), strict=True):
        title, seconds = f"`{job.verb}` {job.title}", _seconds(lambda job=job: launch(command(job)))
        rows.append(Row(title, seconds, "our API, warm", warm))
        if job.peer:
            name, *program = job.peer
            rows.append(Row(title, seconds, name, _seconds(partial(launch, [PEER_PYTHON, "-c", *program]))))
    own, peer = in_own_process(own_calls, scratch), in_own_process(peer_calls, scratch, peer=True)
    return rows + [Row(title, own[title], _CALL_PEERS[title.split(",")[0]], peer[title]) for title in own]
