"""Opening a labelled data set as it lies."""

import os
from dataclasses import dataclass

from boxwright.core.errors import InputError, require_choice
from boxwright.core.files import PathLike
from boxwright.core.messages import counted
from boxwright.datasets.assembly import assemble
from boxwright.datasets.dataset import Dataset, Finding
from boxwright.datasets.discovery import LABEL_SUFFIXES, find_label_files, recognise
from boxwright.datasets.draft import Draft
from boxwright.datasets.formats import FORMATS, Format
from boxwright.datasets.inventory import Inventory
from boxwright.datasets.membership import Pairing
from boxwright.datasets.pairing import PictureFinder, pair
from boxwright.datasets.project import (
    PROJECT_SUFFIXES,
    Project,
    add_project_folders,
    find_project,
    read_project,
)
from boxwright.datasets.text import LabelError


class NoPicturesError(InputError):
    """The labels were read, but none of their pictures was found."""


@dataclass
class _Request:
    data: str
    inventory: Inventory
    images: str | None
    need_pictures: bool
    project: Project | None = None
    whole_folder: bool = True
    broken_project: LabelError | None = None  # matters only if YOLO labels are read


def open_dataset(
    data: PathLike | Dataset,
    *,
    format: str | None = None,
    images: PathLike | None = None,
    need_pictures: bool = True,
) -> Dataset:
    """Read a data set from its folder or its label file. No picture is decoded and no file is changed.

    The format, the splits and the pictures' place are recognised; `format` and `images` settle what is not.
    What was repaired or left out is in the result's `findings`. With `need_pictures=False`, labels whose
    pictures are missing are kept, and COCO boxes are taken exactly as written.
    """
    if isinstance(data, Dataset):
        return data
    if format is not None:
        require_choice("format", format := format.lower(), FORMATS)
    formats = [FORMATS[format]] if format else list(FORMATS.values())
    path = os.path.abspath(os.path.expanduser(data))
    if not os.path.isdir(path) and not os.path.isfile(path):
        raise InputError(f"{os.fspath(data)}: no such folder or file")
    if images is not None and not os.path.isdir(images):
        raise InputError(f"{os.fspath(images)}: no such folder of pictures")
    inventory = Inventory(path if os.path.isdir(path) else os.path.dirname(path))
    request = _Request(path, inventory, None if images is None else os.path.abspath(images), need_pictures)
    found = _find_in_file(request, formats) or _find_in_folder(request, formats)
    if not found:
        raise request.broken_project or InputError(_why_no_labels(request, format))

    readings, failures = [], {}
    for name, files in found.items():
        try:
            readings.append(_read(request, FORMATS[name], files))
        except InputError as error:
            failures[name] = error
    if not readings:
        raise failures[max(failures, key=lambda name: len(found[name]))]
    chosen = _choose(readings)
    for name, failure in failures.items():
        chosen.findings.append(
            Finding(
                str(chosen.root), "other-labels", f"what looks like {name} labels was not used: {failure}"
            )
        )
    return chosen


def _find_in_file(request: _Request, formats: list[Format]) -> dict[str, list[str]]:
    """The label file that was named. A description or a list stands for its whole folder instead."""
    path, inventory = request.data, request.inventory
    suffix = os.path.splitext(path)[1].lower()
    if os.path.isdir(path) or suffix == ".names":
        return {}
    if suffix in PROJECT_SUFFIXES:
        request.project = read_project(path)
        if request.project is None:
            raise InputError(f"{path}: describes no data set (it has no `names` or `train`)")
        return {}
    format = recognise(path, [format for format in formats if suffix in format.suffixes] or formats)
    if format is None and suffix == ".txt":
        return {}
    if format is None and len(formats) > 1:
        advice = "unpack it first" if suffix in (".zip", ".tar", ".gz", ".tgz", ".7z", ".rar") else _KNOWN
        raise InputError(f"{path}: not a label file in a known format; {advice}")
    request.whole_folder = False
    if request.images is None:
        inventory.add_surroundings(inventory.root, any_name=True)
    return {(format or formats[0]).name: [path]}


def _find_in_folder(request: _Request, formats: list[Format]) -> dict[str, list[str]]:
    inventory = request.inventory
    inventory.add_tree(inventory.root)
    if request.project and len(formats) > 1:
        formats = [FORMATS["yolo"]]
    if FORMATS["yolo"] in formats and not request.project:
        try:
            request.project = find_project(inventory)
        except LabelError as error:
            request.broken_project = error
    if request.project:
        add_project_folders(inventory, request.project)
    # Listed apart, so that label files which lie among those pictures are not taken for this set's.
    pictures = inventory
    if request.images or not inventory.pictures:
        pictures = Inventory(inventory.root)
        _look_for_pictures(pictures, request.images)
    return find_label_files(inventory, PictureFinder(pictures).by_key, formats)


