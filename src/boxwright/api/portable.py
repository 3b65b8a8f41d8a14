"""A model that can be sent to another process, or recognised again, because it knows its file."""

import tempfile
from pathlib import Path
from typing import Any

from boxwright.api import load as loading
from boxwright.core.detections import Detections
from boxwright.core.errors import InputError, require_extra
from boxwright.core.files import PathLike
from boxwright.media.pictures import Picture, Source
from boxwright.runtime.detector import Detector
from boxwright.runtime.sources import file_digest, file_stamp
from boxwright.runtime.tiling import tiled


class PortableDetector(Detector):
    """Travels as its file's bytes, so the receiver needs neither the path nor the hub."""

    def __init__(self, model: PathLike, runtime: str | None) -> None:
        self.file, self.runtime = loading.model_file(model), runtime
        self.stamp = file_stamp(str(self.file))
        self.loaded = tiled(loading.load(self.file, runtime=runtime), 0)  # tiles are the caller's to add
        self.card = self.loaded.card

    def read(self, source: Source | Picture) -> Picture:
        return self.loaded.read(source)

    def candidates(self, picture: Picture, threshold: float) -> Detections:
        return self.loaded.candidates(picture, threshold)

    def draw_learnt(self) -> bytes | None:
        return self.loaded.draw_learnt()

    def digest(self) -> str:
        digest = file_digest(self.file)
        self._require_unchanged()
        return digest

    def __reduce__(self) -> tuple[Any, ...]:
        content = self.file.read_bytes()
        self._require_unchanged()
        return _load_copy, (self.file.name, content, self.runtime)

    def _require_unchanged(self) -> None:
        if file_stamp(str(self.file)) != self.stamp:
            raise InputError(f"{self.file}: the model changed while it was being loaded; try again")


def load_for(cluster: str | None, model: PathLike | Detector, runtime: str | None) -> Detector:
    """As `load`, but fit to be sent to `cluster` if there is one."""
    require_cluster(cluster)
    if cluster is None or isinstance(model, Detector):
        return loading.load(model, runtime=runtime)
    return PortableDetector(model, runtime)


def require_cluster(cluster: object) -> None:
    if cluster is None:
        return
    if not (isinstance(cluster, str) and cluster):
        raise InputError(f"--cluster takes a Dask scheduler's address or 'local', not {cluster!r}")
    require_extra("cluster", "--cluster")


def _load_copy(name: str, content: bytes, runtime: str | None) -> Detector:
    with tempfile.TemporaryDirectory(prefix="boxwright-", ignore_cleanup_errors=True) as scratch:
        (file := Path(scratch, name)).write_bytes(content)
        return tiled(loading.load(file, runtime=runtime), 0)
