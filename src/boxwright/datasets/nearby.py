"""Pictures that are not in the folder that was named, as when that holds only the labels.

Data sets often number their pictures alike, so a name proves little. Pictures are taken only from a place
that belongs with the labels, and only if their names and sizes bear that out.
"""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass

from boxwright.core.errors import InputError
from boxwright.datasets.draft import Draft
from boxwright.datasets.inventory import Inventory
from boxwright.datasets.pairing import PictureFinder, pair
from boxwright.datasets.split_names import SPLITS, split_of_name, split_of_path
from boxwright.media.headers import picture_size

_PICTURE_WORDS = r"images?|imgs?|pictures?|pics?|photos?|fotos?|frames?|jpe?g|png|all|raw"
_LABEL_WORDS = r"annotations?|annots?|anns?|labels?|xmls?|jsons?|txts?|ground.?truths?|gt"
_SPLIT_WORDS = r"(trainval|training|train|validation|valid|val|testing|test)(\d{4})?"
_LABEL_FOLDER = re.compile(rf"(?<![a-z])({_LABEL_WORDS})(?![a-z])", re.IGNORECASE)
_COMMON = re.compile(rf"{_PICTURE_WORDS}|{_LABEL_WORDS}|{_SPLIT_WORDS}|[\W_]", re.IGNORECASE)
_MAX_NEIGHBOURS = 32  # a folder with more is a place where things are kept, not one data set
_SIZES_COMPARED = 16


@dataclass
class Nearby:
    """A place that has pictures named like the labels' own."""

    finder: PictureFinder
    paths: list[str | None]  # of each entry
    doubt: str | None  # why they may be another data set's

    @property
    def folder(self) -> str:
        return os.path.commonpath({os.path.dirname(path) for path in self.paths if path})


def holds_labels(folder: str) -> bool:
    """Whether a folder is named like `Annotations` or `cat_labels`, and so is only a part of a data set."""
    return bool(_LABEL_FOLDER.search(os.path.basename(folder)))


def _subject(folder: str) -> str:
    """What is particular to a folder's name: `cat` of `cat_images`, nothing of `images` or `val2017`."""
    return _COMMON.sub("", os.path.basename(folder)).lower()


def is_part(folder: str) -> bool:
    """Whether a folder is named like a part of a data set, such as `valid` or `labels`."""
    return holds_labels(folder) or not _subject(folder)


def add_own_pictures(inventory: Inventory) -> None:
    """List the pictures that go with a label file that was named: beside it, or in `images` and the like."""
    for child in inventory.add_folder(inventory.root):
        if not _subject(child):
            inventory.add_tree(child)


def stated_folders(draft: Draft) -> list[str]:
    """The existing folders that the labels' own paths lead to."""
    stated = {
        (file[: file.rfind(os.sep)], reference.replace("\\", "/").rpartition("/")[0])
        for file, reference in zip(draft.files, draft.references, strict=True)
        if "/" in reference or "\\" in reference
    }
    return sorted(filter(os.path.isdir, {os.path.normpath(os.path.join(*parts)) for parts in stated}))


def find_nearby(draft: Draft, root: str, per_picture: bool, search_below: bool) -> Nearby | None:
    """The first convincing place, or else the first that has any picture of a right name."""
    doubtful = None
    for inventory in _places(draft, root, search_below):
        finder = PictureFinder(inventory)
        if any(paths := pair(draft, finder, per_picture)):
            found = Nearby(finder, paths, _doubt(draft, finder, paths))
            if not found.doubt:
                return found
            doubtful = doubtful or found
    return doubtful


def _places(draft: Draft, root: str, search_below: bool) -> Iterator[Inventory]:
    """Listings of where the pictures may be, the likeliest first."""

    def listing(folders: list[str], trees: list[str]) -> Inventory:
        inventory = Inventory(root)
        for folder in folders:
            inventory.add_folder(folder)
        for tree in trees:
            inventory.add_tree(tree)
        return inventory

    yield listing(stated_folders(draft), [])
    parent = os.path.dirname(root)
    # The pictures of `labels/train` are beside `labels`.
    for home in (root, parent) if holds_labels(parent) else (root,):
        above = os.path.dirname(home)
        siblings = [folder for folder in Inventory(root).add_folder(above) if folder != home]
        subjects = {"", _subject(home)} if holds_labels(home) else {""}
        yield listing([], [folder for folder in siblings if _subject(folder) in subjects])
        if holds_labels(home):
            yield listing([above], [])
            if not _subject(home) and len(siblings) <= _MAX_NEIGHBOURS:
                yield listing(siblings, [])
    if search_below:
        yield listing([], [root])


def _doubt(draft: Draft, finder: PictureFinder, paths: list[str | None]) -> str | None:
    found = {entry: path for entry, path in enumerate(paths) if path}
    folders = {path[: path.rfind(os.sep)] for path in found.values()}
    if 2 * len(found) <= min(len(draft), sum(len(finder.folders[folder]) for folder in folders)):
        return "few of their names match"

    own_split = split_of_name(os.path.basename(finder.root))
    splits = {split_of_path(folder, finder.root) for folder in folders}
    if own_split in SPLITS and splits & set(SPLITS) - {own_split}:
        return "they belong to another split"

    ours = set(draft.files)
    names = {file[file.rfind(os.sep) + 1 :] for file in ours}
    # Another set's labels would lie among its pictures, or beside their folder where ours do not.
    homes = folders | set(map(os.path.dirname, folders)) - {os.path.dirname(finder.root)}
    for file in finder.inventory.files(os.path.splitext(draft.files[0])[1].lower()):
        place, _, name = file.rpartition(os.sep)
        if name in names and file not in ours and (place in homes or os.path.dirname(place) in homes):
            return "they have labels of their own"

    declared = [entry for entry in found if draft.widths[entry] and draft.heights[entry]]
    sample = declared[:: len(declared) // _SIZES_COMPARED + 1]
    if 2 * sum(has_declared_size(draft, entry, found[entry]) for entry in sample) < len(sample):
        return "their sizes are not those in the labels"
    return None


def has_declared_size(draft: Draft, entry: int, path: str, upright: bool = False) -> bool:
    """Whether a picture is as large as its labels say: once `upright`, or else either way round."""
    try:
        size = picture_size(path)
    except InputError:
        return False
    return (draft.widths[entry], draft.heights[entry]) in ([size] if upright else [size, size[::-1]])
