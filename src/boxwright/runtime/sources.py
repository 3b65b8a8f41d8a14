"""From what the user named to a list of pictures and videos, each with a file name of its own."""

import glob
import hashlib
import io
import os
import re
import stat
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal
from urllib.parse import unquote, urlsplit

import numpy as np
from PIL import Image

from boxwright.core.errors import InputError
from boxwright.core.files import PathLike
from boxwright.core.messages import counted, say
from boxwright.media.pictures import MAX_FILE_BYTES, PICTURE_SUFFIXES, Source
from boxwright.runtime.marks import read_mark

Sources = Source | int | Iterable[Source | int]

VIDEO_SUFFIXES = frozenset(
    {".3gp", ".asf", ".avi", ".flv", ".h264", ".h265", ".hevc", ".m2ts", ".m4v", ".mjpeg", ".mjpg", ".mkv"}
    | {".mov", ".mp4", ".mpeg", ".mpg", ".mts", ".mxf", ".ogv", ".ts", ".webm", ".wmv", ".y4m"}
)
# Phones save these. They cannot be decoded, but must be named rather than passed over in silence.
_UNSUPPORTED_SUFFIXES = frozenset({".heic", ".heif", ".jxl"})
_LARGEST_DOWNLOAD = 64 << 20
_ADDRESS = re.compile(r"[a-zA-Z][a-zA-Z0-9+]+://")
_CAMERA = re.compile(r"camera:(.+)|(\d{1,2})|(/dev/video\d+|/dev/v4l/.+)")


@dataclass(frozen=True, slots=True, eq=False)
class Input:
    source: Any  # a path, an address, 'camera:DEVICE', or a picture in memory
    kind: Literal["picture", "video", "stream", "camera"]
    name: str | None  # what results and messages call it
    stem: str = ""  # the relative path, less its suffix, for files made from it; no two inputs share one

    @property
    def is_file(self) -> bool:
        return self.kind in ("picture", "video") and isinstance(self.source, str)

    @property
    def identity(self) -> str:
        return os.path.abspath(self.source) if self.is_file else self.name or self.stem


def file_stamp(path: str) -> tuple[int, int] | None:
    """An ordinary file's size and time of change, which tell it from another file at the same path."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return (status.st_size, status.st_mtime_ns) if stat.S_ISREG(status.st_mode) else None


def file_digest(path: PathLike) -> str:
    """Empty if the file cannot be read."""
    try:
        with open(path, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return ""


def as_list(sources: Sources) -> list[Any]:
    single = isinstance(sources, str | os.PathLike | bytes | bytearray | memoryview | io.IOBase | Image.Image)
    single = single or (isinstance(sources, np.ndarray) and sources.ndim != 4)
    return list(sources) if isinstance(sources, Iterable) and not single else [sources]


def find_inputs(sources: Sources, skip: Iterable[Path] = ()) -> list[Input]:
    """Expand folders and patterns, leaving out the folders in `skip`. A file named twice counts once."""
    skipped = {os.path.realpath(folder) for folder in skip}
    inputs: dict[object, Input] = {}
    for position, source in enumerate(as_list(sources)):
        if isinstance(source, str | os.PathLike | int):
            for item in _expand(str(source) if isinstance(source, int) else os.fspath(source), skipped):
                inputs.setdefault(item.identity if item.is_file else (item.name, item.source), item)
        else:
            content = source.read() if isinstance(source, io.IOBase) else source
            inputs[position] = Input(content, "picture", None, f"picture-{position + 1}")
    if not inputs:
        raise InputError("nothing to predict on: name a picture, a folder, a video or a camera")
    listed = list(inputs.values())
    del inputs  # a million keys are worth freeing
    _give_stems(listed)
    return listed


def _expand(text: str, skipped: set[str]) -> list[Input]:
    path = text if os.path.lexists(text) else os.path.expanduser(text)
    if os.path.isfile(path):
        return [_file(path)]
    if os.path.isdir(path):
        if os.path.realpath(path) in skipped:
            raise InputError(f"{text}: results cannot go into the folder that is read; name another")
        paths, problem = (
            _without_drawings(list(_walk(path, skipped)), path),
            "no pictures or videos in this folder",
        )
    elif camera := _CAMERA.fullmatch(text):
        device = camera[camera.lastindex or 0]
        return [
            Input(f"camera:{device}", "camera", f"camera:{device}", "camera-" + _plain(Path(device).name))
        ]
    elif _ADDRESS.match(text):
        return [_remote(text)]
    elif os.path.exists(path):
        return [_pipe(path)]
    else:
        paths = _without_drawings(list(_matches(path, skipped)), text)
        problem = "no pictures or videos match" if re.search(r"[*?]", text) else "no such file or folder"
    if not paths:
        raise InputError(f"{text}: {problem}")
    return [_file(path) for path in paths]


def _file(path: str) -> Input:
    return Input(path, "video" if os.path.splitext(path)[1].lower() in VIDEO_SUFFIXES else "picture", path)


def _pipe(path: str) -> Input:
    """A picture is kept in memory: drawing it or saving it with its labels reads it again."""
    if (item := _file(path)).kind == "video":
        return item
    try:
        with open(path, "rb") as pipe:
            return replace(item, source=pipe.read(MAX_FILE_BYTES + 1), stem=_plain(Path(path).stem))
    except OSError as error:
        raise InputError(f"{path}: unreadable ({error.strerror})") from error


def _remote(address: str) -> Input:
    # A camera's address often holds its password, which must stay out of results and messages.
    name = re.sub(r"(?<=://)[^/]*@", "", address).partition("?")[0]
    try:
        parts = urlsplit(name)
    except ValueError as error:
        raise InputError(f"{name}: not a valid address ({error})") from error
    path = Path(unquote(parts.path))
    stem = _plain(path.stem or parts.netloc)
    if parts.scheme in ("http", "https") and path.suffix.lower() in PICTURE_SUFFIXES and "@" not in address:
        return Input(_download(address, name), "picture", name, stem)
    return Input(address, "stream", name, stem)


def _download(address: str, name: str) -> bytes:
    from http.client import HTTPException
    from urllib.request import urlopen

    try:
        with urlopen(address, timeout=15) as response:
            content = response.read(_LARGEST_DOWNLOAD + 1)
    except (OSError, ValueError, HTTPException) as error:
        raise InputError(f"{name}: cannot be fetched ({getattr(error, 'reason', error)})") from error
    if len(content) > _LARGEST_DOWNLOAD:
        raise InputError(f"{name}: larger than {_LARGEST_DOWNLOAD >> 20} MB; download it first")
    return content


def _plain(text: str) -> str:
    return re.sub(r"[^\w-]+", "-", text).strip("-")[:100] or "stream"


def _is_media(name: str) -> bool:
    suffix = os.path.splitext(name)[1].lower()
    return suffix in PICTURE_SUFFIXES or suffix in VIDEO_SUFFIXES or suffix in _UNSUPPORTED_SUFFIXES


def _natural(name: str) -> list[Any]:
    """A sort key that puts frame2 before frame10."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", name))]


