"""Predictions as a COCO result file, which refers to the ids of a label file."""

import msgspec

from boxwright.core.boxes import convert_boxes
from boxwright.datasets.dataset import Split
from boxwright.metrics.predictions import Predictions


def encode_results(found: Predictions, split: Split) -> bytes:
    """Nothing is rounded, so that another tool gets the same scores from the file."""
    columns = found.picture_of_box, found.labels, convert_boxes(found.boxes, "xyxy", "xywh"), found.scores
    results = [
        {"image_id": split.ids[picture], "category_id": split.class_ids[label], "bbox": box, "score": score}
        for picture, label, box, score in zip(*(column.tolist() for column in columns), strict=True)
    ]
    return msgspec.json.encode(results) + b"\n"
