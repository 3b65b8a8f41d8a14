"""Files that describe a data set beside its labels: `data.yaml`, `obj.data`, class lists and split lists."""

import os
import re
from dataclasses import dataclass, field
from typing import Any

from boxwright.core.errors import InputError
from boxwright.datasets.dataset import Finding
from boxwright.datasets.inventory import Inventory
from boxwright.datasets.split_names import split_of_name
from boxwright.datasets.text import LabelError, read_text

PROJECT_SUFFIXES = (".yaml", ".yml", ".data")
MAX_YAML_BYTES = 8 << 20
MAX_YAML_VALUES = 500_000  # with every alias expanded
MAX_YAML_DEPTH = 32
_DESCRIBES_DATA = re.compile(
    r"""(^|[{,])[ \t]*["']?(names|train)["']?\s*[:=]""", re.MULTILINE | re.IGNORECASE
)


@dataclass
class Project:
    """What an Ultralytics YAML or a Darknet `.data` file says."""

    file: str
    names: dict[int, str] = field(default_factory=dict)
    names_file: str | None = None
    places: list[tuple[str, str]] = field(default_factory=list)  # a split, and a picture folder or list file
    has_keypoints: bool = False
    findings: list[Finding] = field(default_factory=list)


def find_project(inventory: Inventory) -> Project | None:
    """The description that fits best: one whose folders exist, then the least deep, then `data.yaml`."""
    projects, failures = [], []
    for file in inventory.files(*PROJECT_SUFFIXES):
        try:
            if project := read_project(file):
                projects.append(project)
        except LabelError as error:
            failures.append(error)
    # Another program's broken settings are no concern, but the data set's own description is.
    failures = [
        error for error in failures if _is_usual_name(error.file) or error.cause.startswith("broken YAML")
    ]
    if failures and not projects:
        raise failures[0]
    return min(
        projects,
        key=lambda project: (
            not project.places,
            project.file.count(os.sep),
            not _is_usual_name(project.file),
        ),
        default=None,
    )


def _is_usual_name(file: str) -> bool:
    return os.path.basename(file).lower().startswith(("data", "obj."))


def read_project(file: str) -> Project | None:
    """Read a description, or return None if the file is something else."""
    if os.path.getsize(file) > MAX_YAML_BYTES:
        raise LabelError(file, f"the description is over the limit of {MAX_YAML_BYTES >> 20} MB")
    text = read_text(file)
    if not _DESCRIBES_DATA.search(text):
        return None
    if file.lower().endswith(".data"):
        pairs = (row.partition("=") for row in text.splitlines() if "=" in row)
        settings: Any = {key.strip(): value.strip() for key, _, value in pairs}
    else:
        settings = _load_yaml(text, file)
    if not isinstance(settings, dict):
        return None
    settings = {str(key).lower(): value for key, value in settings.items()}
    project = Project(file, has_keypoints="kpt_shape" in settings)
    _read_names(project, settings.get("names"))
    base = settings.get("path") if isinstance(settings.get("path"), str) else ""
    for key, value in settings.items():
        split = split_of_name(key) if key.isalpha() else None
        for place in (value if isinstance(value, list) else [value]) if split else ():
            if split and isinstance(place, str) and place not in ("", "null", "~", "None"):
                found, tried = _locate(place, base or "", os.path.dirname(file))
                if found:
                    project.places.append((split, found))
                else:
                    message = f"{key}: {place} was not found; tried {', '.join(tried)}"
                    project.findings.append(Finding(file, "missing-path", message))
    return project if project.names or project.names_file or project.places or "nc" in settings else None