def _walk(folder: str, skipped: set[str]) -> Iterator[str]:
    def refuse(error: OSError) -> None:
        raise InputError(f"{error.filename}: unreadable ({error.strerror})")

    seen = set(skipped)  # also ends a loop of links
    for parent, folders, files in os.walk(folder, onerror=refuse, followlinks=True):
        if (real := os.path.realpath(parent)) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted((name for name in folders if not name.startswith(".")), key=_natural)
        names = (name for name in files if _is_media(name) and not name.startswith("."))
        yield from (os.path.join(parent, name) for name in sorted(names, key=_natural))


def _matches(pattern: str, skipped: set[str]) -> Iterator[str]:
    inside_skipped = tuple(folder + os.sep for folder in skipped)
    for path in sorted(glob.glob(pattern, recursive=True), key=_natural):
        if inside_skipped and (os.path.realpath(path) + os.sep).startswith(inside_skipped):
            continue
        if os.path.isdir(path):
            yield from _walk(path, skipped)
        elif _is_media(path):
            yield path


def _without_drawings(paths: list[str], source: str) -> list[str]:
    """Leave out folders of earlier drawings, unless they are all there is."""
    folders = defaultdict(list)
    for path in paths:
        folders[os.path.dirname(path)].append(path)
    if len(folders) < 2:
        return paths
    # A folder's first file speaks for it, so that a large collection is not opened twice.
    drawings = {
        path for files in folders.values() if read_mark(files[0]) for path in files if read_mark(path)
    }
    if not drawings or drawings == set(paths):
        return paths
    say(f"Left out {counted(len(drawings), 'earlier drawing')} in {source}.")
    return [path for path in paths if path not in drawings]


def shared_folder(files: Iterable[str]) -> str:
    """The deepest folder that holds all of `files`, or nothing if they are on several drives."""
    folders = {os.path.dirname(os.path.abspath(file)) for file in files}
    on_one_drive = len({os.path.splitdrive(folder)[0] for folder in folders}) == 1
    return os.path.commonpath(list(folders)) if on_one_drive else ""


def _give_stems(inputs: list[Input]) -> None:
    """Files keep their path below the folder they all share; what still clashes gets a number."""
    shared = shared_folder(item.source for item in inputs if item.is_file)
    last_number: dict[str, int] = {}  # by folded stem, since many file systems ignore case
    for position, item in enumerate(inputs):
        wanted = item.stem
        if item.is_file:
            below = os.path.abspath(item.source)[len(shared) :].lstrip(os.sep)
            wanted = os.path.splitext(os.path.splitdrive(below)[1].lstrip(os.sep))[0]
        stem = wanted
        while stem.casefold() in last_number:
            last_number[wanted.casefold()] += 1
            stem = f"{wanted}-{last_number[wanted.casefold()]}"
        last_number[stem.casefold()] = 1
        inputs[position] = replace(item, stem=stem)
