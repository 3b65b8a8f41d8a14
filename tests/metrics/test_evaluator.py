"""Worked examples, the VOC rules against a plain loop, and the accumulator."""

import numpy as np
import pytest

from boxwright import Evaluator, InputError, box_iou

A, B, C, NOWHERE = [0, 0, 10, 10], [20, 0, 30, 10], [40, 0, 50, 10], [100, 100, 110, 110]


def one_picture(boxes, scores, true_boxes, flags=None, **options):
    evaluator = Evaluator(["cat", "dog"], **options)
    evaluator.add(boxes, scores, [0] * len(boxes), true_boxes, [0] * len(true_boxes), **flags or {})
    return evaluator.result()


@pytest.mark.parametrize(
    ("protocol", "ap"), [("voc", 5 / 9), ("voc07", (4 + 3 * 2 / 3) / 11), ("coco", (34 + 33 * 2 / 3) / 101)]
)
def test_hit_miss_hit_with_three_objects(protocol, ap):
    result = one_picture([A, NOWHERE, B], [0.9, 0.8, 0.6], [A, B, C], protocol=protocol)
    assert result.curves["cat"].precision == pytest.approx([1, 1 / 2, 2 / 3])
    assert result.curves["cat"].recall == pytest.approx([1 / 3, 1 / 3, 2 / 3])
    assert result.scores["AP"] == pytest.approx(ap)
    cat = result.classes["cat"]
    assert (cat["TP"], cat["FP"], cat["FN"]) == (2, 1, 1)
    assert cat["precision"] == cat["recall"] == cat["F1"] == pytest.approx(2 / 3)


def test_no_predictions_score_zero():
    result = one_picture([], [], [A])
    assert (result.scores["AP"], result.scores["AR100"], result.scores["APl"]) == (0, 0, None)
    assert 0 < result.best_threshold < 1
    assert result.to_dict()["mistakes"]["kinds"]["missed"] == {"count": 1, "AP_gain": 1}


def test_a_false_alarm_on_a_background_picture_counts():
    evaluator = Evaluator()
    evaluator.add([A], [0.9], [0], [], [])
    evaluator.add([A], [0.8], [0], [A], [0])
    assert evaluator.result().scores["AP"] == pytest.approx(0.5)


def test_the_cap_grows_with_the_ground_truth_and_says_so():
    boxes, scores = [[20 * i, 0, 20 * i + 10, 10] for i in range(150)], np.linspace(0.9, 0.5, 150)
    grown, capped = one_picture(boxes, scores, boxes), one_picture(boxes, scores, boxes, max_detections=100)
    assert grown.scores["AP"] == 1
    assert "150 objects" in grown.notes[0]
    assert capped.scores["AP"] == pytest.approx(0.663, abs=5e-4)
    assert not capped.notes


def test_a_class_without_objects_is_left_out_of_the_mean():
    evaluator = Evaluator(["cat", "dog"])
    evaluator.add([A, B], [0.5, 0.9], [0, 1], [A], [0])
    result = evaluator.result()
    assert (result.scores["AP"], result.classes["dog"]["AP"], result.classes["dog"]["FP"]) == (1, None, 1)


@pytest.mark.parametrize("protocol", ["coco", "voc", "voc07"])
@pytest.mark.parametrize("flag", ["crowd", "difficult"])
def test_crowds_and_difficult_objects_are_neither_misses_nor_false_alarms(protocol, flag):
    result = one_picture([B, B, A], [0.9, 0.8, 0.7], [A, B, C], {flag: [0, 1, 1]}, protocol=protocol)
    assert result.scores["AP"] == 1
    assert not any(result.mistakes.counts.values())


def test_the_best_threshold_lies_between_scores_and_never_parts_a_tie():
    assert one_picture([A, B, NOWHERE], [0.9, 0.6, 0.2], [A, B]).best_threshold == pytest.approx(0.4)
    tied = one_picture([A, B, *[NOWHERE] * 5], [0.9, *[0.5] * 6], [A, B])
    assert tied.best_threshold == pytest.approx(0.7)


@pytest.mark.parametrize("scores", [[1.0, np.nextafter(1.0, 2)], [-3.0, -2.0], [-1.0, 0.0], [0.0, 1e-300]])
def test_scores_are_ranked_in_full_precision_whatever_their_sign(scores):
    assert one_picture([NOWHERE, A], scores, [A]).scores["AP"] == 1
    assert one_picture([A, NOWHERE], scores, [A]).scores["AP"] == pytest.approx(0.5)


