import pytest

from boxwright import Detections

FOUND = Detections([[1, 2, 3, 4], [5, 6, 7, 8]], [0.5, 0.25], [1, 0], ["cat", "dög"], 9, 9, "a.mp4", 3, 0.3)


def test_to_pandas():
    pytest.importorskip("pandas")
    table = FOUND.to_pandas()
    place = {"image": "a.mp4", "frame": 3, "time": 0.3}
    box = {"x1": 1, "y1": 2, "x2": 3, "y2": 4, "score": 0.5, "label": "dög", "class": 1}
    assert (len(table), table.iloc[0].to_dict()) == (2, place | box)
    assert list(FOUND[:0].to_pandas().columns) == list(table.columns)


@pytest.mark.filterwarnings("ignore")
def test_to_supervision():
    pytest.importorskip("supervision")
    converted = FOUND.to_supervision()
    cats = converted[converted.class_id == 0]
    assert (cats.xyxy.tolist(), cats.confidence.tolist()) == ([[5, 6, 7, 8]], [0.25])
    assert converted["class_name"].tolist() == ["dög", "cat"]
    assert len(FOUND[:0].to_supervision()) == 0
