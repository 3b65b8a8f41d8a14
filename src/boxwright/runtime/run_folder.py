"""Choosing and claiming the folder that a run writes to."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from boxwright.core.errors import InputError
from boxwright.core.files import PathLike, remove_scratch
from boxwright.runtime.model_files import CHECKPOINT_FILE, MODEL_FILES

METRICS_FILE, REPORT_FILE, LOCK_FILE = "metrics.json", "report.html", ".lock"
EXPORT_FILES = ("model-int8.onnx", "model-raw.onnx", "model-int8-raw.onnx")  # as `export` names them
RUN_FILES = (*MODEL_FILES, *EXPORT_FILES, METRICS_FILE, REPORT_FILE)


def choose_folder(out: PathLike | None, data_root: Path, resume: bool, overwrite: bool) -> Path:
    """`out` if it may be used. By default the first free one of run, run-2, ...; else the last in use."""
    folder = numbered_folder("run", data_root, resume or overwrite) if out is None else Path(out).expanduser()
    require_outside(folder, data_root)
    if resume and not (folder / CHECKPOINT_FILE).is_file():
        raise InputError(f"{folder}: there is no {CHECKPOINT_FILE} to resume from")
    if not (resume or overwrite) and (taken := [name for name in RUN_FILES if (folder / name).exists()]):
        raise InputError(
            f"{folder} already holds a run ({taken[0]}): choose another --out, "
            "add --resume to continue it, or add --overwrite to replace it"
        )
    return folder


def require_outside(folder: Path, data_root: Path) -> None:
    """Stop unless `folder` is, or can become, a folder apart from the data set."""
    if folder.resolve().is_relative_to(data_root := data_root.resolve()):
        raise InputError(f"{folder}: this is inside the data set {data_root}; choose an --out elsewhere")
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder}: this is a file, and --out needs a folder")


def numbered_folder(stem: str, data_root: Path | None, latest: bool = False) -> Path:
    """The first free one of stem, stem-2, ..., or the `latest` in use; never inside the data set."""
    if data_root and Path.cwd().resolve().is_relative_to(data_root.resolve()):
        stem = f"{data_root.resolve()}-{stem}"
    series = (Path(stem if number == 1 else f"{stem}-{number}") for number in itertools.count(1))
    previous = Path(stem)
    while (folder := next(series)).exists():
        previous = folder
    return previous if latest else folder


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Create `folder` and keep other runs out of it. A folder that stays empty is removed again."""
    existed, lock = folder.exists(), FileLock(folder / LOCK_FILE, timeout=0)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout as error:
        raise InputError(f"{folder}: another training run is using this folder") from error
    except OSError as error:
        raise InputError(f"{folder}: cannot be written ({error.strerror})") from error
    try:
        for name in RUN_FILES:
            remove_scratch(folder / name)
        yield
    finally:
        with suppress(OSError):  # before the release, after which the file may be the next run's
            (folder / LOCK_FILE).unlink(missing_ok=True)
        lock.release()
        if not existed:
            with suppress(OSError):
                folder.rmdir()


def clear_results(folder: Path, keep: str = CHECKPOINT_FILE) -> None:
    """Remove what an earlier run left, once this one has saved `keep`, so that nothing stale is loaded."""
    for name in RUN_FILES:
        if name != keep:
            (folder / name).unlink(missing_ok=True)
