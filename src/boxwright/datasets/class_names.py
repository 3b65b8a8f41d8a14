"""The names that go with the class numbers of YOLO labels."""

import os
import re
from contextlib import suppress
from functools import cached_property

from boxwright.datasets.inventory import Inventory
from boxwright.datasets.nearby import is_part
from boxwright.datasets.project import PROJECT_SUFFIXES, Project, read_project
from boxwright.datasets.split_names import shared_start
from boxwright.datasets.text import LabelError, read_text

_CLASS_LIST = re.compile(
    r".*\.(names|labels)|_?(\w*class(es|_?names|_?list)?|labels?|names|label_?(map|list|names))\.txt",
    re.IGNORECASE,
)
_NUMBERED_ROWS = (
    re.compile(r"(?P<number>\d{1,9})[\s:,;=]+(?P<name>.+)"),
    re.compile(r"(?P<name>.*[^\s:,;=])[\s:,;=]+(?P<number>\d{1,9})"),
)


class ClassNames:
    """Finds names folder by folder, since splits that were labelled apart may number their classes apart."""

    def __init__(self, inventory: Inventory, project: Project | None) -> None:
        self._inventory, self._project = inventory, project
        self._names: dict[str, dict[int, str]] = {}

    def for_folder(self, folder: str) -> tuple[str, dict[int, str]]:
        """The file that names the classes in `folder` ("" if none does), and its names by number."""
        project = self._project
        if project and (project.names or project.names_file):
            # One description speaks for all, except where a folder of another data set brings its own.
            rivals = [file for file in self._sources if file.lower().endswith(PROJECT_SUFFIXES)]
            candidates = [
                project.file,
                *(
                    file
                    for file in rivals
                    if _closeness(file, folder) > _closeness(project.file, folder) and _holds(file, folder)
                ),
            ]
        else:
            candidates = self._sources or self._sources_above
        for file in sorted(candidates, key=lambda file: _preference(file, folder), reverse=True):
            if file not in self._names:
                self._names[file] = _read_names(file)
            if self._names[file]:
                return file, self._names[file]
        return "", {}

    @cached_property
    def _sources(self) -> list[str]:
        return _possible_sources(self._inventory)

    @cached_property
    def _sources_above(self) -> list[str]:
        """The folder that was named may be one split of a larger data set."""
        above = Inventory(self._inventory.root)
        folder = above.root
        for _ in range(2):
            if is_part(folder):
                above.add_folder(folder := os.path.dirname(folder))
        return _possible_sources(above)


def _possible_sources(inventory: Inventory) -> list[str]:
    sources = []
    for file in inventory.files(*PROJECT_SUFFIXES):
        with suppress(LabelError):
            sources += [file] if read_project(file) else []
    for file in inventory.files(".names", ".labels", ".txt"):
        name = file[file.rfind(os.sep) + 1 :].lower()
        if ("class" in name or "label" in name or "names" in name) and _CLASS_LIST.fullmatch(name):
            sources.append(file)
    return sources


def _closeness(file: str, folder: str) -> int:
    return shared_start(file.split(os.sep), folder.split(os.sep))


def _holds(file: str, folder: str) -> bool:
    return _closeness(file, folder) == file.count(os.sep)


def _preference(file: str, folder: str) -> tuple[int, bool, bool]:
    """The nearest file first; labelImg and Darknet ship lists of their own, which come last."""
    name = os.path.basename(file).lower()
    return (
        _closeness(file, folder),
        not name.startswith(("predefined", "coco", "voc")),
        name.endswith(PROJECT_SUFFIXES),
    )


def _read_names(file: str) -> dict[int, str]:
    if not file.lower().endswith(PROJECT_SUFFIXES):
        return read_class_list(file)
    project = read_project(file)
    if project and project.names_file:
        return read_class_list(project.names_file)
    return project.names if project else {}


def read_class_list(file: str) -> dict[int, str]:
    """One name a line, in order of number; all on one line; or rows such as `0 cat`, `0: cat` or `cat 0`."""
    rows = [row for row in read_text(file).splitlines() if row.strip() and not row.startswith("# ")]
    if len(rows) == 1:
        rows = re.split("[,;]", rows[0].strip().removeprefix("[").removesuffix("]"))
    rows = [name for row in rows if (name := _unquoted(row))]
    for pattern in _NUMBERED_ROWS:
        matches = filter(None, (pattern.fullmatch(row) for row in rows))
        names = dict(sorted((int(match["number"]), _unquoted(match["name"])) for match in matches))
        # `10 euro` and `tier 0`, `tier 1` are names, so numbers must run on and names differ.
        if list(names) == list(range(len(rows))) and len(set(names.values())) == len(rows):
            return names
    return dict(enumerate(rows))


def _unquoted(text: str) -> str:
    return re.sub(r"""^(["'])(.*)\1$""", r"\2", text.strip().rstrip(",;")).strip()
