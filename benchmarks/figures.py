"""The docs' pictures: `python -m benchmarks.figures`, in about two minutes.

Each panel is `bw.draw` of boxes from the product's parts or briefly trained models, on generated shapes.
"""

import tempfile
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont

import boxwright as bw
from benchmarks.harness import REPOSITORY
from boxwright.core.boxes import overlap
from boxwright.datasets.generated import generate_shapes
from boxwright.networks.fcos import assign_cells
from boxwright.networks.retinanet import RetinaNet
from boxwright.nn.assigners import BACKGROUND, assign_by_iou
from boxwright.nn.coders import boxes_around, centres_and_sizes
from boxwright.nn.network import Targets
from boxwright.nn.sampling import sample_balanced

FOLDER = REPOSITORY / "docs" / "figures"
WIDTH, HEIGHT, CAPTION, GAP = 320, 240, 22, 6


def save(name: str, panels: dict[str, Image.Image]) -> None:
    sheet = Image.new("RGB", (len(panels) * (WIDTH + GAP) - GAP, HEIGHT + CAPTION), "white")
    for number, (caption, panel) in enumerate(panels.items()):
        sheet.paste(panel, (number * (WIDTH + GAP), CAPTION))
        ImageDraw.Draw(sheet).text((number * (WIDTH + GAP), 2), caption, "black", ImageFont.load_default(14))
    sheet.save(FOLDER / f"{name}.jpg", quality=88, subsampling=0)


def outlines(path: str, *groups: torch.Tensor | np.ndarray) -> Image.Image:
    """Each group of boxes in a colour of its own; later groups on top."""
    boxes = np.concatenate([np.asarray(group) for group in groups])
    labels = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
    found = bw.Detections(boxes, labels / len(groups), labels, [""] * len(groups), WIDTH, HEIGHT)
    return bw.draw(path, found, tags=False)


def dots(points: torch.Tensor) -> torch.Tensor:
    return boxes_around(points, torch.full_like(points, 3))


def draw_training(path: str, truth: torch.Tensor) -> None:
    """What the assigners and samplers make of one picture."""
    zeros = torch.zeros(len(truth), dtype=torch.long)
    targets, network = Targets(zeros, truth, zeros, zeros.bool()), RetinaNet(1, False).eval()
    _, grid = network.levels(torch.zeros(1, HEIGHT, WIDTH, 3))
    anchors, (centres, _) = torch.cat(network.anchors(grid)), centres_and_sizes(truth)
    row, cell = assign_cells(grid, targets)

    nearest = anchors[overlap(truth[:, None], anchors, xp=torch).argmax(1)]
    points = grid.centres[cell[[int((row == each).nonzero()[0]) for each in range(len(truth))]]]
    across = torch.stack([truth[:, 0], points[:, 1], truth[:, 2], points[:, 1]], dim=1)
    down = torch.stack([points[:, 0], truth[:, 1], points[:, 0], truth[:, 3]], dim=1)
    save(
        "boxes",
        {
            "offsets from an anchor (green)": outlines(path, nearest, truth),
            "distances from a cell": outlines(path, torch.cat([across, down]), truth, dots(points)),
            "two corners (green), or the centre": outlines(path, dots(truth.view(-1, 2)), dots(centres)),
        },
    )

    match = assign_by_iou(anchors, targets, 1, 0.5, 0.4)
    positive, sampled = match[0] >= 0, sample_balanced(match, 256, 0.5)[0] & (match[0] == BACKGROUND)
    save(
        "imbalance",
        {
            f"{positive.sum()} of {len(anchors):,} anchors are on objects": outlines(path, anchors[positive]),
            f"the centres of {sampled.sum()} sampled negatives": outlines(
                path, dots(centres_and_sizes(anchors[sampled])[0])
            ),
        },
    )

    panels = {}
    for stride, level in list(zip(grid.level_strides, network.anchors(grid), strict=True))[:3]:
        cells = level.view(-1, network.anchors.per_cell, 4)
        middles = centres_and_sizes(cells[:, 0])[0]
        middle = (middles - torch.tensor([WIDTH, HEIGHT]) / 2).norm(dim=1).argmin()
        panels[f"stride {stride}: its cells, and one cell's anchors"] = outlines(
            path, boxes_around(middles, middles * 0), cells[middle]
        )
    save("scale", panels)


def draw_predictions(data: Path, path: str, scratch: Path) -> None:
    models = {
        name: bw.train(data, model=name, out=scratch / name, epochs=15, size=WIDTH)
        for name in ("faster-rcnn", "centernet", "sprint")
    }
    proposals = (
        bw.propose(path, method=method, top=15)[0] for method in ("selective-search", scratch / "faster-rcnn")
    )
    captions = "selective search's best 15", "a region proposal network's best 15"
    save(
        "search",
        {caption: outlines(path, found.boxes) for caption, found in zip(captions, proposals, strict=True)},
    )

    before, after = (models["faster-rcnn"].detect(path, threshold=0.3, nms=nms) for nms in ("none", "greedy"))
    peaks = models["centernet"].detect(path, threshold=0.3)
    save(
        "suppression",
        {
            f"Faster R-CNN: {len(before)} boxes": bw.draw(path, before, tags=False),
            f"after NMS: {len(after)}": bw.draw(path, after),
            f"CenterNet's peaks, with no NMS: {len(peaks)}": bw.draw(path, peaks),
        },
    )
    unseen = bw.open_dataset(data)["test"].paths[1:4]
    save("result", {Path(each).name: bw.draw(each, models["sprint"].detect(each)) for each in unseen})


def main() -> None:
    FOLDER.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        data = Path(scratch, "shapes")
        generate_shapes(data, {"train": 96, "val": 16, "test": 8}, (WIDTH, HEIGHT))
        sample = max(bw.open_dataset(data)["test"], key=lambda sample: len(sample.boxes))
        draw_training(sample.path, torch.tensor(sample.boxes, dtype=torch.float32))
        draw_predictions(data, sample.path, Path(scratch))


if __name__ == "__main__":
    main()
