"""COCO scoring against pycocotools, on scenes made to be awkward."""

import copy

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from boxwright import Evaluator, convert_boxes

CLASSES = 3


def awkward_scene(seed):
    """Crowds, tied scores, tied overlaps, empty pictures, and areas and IoUs exactly on their limits."""
    random = np.random.default_rng(seed)
    pictures, objects, results = int(random.integers(1, 7)), [], []
    shift = [0, 0.1, 0.37][seed % 3]

    def box():
        corner = random.integers(0, 5, 2) * 8 + shift
        return [*corner.tolist(), *random.choice([8, 16, 24, 32, 32, 48, 64, 96, 96, 128], 2).tolist()]

    for picture in range(pictures):
        own = [(box(), int(random.integers(CLASSES))) for _ in range(random.choice([0, 1, 4, 12]))]
        for bbox, label in own:
            area = bbox[2] * bbox[3] * random.choice([1, 1, 0.6])
            record = {"id": len(objects) + 1, "image_id": picture, "category_id": label, "bbox": bbox}
            objects.append(record | {"area": area, "iscrowd": int(random.random() < 0.15)})
        for _ in range(random.choice([0, 3, 20, 130], p=[0.2, 0.3, 0.4, 0.1]) + (picture == 0)):
            bbox, label = box(), int(random.choice(CLASSES, p=[0.85, 0.1, 0.05]))
            if own and random.random() < 0.5:
                bbox, label = own[random.integers(len(own))]
                bbox = [*bbox[:3], round(bbox[3] * random.choice([1, 0.5, 0.75, 0.9, random.random()]), 2)]
            confidence = round(random.random(), [1, 12][seed % 2])
            results.append({"image_id": picture, "category_id": label, "bbox": bbox, "score": confidence})
    return pictures, objects, results


def reference(pictures, objects, results, ious=None):
    truth = COCO()
    truth.dataset = {
        "images": [{"id": picture} for picture in range(pictures)],
        "categories": [{"id": label} for label in range(CLASSES)],
        "annotations": copy.deepcopy(objects),
    }
    truth.createIndex()
    oracle = COCOeval(truth, truth.loadRes(copy.deepcopy(results)), "bbox")
    if ious:
        oracle.params.iouThrs = np.array(ious)
    oracle.evaluate()
    oracle.accumulate()
    oracle.summarize()
    return oracle


def ours(pictures, objects, results, **options):
    evaluator = Evaluator([str(label) for label in range(CLASSES)], **options)
    for picture in range(pictures):
        found = [each for each in results if each["image_id"] == picture]
        true = [each for each in objects if each["image_id"] == picture]
        evaluator.add(
            convert_boxes([each["bbox"] for each in found], "xywh"),
            [each["score"] for each in found],
            [each["category_id"] for each in found],
            convert_boxes([each["bbox"] for each in true], "xywh"),
            [each["category_id"] for each in true],
            crowd=[each["iscrowd"] for each in true],
            areas=[each["area"] for each in true],
        )
    return evaluator.result()


def as_coco(values):
    return pytest.approx([-1 if value is None else value for value in values], abs=1e-9)


@pytest.mark.parametrize("seed", range(90))
def test_twelve_numbers_and_each_class_equal_pycocotools(seed):
    scene = awkward_scene(seed)
    oracle, result = reference(*scene), ours(*scene)
    assert oracle.stats.tolist() == as_coco(result.scores.values())
    by_class = oracle.eval["precision"][..., 0, -1].mean(axis=(0, 1))
    assert by_class.tolist() == as_coco(each["AP"] for each in result.classes.values())


@pytest.mark.parametrize("iou", [0.1, 0.3, 0.75, 1.0])
def test_a_single_iou_equals_pycocotools(iou):
    for seed in range(5):
        scene = awkward_scene(seed)
        scores = ours(*scene, iou=iou).scores
        assert reference(*scene, [iou]).stats[[0, 8]].tolist() == as_coco([scores["AP"], scores["AR100"]])
        assert scores["AP50"] == ours(*scene).scores["AP50"]
