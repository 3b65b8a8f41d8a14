import json

import pytest

from boxwright import open_dataset


def test_convert_with_new_splits(cli, shared_data, tmp_path):
    outcome = cli(
        "convert", shared_data / "thermal", tmp_path, "--to", "coco", "--split", "80/10/10", "--json"
    )
    written = json.loads(outcome.out)["splits"]
    again = open_dataset(tmp_path)
    assert outcome.code == 0 and [len(split) for split in again.values()] == [163, 20, 20]
    assert [part["boxes"] for part in written.values()] == [
        len(split.annotations.boxes) for split in again.values()
    ]
    assert sum(part["boxes"] for part in written.values()) == 257


@pytest.mark.parametrize(
    ("options", "cause"),
    [(["--to", "tfrecord"], "choose from coco"), (["--split", "80/30"], "add up to 100"), ([], "--to")],
)
def test_bad_usage(cli, shared_data, tmp_path, options, cause):
    outcome = cli("convert", shared_data / "formats/cvat", tmp_path / "out", *options)
    assert outcome.code == 2 and cause in outcome.err and not (tmp_path / "out").exists()
