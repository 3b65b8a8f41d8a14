"""The files of a data set's folder, listed once, without operating-system litter."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterator

from boxwright.core.errors import InputError
from boxwright.datasets.dataset import Finding
from boxwright.media.headers import PICTURE_SUFFIXES

MAX_DEPTH = 32
MAX_FILES = 20_000_000
_LITTER_FOLDERS = frozenset(
    {"__macosx", "__pycache__", "$recycle.bin", "@eadir", "node_modules", "site-packages"}
)


def fold(name: str) -> str:
    """A name without the differences that file systems make: letter case and composed accents."""
    return name.lower() if name.isascii() else unicodedata.normalize("NFC", name).casefold()


def stem_key(reference: str) -> str:
    """What a picture is looked up by: its folded name without folder or picture suffix."""
    name = fold(reference[max(reference.rfind("/"), reference.rfind("\\")) + 1 :])
    stem, dot, suffix = name.rpartition(".")
    return stem if dot + suffix in PICTURE_SUFFIXES else name


def label_key(path: str) -> str:
    """A label file's folded name without folder or suffix."""
    return fold(path[path.rfind(os.sep) + 1 : path.rfind(".")])


def is_inside(path: str, folder: str) -> bool:
    """Whether `path` is `folder` or lies below it."""
    return os.path.join(path, "").startswith(os.path.join(folder, ""))


class Inventory:
    """Paths are absolute strings: a `Path` for each of 100,000 files would cost more than reading them."""

    def __init__(self, root: str) -> None:
        self.root = root
        self.pictures: dict[str, dict[str, str]] = {}  # folder, key, path
        self.namesakes: dict[str, list[str]] = defaultdict(list)  # further files with one folder and key
        self.others: dict[str, dict[str, list[str]]] = defaultdict(dict)  # suffix, folder, paths
        self.findings: list[Finding] = []
        self._subfolders: dict[str, list[str]] = {}
        self._count = 0

    def files(self, *suffixes: str) -> list[str]:
        """The files with these lower-case suffixes, the least deep first."""
        folders = [item for suffix in suffixes for item in self.others[suffix].items()]
        return [
            path for _, paths in sorted(folders, key=lambda item: item[0].count(os.sep)) for path in paths
        ]

    def pictures_in(self, folder: str) -> Iterator[str]:
        for path in self.pictures.get(folder, {}).values():
            yield path
            yield from self.namesakes.get(path, ())

    def add_tree(self, top: str) -> None:
        """List a folder and all below it. Links are followed, unless they lead back up."""
        pending: list[tuple[str, tuple[str, ...]]] = [(top, ())]
        while pending:
            folder, above = pending.pop()
            real = os.path.realpath(folder)
            if any((parent + os.sep).startswith(real.rstrip(os.sep) + os.sep) for parent in above):
                continue
            if len(above) > MAX_DEPTH:
                raise InputError(f"{top}: folders are nested more than {MAX_DEPTH} deep")
            pending += [(child, (*above, real)) for child in reversed(self.add_folder(folder))]

    def add_folder(self, folder: str) -> list[str]:
        """List one folder's files, once, and return its folders."""
        if folder in self._subfolders:
            return self._subfolders[folder]
        names, children = [], []
        try:
            with os.scandir(folder) as entries:
                for entry in entries:
                    if entry.is_file():
                        names.append(entry.name)
                    elif (
                        entry.is_dir() and entry.name[0] != "." and entry.name.lower() not in _LITTER_FOLDERS
                    ):
                        children.append(entry.path)
        except OSError as error:
            if is_inside(folder, self.root):
                self.findings.append(
                    Finding(folder, "bad-file", f"cannot be listed ({error.strerror})", error=True)
                )
        self._count += len(names) + len(children)
        if self._count > MAX_FILES:
            raise InputError(
                f"{self.root}: holds more than {MAX_FILES:,} files; name the data set's own folder"
            )
        self._sort_files(folder, sorted(names))
        self._subfolders[folder] = sorted(children)
        return self._subfolders[folder]

    def _sort_files(self, folder: str, names: list[str]) -> None:
        prefix = os.path.join(folder, "")
        pictures: dict[str, str] = {}
        others = defaultdict(list)
        for name in names:
            if name.startswith("._"):
                continue
            key, _, ending = (name.lower() if name.isascii() else fold(name)).rpartition(".")
            suffix = "." + ending
            if suffix not in PICTURE_SUFFIXES:
                others[suffix].append(prefix + name)
            elif key in pictures:
                self.namesakes[pictures[key]].append(prefix + name)
            else:
                pictures[key] = prefix + name
        if pictures:
            self.pictures[folder] = pictures
        for suffix, paths in others.items():
            self.others[suffix][folder] = paths