def voc_by_loop(pictures, iou, eleven_points):
    """The procedure of the VOC challenge paper (Everingham et al., 2010), one detection at a time."""
    ranked = [
        (-s, at, box)
        for at, (boxes, scores, *_) in enumerate(pictures)
        for box, s in zip(boxes, scores, strict=True)
    ]
    taken, hits = set(), []
    for _, at, box in sorted(ranked, key=lambda entry: entry[0]):
        _, _, objects, difficult = pictures[at]
        overlaps = box_iou([box], objects)[0]
        best = overlaps.argmax()
        if overlaps[best] < iou:
            hits.append(False)
        elif not difficult[best]:
            hits.append((at, best) not in taken)
            taken.add((at, best))
    recall = np.cumsum(hits) / sum((~difficult).sum() for *_, difficult in pictures)
    precision = np.cumsum(hits) / np.arange(1, len(hits) + 1)
    if eleven_points:
        return np.mean([precision[recall >= level].max(initial=0) for level in np.arange(0, 1.1, 0.1)])
    return sum(step * precision[at:].max() for at, step in enumerate(np.diff(recall, prepend=0)))


@pytest.mark.parametrize("protocol", ["voc", "voc07"])
def test_voc_equals_a_plain_loop(protocol):
    random = np.random.default_rng(0)

    def boxes(count):
        corners = random.integers(0, 6, (count, 2))
        return np.hstack([corners, corners + random.integers(4, 8, (count, 2))])

    for iou in [0.3, 0.5, 0.7] * 10:
        pictures = [
            (boxes(12), random.random(12).round(1), boxes(5), random.random(5) < 0.2) for _ in range(4)
        ]
        evaluator = Evaluator(protocol=protocol, iou=iou)
        for found, scores, objects, difficult in pictures:
            evaluator.add(found, scores, [0] * 12, objects, [0] * 5, difficult=difficult)
        assert evaluator.result().scores["AP"] == pytest.approx(
            voc_by_loop(pictures, iou, protocol == "voc07")
        )


def test_the_accumulator_copies_its_input_and_can_start_again():
    evaluator, buffer = Evaluator(), np.array([A], float)
    evaluator.add(buffer, [0.9], [2], [A], [2])
    buffer += 50
    assert evaluator.result().classes["2"]["AP"] == 1
    evaluator.reset()
    with pytest.raises(InputError, match="nothing to score"):
        evaluator.result()


def test_the_accumulator_takes_a_networks_tensors():
    torch = pytest.importorskip("torch")
    evaluator, boxes = Evaluator(), torch.tensor([A], dtype=torch.bfloat16, requires_grad=True)
    evaluator.add(boxes, boxes[:, 2] / 20, torch.tensor([1]), torch.tensor([A]), torch.tensor([1]))
    assert evaluator.result().scores["AP"] == 1


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (([A], [0.9, 0.8], [0], [A], [0]), "one value per box"),
        (([A], [0.9], [5], [A], [0]), "label 5 names no class"),
        (([A], [0.9], [0], [A], [-1]), "label -1 names no class"),
        (([A], [np.nan], [0], [A], [0]), "not a finite number"),
        (([[A], [B]], [0.9, 0.8], [0, 0], [A], [0]), "one picture at a time"),
        (([[0, 0, 1]], [0.9], [0], [A], [0]), "shape"),
    ],
)
def test_bad_arrays_are_refused(arguments, cause):
    evaluator = Evaluator(["cat"])
    with pytest.raises(InputError, match=cause):
        evaluator.add(*arguments)
        evaluator.result()


def test_names_as_labels_and_objects_that_are_not_finite_are_refused():
    evaluator = Evaluator(["cat"])
    with pytest.raises(InputError, match="positions in names"):
        evaluator.add([[0, 0, 9, 9]], [0.9], ["cat"], [[0, 0, 9, 9]], ["cat"])
    evaluator.add([[0, 0, 9, 9]], [0.9], [0], [[0, 0, 9, float("nan")]], [0])
    with pytest.raises(InputError, match="an object's box"):
        evaluator.result()