def _read_names(project: Project, names: object) -> None:
    if isinstance(names, str):
        project.names_file = _locate(names, "", os.path.dirname(project.file))[0]
        if not project.names_file and not re.search(r"[\\/]|\.(names|txt|labels|list)$", names):
            names = names.split(",") if names else None
    if isinstance(names, list) and names and all(isinstance(name, dict) for name in names):  # `- 0: cat`
        names = {number: name for item in names for number, name in item.items()}
    if isinstance(names, list):
        names = dict(enumerate(names))
    if isinstance(names, dict):
        if not all(str(number).isdecimal() and isinstance(name, str) for number, name in names.items()):
            raise LabelError(project.file, "`names` must be a list of class names, or map numbers to them")
        project.names = dict(
            sorted((int(number), name.strip() or str(number)) for number, name in names.items())
        )


def _load_yaml(text: str, file: str) -> object:
    """Every value stays text, so that classes called `no`, `on` or `007` keep their names."""
    import yaml

    loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
    # What people type and YAML takes otherwise: tabs, `0:cat`, and Windows paths in double quotes.
    text = re.sub(r"(?m)^\t+", lambda tabs: "  " * len(tabs[0]), text)
    text = re.sub(r"(?m)^( +\d+:)(?=\S)", r"\1 ", text)
    text = re.sub(r'"[A-Za-z]:\\[^"\n]*"', lambda path: path[0].replace("\\", "/"), text)
    try:
        sizes: dict[str | None, int] = {}
        open_nodes: list[tuple[str | None, int]] = []
        total = 0
        for event in yaml.parse(text, loader):
            total += sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
            if isinstance(event, yaml.CollectionStartEvent):
                open_nodes.append((event.anchor, total))
            elif isinstance(event, yaml.CollectionEndEvent):
                anchor, start = open_nodes.pop()
                sizes[anchor] = total - start
            if total > MAX_YAML_VALUES or len(open_nodes) > MAX_YAML_DEPTH:
                limits = f"{MAX_YAML_VALUES:,} values (aliases expanded) or {MAX_YAML_DEPTH} levels"
                raise InputError(f"{file}: the YAML is over the limit of {limits}")
        return yaml.load(text, loader)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        cause = getattr(error, "problem", None) or str(error).splitlines()[0]
        raise LabelError(file, f"broken YAML ({cause})", mark.line + 1 if mark else None) from error


def _locate(place: str, base: str, folder: str) -> tuple[str | None, list[str]]:
    """Find a path that was written for another machine or working folder. Also returns the paths tried."""
    place = place.replace("\\", "/")
    whole = os.path.join(base.replace("\\", "/"), place)
    parts = [part for part in whole.split("/") if part not in ("", ".", "..")]
    tails = [os.path.join(folder, *parts[start:]) for start in range(len(parts))]
    as_written = [os.path.join(folder, whole), os.path.join(os.path.dirname(folder), whole)]
    # A bare last name such as `images` may hold every split, so it is no stand-in for one.
    if len(parts) > 1 and not split_of_name(parts[-1]) and "." not in parts[-1]:
        tails.pop()
    # What lies beside the file comes first: a copied data set must not lead back to its original.
    has_labels = any(os.path.isdir(_labels_twin(tail)) for tail in tails)
    guesses = tails if has_labels else [*tails, *as_written]
    tried = list(dict.fromkeys(map(os.path.normpath, guesses)))
    return next((path for path in tried if os.path.exists(path)), None), tried


def _labels_twin(folder: str) -> str:
    before, images, after = (folder + os.sep).rpartition(f"{os.sep}images{os.sep}")
    return os.path.normpath(os.path.join(before, "labels", after)) if images else folder


def add_project_folders(inventory: Inventory, project: Project) -> None:
    """List the folders that a description points to, and their `labels` twins, wherever they are."""
    for _, place in project.places:
        folders = {place}
        if os.path.isfile(place):
            rows = (row.strip() for row in read_text(place).splitlines())
            named = {os.path.dirname(row) for row in rows if os.path.dirname(row)}
            folders = {os.path.normpath(os.path.join(os.path.dirname(place), folder)) for folder in named}
        for folder in folders:
            for path in (folder, _labels_twin(folder)):
                if os.path.isdir(path):
                    inventory.add_folder(path) if os.path.isfile(place) else inventory.add_tree(path)