def _look_for_pictures(inventory: Inventory, images: str | None) -> None:
    if images:
        inventory.add_tree(images)
    else:
        parent = os.path.dirname(inventory.root)
        inventory.add_surroundings(parent, any_name=True)
        inventory.add_surroundings(os.path.dirname(parent), any_name=False)


def _read(request: _Request, format: Format, files: list[str]) -> Dataset:
    inventory, draft = request.inventory, Draft()
    project = request.project if format.name == "yolo" else None
    if format.name == "yolo" and request.broken_project:
        raise request.broken_project
    format.read(files, draft, inventory, project)
    if request.images:
        inventory.add_tree(request.images)
    finder = PictureFinder(inventory, request.images)
    paths = pair(draft, finder, format.per_picture)
    if not any(paths) and not request.images:
        if request.need_pictures:
            inventory.add_tree(inventory.root)
            for folder in {os.path.dirname(reference) for reference in draft.references} - {""}:
                if os.path.isdir(folder := os.path.normpath(os.path.join(os.path.dirname(files[0]), folder))):
                    inventory.add_folder(folder)
        _look_for_pictures(inventory, None)
        finder = PictureFinder(inventory)
        paths = pair(draft, finder, format.per_picture)
    if len(draft) and request.need_pictures and not any(paths):
        example = draft.references[0] or os.path.splitext(os.path.basename(draft.files[0]))[0]
        raise NoPicturesError(
            f"{request.data}: no pictures were found for its {format.name} labels (such as {example!r}); "
            f"name their folder with --images{_paths_tried(request)}"
        )
    pairing = Pairing(
        draft, paths, format.per_picture, finder, format.name == "coco" and not request.need_pictures
    )
    dataset = assemble(
        pairing,
        format.name,
        inventory,
        project,
        need_pictures=request.need_pictures,
        whole_folder=request.whole_folder,
    )
    if not any(len(split.annotations.boxes) for split in dataset.values()):
        if causes := dataset.errors:
            more = f" (and {counted(len(causes) - 1, 'more error')})" if len(causes) > 1 else ""
            raise InputError(f"{str(causes[0]).removesuffix('; left out')}{more}")
        cause = f"; {dataset.findings[0]}" if dataset.findings else ""
        raise InputError(
            f"{request.data}: no boxes in {counted(len(files), f'{format.name} label file')}{cause}"
        )
    return dataset


def _choose(readings: list[Dataset]) -> Dataset:
    """Of several formats in one folder: one that labels about the most pictures, then one with splits."""

    def labelled(dataset: Dataset) -> int:
        return sum(len(set(split.annotations.picture_of_box.tolist())) for split in dataset.values())

    if len(readings) == 1:
        return readings[0]
    most = max(map(labelled, readings))
    chosen = max(readings, key=lambda dataset: (labelled(dataset) >= 0.95 * most, len(dataset)))
    others = ", ".join(dataset.format for dataset in readings if dataset is not chosen)
    message = f"using the {chosen.format} labels; there are also {others} labels, which --format selects"
    chosen.findings.insert(0, Finding(str(chosen.root), "several-formats", message))
    return chosen


_KNOWN = f"boxwright reads {', '.join(FORMATS)}"


def _paths_tried(request: _Request) -> str:
    return "".join(f"; {finding}" for finding in request.project.findings) if request.project else ""


def _why_no_labels(request: _Request, format: str | None) -> str:
    inventory = request.inventory
    pictures = sum(map(len, inventory.pictures.values()))
    suffixes = FORMATS[format].suffixes if format else LABEL_SUFFIXES
    if tried := _paths_tried(request):
        detail = tried.removeprefix("; ")
    elif candidates := inventory.files(*suffixes):
        others = f" or {counted(len(candidates) - 1, 'other file')}" if len(candidates) > 1 else ""
        detail = f"no known format in {candidates[0]}{others}; {_KNOWN}"
    else:
        detail = f"it has {counted(pictures, 'picture')} and no {', '.join(suffixes)} file"
    return f"{request.data}: no {f'{format} ' if format else ''}labels were found: {detail}"
