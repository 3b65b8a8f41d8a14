"""Opening a labelled data set as it lies."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

from boxwright.core.errors import InputError, require_choice
from boxwright.core.files import PathLike
from boxwright.core.messages import counted
from boxwright.datasets.assembly import assemble
from boxwright.datasets.dataset import Dataset, Finding
from boxwright.datasets.discovery import LABEL_SUFFIXES, find_label_files, recognise
from boxwright.datasets.draft import EMBEDDED, ENTRY, FRACTIONS, Draft
from boxwright.datasets.formats import FORMATS, Format
from boxwright.datasets.inventory import Inventory, is_inside
from boxwright.datasets.membership import Pairing
from boxwright.datasets.nearby import (
    add_own_pictures,
    find_nearby,
    has_declared_size,
    is_part,
    stated_folders,
)
from boxwright.datasets.pairing import PictureFinder, pair
from boxwright.datasets.project import (
    PROJECT_SUFFIXES,
    Project,
    add_project_folders,
    find_project,
    read_project,
)
from boxwright.datasets.text import LabelError


class NoLabelsError(InputError):
    """No file was recognised as labels."""


class NoPicturesError(LabelError):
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
    pictures = None if images is None else os.path.abspath(os.path.expanduser(images))
    if pictures is not None and not os.path.isdir(pictures):
        raise InputError(f"{pictures}: no such folder of pictures")
    inventory = Inventory(path if os.path.isdir(path) else os.path.dirname(path))
    request = _Request(path, inventory, pictures, need_pictures)
    found = _find_in_file(request, formats) or _find_in_folder(request, formats)
    if not found:
        raise request.broken_project or NoLabelsError(_why_no_labels(request, format))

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
        advice = "unpack it first" if suffix in _ARCHIVES else _KNOWN
        raise InputError(f"{path}: not a label file in a known format; {advice}")
    request.whole_folder = False
    if request.images is None:
        add_own_pictures(inventory)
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
    if request.images:
        (pictures := Inventory(inventory.root)).add_tree(request.images)
    return find_label_files(inventory, PictureFinder(pictures).by_key, formats)


def _find_pictures(request: _Request, format: Format, draft: Draft) -> tuple[PictureFinder, list[str | None]]:
    """Each entry's picture, and the finder of the place where they are."""
    inventory, root = request.inventory, request.inventory.root
    if request.images:
        inventory.add_tree(request.images)
    elif not request.whole_folder:
        for folder in stated_folders(draft):
            if is_inside(folder, root):
                inventory.add_folder(folder)
    finder = PictureFinder(inventory, request.images)
    paths = pair(draft, finder, format.per_picture)
    nearby = None
    is_lost = len(draft) and not any(paths) and not request.images
    if is_lost and (request.need_pictures or draft.as_written or _needs_sizes(draft)):
        search_below = request.need_pictures and not request.whole_folder
        nearby = find_nearby(draft, root, format.per_picture, search_below)
    if nearby and not nearby.doubt:
        if not is_inside(nearby.folder, root):
            draft.note(root, "outside-folder", f"the pictures are taken from {nearby.folder}")
        if not draft.as_written:
            return nearby.finder, nearby.paths
        # A COCO file must score alike wherever it lies, so these pictures only illustrate it.
        return finder, [
            path if path and has_declared_size(draft, entry, path, upright=True) else None
            for entry, path in enumerate(nearby.paths)
        ]
    if len(draft) and request.need_pictures and not any(paths):
        example = draft.references[0] or os.path.splitext(os.path.basename(draft.files[0]))[0]
        if 0 in draft.embedded:
            advice = EMBEDDED
        elif unsupported := inventory.files(".heic", ".heif", ".dcm", ".dng", ".npy"):
            advice = f"files such as {unsupported[0]} must be saved as JPEG, PNG or TIFF first"
        elif nearby:
            advice = f"those in {nearby.folder} were not taken, as {nearby.doubt}; --images names the folder"
        else:
            advice = "name their folder with --images"
        cause = f"no pictures were found for its {format.name} labels (such as {example!r}); {advice}"
        raise NoPicturesError(request.data, cause + _paths_tried(request))
    return finder, paths


def _needs_sizes(draft: Draft) -> bool:
    """Whether there are boxes that only their pictures can turn into pixels."""
    table = draft.boxes()
    return not all(
        draft.widths[entry] for entry in table[table[:, FRACTIONS] > 0, ENTRY].astype(int).tolist()
    )


def _home(request: _Request, project: Project, dataset: Dataset) -> Dataset:
    """A description may lie apart from its data, as at the top of a project. The root is the data's."""
    root = request.inventory.root
    folders = {os.path.dirname(path) for split in dataset.values() for path in split.paths}
    home = os.path.commonpath(folders)
    note = Finding(root, "outside-folder", f"the pictures are taken from {home}")
    if not (request.images or is_inside(home, root) or note in dataset.findings):
        dataset.findings.append(note)
    while home != root and is_part(home) and os.path.basename(home):
        home = os.path.dirname(home)
    if request.data != project.file or request.images or is_inside(root, home) or not os.path.basename(home):
        return dataset
    return replace(dataset, root=Path(home))


def _read(request: _Request, format: Format, files: list[str]) -> Dataset:
    inventory, draft = (
        request.inventory,
        Draft(as_written=format.name == "coco" and not request.need_pictures),
    )
    project = request.project if format.name == "yolo" else None
    if format.name == "yolo" and request.broken_project:
        raise request.broken_project
    format.read(files, draft, inventory, project)
    finder, paths = _find_pictures(request, format, draft)
    pairing = Pairing(draft, paths, format.per_picture, finder)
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
    return _home(request, project, dataset) if project and project.places else dataset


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


_ARCHIVES = (".zip", ".tar", ".gz", ".tgz", ".7z", ".rar")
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
    elif archives := inventory.files(*_ARCHIVES):
        detail = f"if they are in {archives[0]}, unpack it first"
    else:
        detail = f"it has {counted(pictures, 'picture')} and no {', '.join(suffixes)} file"
        detail += "; name the folder that holds the labels too" if pictures else ""
    return f"{request.data}: no {f'{format} ' if format else ''}labels were found: {detail}"
