"""What `--models` names."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

from boxwright.api.load import means_a_row, model_name
from boxwright.catalog import CATALOG, find_entry
from boxwright.core.errors import InputError
from boxwright.core.files import PathLike
from boxwright.runtime.model_files import MODEL_FILES, find_model_file

ALL = "all"
_SEPARATORS = (r"[,;\n]", r"[\s|+]+")  # the second kind is common within paths too, so it is tried last


@dataclass(frozen=True)
class Contestant:
    name: str  # in the table
    trained: str | None = None  # its run folder or file; None for a catalog row, which is trained here

    @property
    def folder_name(self) -> str:
        if self.trained is None and self.name in CATALOG:
            return self.name
        digest = sha256(os.fsencode(self.trained or self.name)).hexdigest()[:8]
        return f"{re.sub(r'[^A-Za-z0-9]+', '-', self.name)[:40].strip('-') or 'model'}-{digest}"


def find_contestants(models: PathLike | Iterable[PathLike]) -> list[Contestant]:
    """Each model once, in the order given. A mistake in any name stops the comparison before it starts."""
    given = models if isinstance(models, Iterable) and not isinstance(models, str) else [models]
    words = (word for item in given for word in _words(model_name(item), _SEPARATORS))
    contestants = list(dict.fromkeys(each for word in words for each in _named_by(word)))
    if not contestants:
        raise InputError(f"--models names no model: give names from `boxwright models`, runs, or {ALL}")
    return contestants


def _words(text: str, separators: tuple[str, ...]) -> Iterator[str]:
    if separators and not os.path.exists(os.path.expanduser(text)):
        for part in re.split(separators[0], text):
            yield from _words(part.strip(), separators[1:])
    elif text:
        yield text


def _named_by(word: str) -> list[Contestant]:
    name, path = word.lower().replace("_", "-"), Path(os.path.abspath(os.path.expanduser(word)))
    if name == ALL:
        return [Contestant(row.name) for row in CATALOG.values() if row.trainable and row.labels == "boxes"]
    if name in CATALOG or means_a_row(word):
        entry = find_entry(name if name in CATALOG else word)
        if entry.labels != "boxes":
            raise InputError(f"{entry.name} learns from a folder per class, and compare trains on boxes")
        return [Contestant(entry.name)]
    find_model_file(path)
    return [Contestant(f"{path.parent.name}/{path.name}" if _needs_folder(path) else path.name, str(path))]


def _needs_folder(path: Path) -> bool:
    """Whether the name alone would say nothing, or be taken for a catalog row."""
    return path.name in MODEL_FILES or path.name in CATALOG or path.name.startswith("model-")
