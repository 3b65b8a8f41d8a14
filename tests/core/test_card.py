import json

import pytest

from boxwright.core.card import Card
from boxwright.core.errors import InputError

CARD = Card(model="sprint", names=["крыса", "a b"], class_ids=[7, "x"], size=320, scores={"APs": None})


def edited(**changes):
    return {"boxwright": json.dumps(json.loads(CARD.to_metadata()["boxwright"]) | changes)}


def test_a_card_survives_its_metadata():
    assert Card.from_metadata(CARD.to_metadata(), "m") == CARD


@pytest.mark.parametrize(
    ("metadata", "cause"),
    [
        (None, "no model card"),
        ({"boxwright": "{"}, "broken"),
        (edited(format_version=2, size="new"), "upgrade boxwright"),
        (edited(size=10**9), "size"),
        (edited(names=[]), "names"),
        (edited(threshold=2), "threshold"),
    ],
)
def test_a_bad_card_names_file_and_cause(metadata, cause):
    with pytest.raises(InputError, match=f"the-file.*{cause}"):
        Card.from_metadata(metadata, "the-file")
