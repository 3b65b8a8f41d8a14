"""Checking where results will go, before any long work."""

import os
from pathlib import Path

from boxwright.core.errors import InputError


def require_writable(folder: Path) -> None:
    """Stop unless files can be made in `folder`, which need not exist yet."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise InputError(f"{nearest}: not a folder that can be written to")


def require_new_file(path: Path) -> None:
    if os.path.lexists(path):
        raise InputError(f"{path}: already exists and is never overwritten; choose a new name")
