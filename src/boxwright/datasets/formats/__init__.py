"""The label formats, a file each. A reader only transcribes: pairing, splits and repairs come after it."""

from collections.abc import Callable
from dataclasses import dataclass

from boxwright.datasets.draft import Draft
from boxwright.datasets.formats import coco, cvat, dlib, label_studio, labelme, pascal, rows, table, voc, yolo
from boxwright.datasets.inventory import Inventory
from boxwright.datasets.project import Project
from boxwright.datasets.text import LabelError

Reader = Callable[[list[str], Draft, Inventory, Project | None], None]


@dataclass(frozen=True)
class Format:
    name: str
    suffixes: tuple[str, ...]
    per_picture: bool  # one label file for each picture, as opposed to one for many
    recognises: Callable[[str], bool]  # given the start of a file
    read: Reader


def _file_by_file(read_file: Callable[[str, Draft], None]) -> Reader:
    """A reader for which a broken file costs only that file."""

    def read(files: list[str], draft: Draft, inventory: Inventory, project: Project | None) -> None:
        for file in files:
            try:
                read_file(file, draft)
            except LabelError as error:
                draft.bad_file(error.file, error.cause, error.line)

    return read


# In order of preference, for a folder that has the same labels in several formats.
FORMATS = {
    format.name: format
    for format in (
        Format("coco", (".json",), False, coco.recognises, _file_by_file(coco.read)),
        Format("voc", (".xml",), True, voc.recognises, _file_by_file(voc.read)),
        Format("yolo", (".txt",), True, yolo.recognises, yolo.read),
        Format("cvat", (".xml",), False, cvat.recognises, _file_by_file(cvat.read)),
        Format("labelme", (".json",), True, labelme.recognises, _file_by_file(labelme.read)),
        Format("label-studio", (".json",), False, label_studio.recognises, _file_by_file(label_studio.read)),
        Format("csv", (".csv", ".tsv", ".txt"), False, table.recognises, table.read),
        Format("dlib", (".xml",), False, dlib.recognises, _file_by_file(dlib.read)),
        Format("pascal", (".txt",), True, pascal.recognises, _file_by_file(pascal.read)),
        Format("text", (".txt",), True, rows.recognises, rows.reader(None)),
        Format("text-xywh", (".txt",), True, rows.recognises, rows.reader("xywh")),
        Format("text-xyxy", (".txt",), True, rows.recognises, rows.reader("xyxy")),
    )
}
