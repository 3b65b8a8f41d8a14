"""Where hub models are kept once they are converted to ONNX."""

import hashlib
import os
import re
from pathlib import Path

CONVERSION = 1  # goes up when files converted by an earlier release should be made again


def cached_path(name: str, repository: str) -> Path:
    """The file for the catalog's `name`. A model in a local folder gets a new one whenever it changes."""
    identity: list[object] = [CONVERSION, name]
    if (folder := Path(repository).expanduser()).is_dir():
        files = sorted(file for file in folder.resolve().glob("*") if file.is_file())
        identity += [(file, file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    digest = hashlib.sha256(repr(identity).encode()).hexdigest()[:16]
    readable = re.sub(r"[^A-Za-z0-9]+", "-", repository).strip("-")[-80:]
    return cache_folder() / f"{readable}-{digest}.onnx"


def cache_folder() -> Path:
    shared = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache")
    return Path(os.environ.get("BOXWRIGHT_CACHE") or shared / "boxwright").expanduser()
