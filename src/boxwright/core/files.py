"""Writing results so that a reader sees the old file or the new one, never a part."""

import os
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from boxwright.core.errors import InputError

PathLike = str | os.PathLike[str]


def output_file(out: PathLike | None, folder: Path, stem: str, suffix: str) -> Path:
    """The file that `--out` names. Where it names a folder, or nothing and so `folder`, `stem` in there."""
    target = folder if out is None else Path(out).expanduser()
    if target.is_dir() or os.fspath(out or "").endswith(("/", os.sep)):
        target /= stem + suffix
    if target.suffix.lower() != suffix:
        raise InputError(f"{target}: --out needs a name that ends in {suffix}, or a folder")
    return target


@contextmanager
def atomic_path(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path beside `path`, and move it into place if the block succeeds."""
    target = Path(path)
    scratch = target.parent / scratch_name(target.name, uuid.uuid4().hex[:12])
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield scratch
            with scratch.open("rb+", buffering=0) as written:
                size = written.seek(0, os.SEEK_END)
                # Pillow is silent if a full disk cuts its last block short; writing one more byte is not.
                written.write(b"\0")
                written.truncate(size)
                os.fsync(written.fileno())
            scratch.replace(target)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"{target}: cannot be written ({error.strerror or error})") from error


def write_atomically(path: PathLike, content: bytes) -> None:
    with atomic_path(path) as scratch:
        scratch.write_bytes(content)


def remove_scratch(path: Path) -> None:
    """Remove what writers of `path` left when they were killed. No writer may be at work on it."""
    for scratch in path.parent.glob(scratch_name(path.name, "*")):
        scratch.unlink(missing_ok=True)


def scratch_name(name: str, tag: str) -> str:
    return f".{zlib.crc32(os.fsencode(name)):08x}-{tag}.part"  # the name itself may be as long as any can be
