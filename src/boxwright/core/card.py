"""The model card: the JSON in a model file's metadata that makes the file self-contained."""

from collections.abc import Mapping
from typing import Annotated, Any

import msgspec

from boxwright.core.errors import InputError

FORMAT_VERSION = 1
METADATA_KEY = "boxwright"
MIN_SIZE, MAX_SIZE = 32, 8192
MAX_CLASSES = 100_000

Fraction = Annotated[float, msgspec.Meta(ge=0, le=1)]


class _Versioned(msgspec.Struct):
    format_version: Annotated[int, msgspec.Meta(ge=1)]


class Card(msgspec.Struct, frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION
    model: str  # the catalog name
    settings: dict[str, Any] = {}  # all that the model needs to rebuild itself
    names: Annotated[list[str], msgspec.Meta(min_length=1, max_length=MAX_CLASSES)]
    class_ids: list[int | str] = []  # each class's id in the label files it was trained on
    size: Annotated[
        int, msgspec.Meta(ge=MIN_SIZE, le=MAX_SIZE)
    ]  # the longer side that pictures are scaled to
    tile: Annotated[int, msgspec.Meta(ge=MIN_SIZE)] | None = (
        None  # the side of the tiles that it predicts with
    )
    threshold: Fraction = 0.25  # the recommended score threshold
    nms_iou: Fraction = 0.6
    scores: dict[str, float | None] = {}  # on the validation split

    def to_metadata(self) -> dict[str, str]:
        return {METADATA_KEY: msgspec.json.encode(self).decode()}

    @classmethod
    def from_metadata(cls, metadata: Mapping[str, str] | None, file: object) -> "Card":
        if not metadata or METADATA_KEY not in metadata:
            raise InputError(f"{file}: not a boxwright model (it has no model card)")
        text = metadata[METADATA_KEY]
        try:
            version = msgspec.json.decode(text, type=_Versioned).format_version
            if version > FORMAT_VERSION:
                raise InputError(
                    f"{file}: the model has format version {version}, and this boxwright reads up to "
                    f"{FORMAT_VERSION}; upgrade boxwright"
                )
            card = msgspec.json.decode(text, type=cls)
        except (msgspec.DecodeError, RecursionError) as error:
            raise InputError(f"{file}: the model card is broken ({error})") from error
        if len(card.class_ids) not in (0, len(card.names)):
            raise InputError(f"{file}: the model card is broken (its class_ids do not match its names)")
        return card
