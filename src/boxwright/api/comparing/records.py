"""What a comparison's folder remembers, so that it resumes and never mixes one setup with another."""

import json
import shutil
from pathlib import Path
from typing import TypeVar

import msgspec

from boxwright.core.errors import InputError
from boxwright.core.files import write_atomically
from boxwright.report.comparison import Row
from boxwright.runtime.sources import file_digest

SETUP_FILE, TRAINED_FILE, MODELS_FOLDER = "setup.json", "trained.json", "models"

Record = TypeVar("Record")


class Setup(msgspec.Struct, frozen=True, kw_only=True):
    """What all the models in a folder were trained with."""

    minutes: float | None
    most_minutes: float | None
    seed: int
    device: str | None
    data: str  # a digest of the training and validation pictures and labels


class Trained(msgspec.Struct):
    """Marks a model's folder as finished."""

    seconds: float


class Scored(msgspec.Struct):
    row: Row
    data: str  # a digest of the scored pictures and labels
    model: str  # and of the model's file


def scored_file(split: str) -> str:
    return f"scored-{split}.json"


def write_record(path: Path, record: msgspec.Struct) -> None:
    # The standard library's JSON keeps file names that are not Unicode.
    write_atomically(path, json.dumps(msgspec.to_builtins(record)).encode() + b"\n")


def read_record(path: Path, kind: type[Record]) -> Record | None:
    """None if it is missing or damaged."""
    try:
        return msgspec.convert(json.loads(path.read_bytes()), kind)
    except (OSError, ValueError, msgspec.ValidationError):
        return None


def current_row(folder: Path, split: str, data: str) -> Row | None:
    """The scores in a model's folder, unless its file or the scored pictures have changed since."""
    scored = read_record(folder / scored_file(split), Scored)
    if scored is None or scored.data != data:
        return None
    file = folder.absolute() / scored.row.file  # a model trained here is named alone, so the folder may move
    return msgspec.structs.replace(scored.row, file=str(file)) if scored.model == file_digest(file) else None


def settle_setup(folder: Path, setup: Setup, overwrite: bool) -> None:
    """Make `folder` a comparison with this `setup`, or refuse if it holds anything else."""
    if (stored := read_record(folder / SETUP_FILE, Setup)) is None:  # other programs have a setup.json too
        if any(not entry.name.startswith(".") for entry in folder.iterdir()):
            raise InputError(
                f"{folder}: this folder holds other files than a comparison; choose another --out"
            )
    elif overwrite:
        if (folder / MODELS_FOLDER).exists():
            shutil.rmtree(folder / MODELS_FOLDER)
    elif stored != setup and any(folder.glob(f"{MODELS_FOLDER}/*/*")):
        raise InputError(
            f"{folder} holds a comparison {_difference(stored, setup)}: "
            "choose another --out, or add --overwrite to replace it"
        )
    write_record(folder / SETUP_FILE, setup)


def _difference(stored: Setup, asked: Setup) -> str:
    options = [
        (f"without --{name}" if value is None else f"with --{name} {value}").replace("_", "-")
        for name, value in msgspec.structs.asdict(stored).items()
        if name != "data" and value != getattr(asked, name)
    ]
    return f"made {' and '.join(options)}" if options else "on other pictures or labels"
