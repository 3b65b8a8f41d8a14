"""The results that an unfinished `predict --out` job has so far, so that repeating it skips them.

They are kept in a hidden folder beside the output, until the output is complete. A result is filed under the
job (model, options and sources) and its picture's path, size and time of change, so it is never used for
anything else.
"""

import hashlib
import os
import shutil
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import msgspec
import numpy as np

from boxwright.core.detections import Detections
from boxwright.core.errors import InputError
from boxwright.core.files import write_atomically
from boxwright.core.messages import counted, say
from boxwright.runtime.sources import Input, file_stamp

# With a write-ahead log, each result survives a kill and yet costs no wait for the disk.
_SET_UP = """
pragma locking_mode = exclusive;
pragma journal_mode = wal;
pragma synchronous = normal;
begin exclusive;
create table if not exists results (job text, key blob, found blob, primary key (job, key));
commit;
"""
NO_JOB = ""
_STOPPED = "stopped"  # a file that describes the partial output which an early stop left, and names its job
_COLUMNS = ("<f4", "<f4", "<i8")


class Journal:
    def __init__(self, database: sqlite3.Connection, job: str, names: Sequence[str], scratch: Path) -> None:
        self.database, self.job, self.names, self.scratch = database, job, names, scratch

    def __len__(self) -> int:
        return self.database.execute("select count(*) from results where job = ?", [self.job]).fetchone()[0]

    @property
    def has_any_jobs_results(self) -> bool:
        return self.database.execute("select 1 from results").fetchone() is not None

    @staticmethod
    def key(item: Input, frame: int | None) -> bytes | None:
        stamp = file_stamp(item.source)
        return stamp and hashlib.sha256(ascii((item.identity, stamp, frame)).encode()).digest()[:16]

    def get(self, key: bytes | None) -> Detections | None:
        query = "select found from results where job = ? and key = ?"
        if (row := self.database.execute(query, [self.job, key]).fetchone()) is None:
            return None
        *columns, width, height = msgspec.msgpack.decode(row[0])
        boxes, scores, labels = (np.frombuffer(*pair).copy() for pair in zip(columns, _COLUMNS, strict=True))
        return Detections(boxes, scores, labels, self.names, width, height)

    def put(self, key: bytes, found: Detections) -> None:
        arrays = found.boxes, found.scores, found.labels
        columns = [np.asarray(array, kind).tobytes() for array, kind in zip(arrays, _COLUMNS, strict=True)]
        packed = msgspec.msgpack.encode([*columns, int(found.width), int(found.height)])
        self.database.execute("insert or replace into results values (?, ?, ?)", [self.job, key, packed])


def journal_folder(out: Path) -> Path:
    absolute = Path(os.path.abspath(out))
    # Cut short, so that the longest name that a file may have leaves room for the rest.
    return absolute.parent / f".{os.fsdecode(os.fsencode(absolute.name)[:200])}.unfinished"


def stopped_job(out: Path) -> str | None:
    """The job that left a partial output at `out`, provided that nobody has touched it since."""
    with suppress(OSError, ValueError):
        job, description = (journal_folder(out) / _STOPPED).read_text().split()
        return job if description == _describe(out) else None
    return None


@contextmanager
def open_journal(out: Path, job: str, names: Sequence[str]) -> Iterator[Journal]:
    """The journal of `job`, which is removed if the block succeeds. It keeps other jobs away from `out`.

    `NO_JOB` is for one that cannot resume, and so wants only the lock.
    """
    folder, is_needed = journal_folder(out), True
    try:
        with closing(_connect(folder, out)) as database:
            journal = Journal(database, job, names, folder / "scratch")
            database.executescript(_SET_UP)  # takes the lock
            is_needed = journal.has_any_jobs_results or stopped_job(out) is not None
            _prepare(journal, out)
            try:
                yield journal
                is_needed = False
            except BaseException as error:
                # An early stop leaves an output, even an empty one, which the repeated job must know.
                was_stopped = job != NO_JOB and isinstance(error, KeyboardInterrupt | GeneratorExit)
                is_needed = was_stopped or journal.has_any_jobs_results
                if was_stopped:
                    write_atomically(folder / _STOPPED, f"{job} {_describe(out)}".encode())
                if was_stopped or len(journal):
                    say(f"{out} is unfinished. Repeat the command to go on from here.")
                raise
    except sqlite3.Error as error:
        if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
            raise InputError(f"{out}: another job is writing to it") from error
        if error.sqlite_errorcode in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            raise InputError(f"{folder}: the results so far are damaged; delete it to start over") from error
        raise InputError(f"{out}: cannot be written ({error}); is the disk full?") from error
    finally:
        if not is_needed:
            shutil.rmtree(folder, ignore_errors=True)


def _connect(folder: Path, out: Path) -> sqlite3.Connection:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"{out}: cannot be written ({error.strerror})") from error
    return sqlite3.connect(folder / "results.db", timeout=0, isolation_level=None, check_same_thread=False)


def _prepare(journal: Journal, out: Path) -> None:
    """Clear away what the journal makes again: scratch files and a partial output."""
    written = list(out.iterdir()) if out.is_dir() else [out] * os.path.lexists(out)
    if written and stopped_job(out) != journal.job:
        raise InputError(
            f"{out}: already exists, from another model, options or sources, and is never overwritten; "
            "repeat that command to finish it, or choose a new name"
        )
    for path in written:
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    shutil.rmtree(journal.scratch, ignore_errors=True)
    journal.scratch.mkdir()
    if known := len(journal):
        say(f"Resuming: {counted(known, 'result')} made earlier.")
    elif journal.has_any_jobs_results:
        say(f"Starting over: the unfinished job for {out} had another model, options or sources.")


def _describe(out: Path) -> str:
    """A digest that changes if any file at or below `out` does."""
    files = sorted(out.rglob("*")) if out.is_dir() else [out]
    stamps = [(str(file.relative_to(out)), file_stamp(str(file))) for file in files]
    return hashlib.sha256(ascii(stamps).encode()).hexdigest()
