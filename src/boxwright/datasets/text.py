"""Label files as text, and the rows and numbers in them, however people and spreadsheets saved them."""

import json
import math
import os
import re
import unicodedata
from collections.abc import Iterator

from boxwright.core.errors import InputError
from boxwright.media.headers import READ_FLAGS

MAX_LABEL_BYTES = 4 << 30
_BLOCK = 1 << 16
_GROUPED = re.compile(r"-?\d{1,3}((?P<mark>[.,])\d{3}(?!(?P=mark))[.,]\d+|(?P<space>[ '’])\d{3}([.,]\d+)?)")
_QUOTED_OR_BARE = re.compile(r'"([^"]*)"|([^\s;"]+)')


class LabelError(InputError):
    """A label file that cannot be read. While a data set is opened, it becomes a finding."""

    def __init__(self, file: str, cause: str, line: int | None = None) -> None:
        super().__init__(f"{file}{f', line {line}' if line else ''}: {cause}")
        self.file, self.cause, self.line = file, cause, line


def read_bytes(path: str, at_most: int | None = None) -> bytes:
    """A file's content, or its start. For a small file this takes a third of the time of `open`."""
    try:
        descriptor = os.open(path, READ_FLAGS)
        try:
            data = os.read(descriptor, at_most or _BLOCK)
            if at_most or len(data) < _BLOCK:
                return data
            if os.fstat(descriptor).st_size > MAX_LABEL_BYTES:
                raise LabelError(path, f"the file is over the limit of {MAX_LABEL_BYTES >> 30} GB")
            with open(descriptor, "rb", buffering=0, closefd=False) as file:
                file.seek(0)
                return file.readall()
        finally:
            os.close(descriptor)
    except OSError as error:
        raise LabelError(path, f"cannot be read ({error.strerror})") from error


def decode(data: bytes, file: str, errors: str = "strict") -> str:
    """Text from UTF-8, UTF-16 or UTF-32, with or without a byte-order mark."""
    try:
        return data.decode(json.detect_encoding(data), errors)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise LabelError(file, "the text is not Unicode: save the file as UTF-8", line) from error


def read_text(path: str) -> str:
    return decode(read_bytes(path), path)


def split_rows(text: str) -> Iterator[tuple[int, list[str]]]:
    """The line number and fields of each row. Blank rows and `#` comments are skipped.

    Fields are set apart by white space or semicolons, or by commas where those are not decimal commas.
    """
    for line, row in enumerate(text.splitlines(), 1):
        fields = _fields(row)
        if fields and not fields[0].startswith("#"):
            yield line, fields


def _fields(row: str) -> list[str]:
    if '"' in row or ";" in row:
        fields = [quoted or bare for quoted, bare in _QUOTED_OR_BARE.findall(row)]
    else:
        fields = row.split()
    if "," not in row:
        return [field for field in fields if field]
    fields = [field.strip(",") for field in fields if field.strip(",")]
    if len(fields) < 5 and row.count(",") >= 4:
        return [field.strip(' \t"') for field in row.split(",") if field.strip(' \t"')]
    return fields


def parse_number(field: str) -> float:
    """A finite number, with a decimal point or comma. Raises ValueError with a message for the user."""
    try:
        value = float(field)
    except ValueError:
        try:
            value = float(_plain_digits(field))
        except ValueError:
            value = math.nan
    if not math.isfinite(value):
        raise ValueError(f"{field.strip()[:40]!r} is not a number")
    return value


def _plain_digits(field: str) -> str:
    """`1040.25` from `1040,25`, `1 040,25`, `1.040,25` or `1,040.25`."""
    text = unicodedata.normalize("NFKC", field).replace("−", "-").strip("'\" ")
    if grouped := _GROUPED.fullmatch(text):
        text = text.replace(grouped["mark"] or grouped["space"], "")
    return text.replace(",", ".")


def is_number(field: str) -> bool:
    try:
        parse_number(field)
    except ValueError:
        return False
    return True


def is_true(value: object) -> bool:
    """A flag such as `difficult`, as any tool writes it."""
    return str(value).strip().lower() in ("1", "1.0", "1,0", "true", "yes")


def format_number(value: float, decimals: int = 6) -> str:
    """A number without needless zeros, so that whole pixels are written as integers."""
    return f"{value:.{decimals}f}".rstrip("0").rstrip(".")
