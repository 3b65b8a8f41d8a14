"""COCO results, COCO label files whose annotations have scores, and the JSON lines of `predict`."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain

import msgspec
import numpy as np

from boxwright.core.detections import Detections
from boxwright.core.errors import InputError
from boxwright.datasets.formats.documents import read_json
from boxwright.datasets.predictions.rows import Key, Keys, PredictionRows
from boxwright.datasets.text import LabelError, decode, read_bytes

Box = tuple[float, float, float, float]
_PIECE_BYTES = 1 << 16
_OUR_RECORD = re.compile(r'"detections"\s*:')


class _Result(msgspec.Struct, gc=False):
    image_id: Key
    category_id: Key
    bbox: Box
    score: float


class _Image(msgspec.Struct):
    id: Key
    file_name: str | None = None


class _Category(msgspec.Struct):
    id: Key
    name: str


class _Document(msgspec.Struct):
    annotations: list[_Result]
    images: list[_Image] = []
    categories: list[_Category] = []


class _Detection(msgspec.Struct, gc=False):
    box: Box
    score: float
    label: Key


class _Record(msgspec.Struct, gc=False):
    image: str
    detections: list[_Detection]
    width: int = 0
    height: int = 0


def read_json_predictions(file: str, head: str) -> PredictionRows:
    """`head` is the start of the file's text."""
    is_list = head.lstrip().startswith("[")
    if _OUR_RECORD.search(head):
        return _from_records(file, read_json(file, list[_Record]) if is_list else _lines(file, _Record))
    if is_list:
        try:
            return _from_results(file, _pieces(read_bytes(file)))
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            return _from_results(file, [read_json(file, list[_Result])])  # reads oddities, and places faults
    if re.search(r'"(annotations|images|categories|info|licenses)"\s*:', head):
        return _from_document(file)
    return _from_results(file, [list(_lines(file, _Result))])


def from_detections(results: list[Detections]) -> PredictionRows:
    """What `predict` returns in Python, as the JSON lines that it would have written."""
    if not results or not all(isinstance(found, Detections) and found.image for found in results):
        raise InputError(
            "predictions must be a file, a folder, or the Detections of picture files; "
            "Evaluator scores boxes that have no file name"
        )
    return _from_records("predictions", (msgspec.convert(found.to_dict(), _Record) for found in results))


def _pieces(data: bytes) -> Iterator[list[_Result]]:
    """A long list of results, a few hundred at a time: they then fit the CPU's cache, and memory stays small.

    A cut anywhere but between two results leaves a piece that is not JSON, so it cannot be misread.
    """
    decoder, start, opening = msgspec.json.Decoder(list[_Result]), 0, b""
    while (cut := data.find(b"},", start + _PIECE_BYTES)) >= 0:
        yield decoder.decode(b"".join([opening, data[start : cut + 1], b"]"]))
        start, opening = cut + 2, b"["
    yield decoder.decode(opening + data[start:])


def _lines(file: str, shape: type) -> Iterator:
    decoder: msgspec.json.Decoder = msgspec.json.Decoder(shape, strict=False)
    text = decode(read_bytes(file), file)
    if re.match(r"\s*\{\s*\n", text):  # one record, spread over lines
        yield read_json(file, shape)
        return
    for line, record in enumerate(text.replace("\r\n", "\n").replace("\r", "\n").split("\n"), 1):
        try:
            if record.strip():
                yield decoder.decode(record)
        except (msgspec.DecodeError, RecursionError) as error:
            raise LabelError(file, f"not a record of predictions ({error})", line) from error


def _from_results(file: str, pieces: Iterable[list[_Result]]) -> PredictionRows:
    picture_keys, class_keys = Keys(), Keys()
    columns = [
        (
            picture_keys.number([result.image_id for result in results]),
            class_keys.number([result.category_id for result in results]),
            _boxes([result.bbox for result in results]),
            np.fromiter([result.score for result in results], np.float64, len(results)),
        )
        for results in pieces
    ]
    pictures, classes, boxes, scores = map(np.concatenate, zip(*columns, strict=True))
    boxes[:, 2] += boxes[:, 0]
    boxes[:, 3] += boxes[:, 1]
    return PredictionRows(file, picture_keys, class_keys, pictures, classes, boxes, scores, refers_by="id")


def _from_document(file: str) -> PredictionRows:
    """Such a file numbers pictures and classes for itself, so its names are what is joined."""
    document = read_json(file, _Document)
    files = {str(image.id): image.file_name for image in document.images if image.file_name}
    names = {str(category.id): category.name for category in document.categories}
    for result in document.annotations:
        result.image_id = files.get(str(result.image_id), result.image_id)
        result.category_id = names.get(str(result.category_id), result.category_id)
    rows = _from_results(file, [document.annotations])
    if files and names:
        rows.refers_by = "name"
        rows.picture_keys.number(files.values())
    return rows


def _from_records(file: str, records: Iterable[_Record]) -> PredictionRows:
    picture_keys, class_keys, sizes = Keys(), Keys(), dict[Key, tuple[int, int]]()
    columns = []
    for record in records:
        if record.image in picture_keys:
            raise LabelError(file, f"{record.image!r} has two records, so its boxes would count twice")
        sizes[record.image], found = (record.width, record.height), record.detections
        columns.append(
            (
                np.full(len(found), picture_keys[record.image]),
                class_keys.number([each.label for each in found]),
                _boxes([each.box for each in found]),
                np.array([each.score for each in found], np.float64),
            )
        )
    pictures, classes, boxes, scores = map(np.concatenate, zip(*columns, strict=True))
    return PredictionRows(file, picture_keys, class_keys, pictures, classes, boxes, scores, sizes=sizes)


def _boxes(boxes: list[Box]) -> np.ndarray:
    return np.fromiter(chain.from_iterable(boxes), np.float64, 4 * len(boxes)).reshape(-1, 4)
