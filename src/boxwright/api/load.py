"""`load`: any model, as a `Detector`."""

import os
from pathlib import Path

from boxwright.catalog import CATALOG, HUB_PREFIX, Entry, find_entry
from boxwright.core.card import Card
from boxwright.core.errors import InputError, require_choice
from boxwright.core.files import PathLike
from boxwright.core.messages import say
from boxwright.runtime.detector import Detector
from boxwright.runtime.hub_cache import cached_path
from boxwright.runtime.model_files import MODEL_FILES, find_model_file, read_card
from boxwright.runtime.network_detector import NetworkDetector
from boxwright.runtime.tiling import tiled

RUNTIMES = ("onnxruntime", "openvino", "cuda")


def load(model: PathLike | Detector, *, runtime: str | None = None) -> Detector:
    """Open a run folder, a model file, a catalog name with published weights, or `hf:<id>`.

    An ONNX file needs no torch. `runtime` runs it: 'onnxruntime' (the default), 'openvino' or 'cuda'.
    """
    if runtime is not None:
        require_choice("runtime", runtime, RUNTIMES)
    if isinstance(model, Detector):
        if runtime is not None:
            raise InputError("this model is loaded already: choose its runtime in load()")
        return model
    file = model_file(model)
    if file.suffix.lower() == ".onnx":
        return tiled(open_exported(file, runtime))
    if runtime is not None:
        raise InputError(
            f"{file}: the {runtime} runtime runs ONNX files, which `boxwright export` makes of a network"
        )

    if file.suffix.lower() in (".xml", ".mat"):
        from boxwright.classical.foreign import load_foreign

        return load_foreign(file)

    entry, card = entry_and_card(file)
    kind = entry.implementation(f"running {file} (its ONNX export does not)")
    if not entry.is_network:
        from boxwright.classical.storage import load_classical

        return load_classical(kind, card, file)
    from boxwright.nn.engine import torch_engine
    from boxwright.nn.storage import load_network

    return tiled(NetworkDetector(card, torch_engine(load_network(kind, card, file))))


def open_exported(file: Path, runtime: str | None) -> NetworkDetector:
    if runtime == "openvino":
        from boxwright.runtime.openvino_runtime import open_openvino

        return open_openvino(file)
    from boxwright.runtime.onnx_runtime import open_onnx

    return open_onnx(file, cuda=runtime == "cuda")


def entry_and_card(file: Path) -> tuple[Entry, Card]:
    """The catalog's row for the model in a safetensors file, and its card."""
    card = read_card(file)
    try:
        return find_entry(card.model), card
    except InputError as error:
        raise InputError(f"{file}: {error}; a newer boxwright may know it") from error


def model_name(model: object) -> str:
    """The name or path that a model was given by. A loaded one no longer has its weights' file."""
    if not isinstance(model, str | os.PathLike):
        raise InputError(f"give the model's name, run folder or file here, not a {type(model).__name__}")
    return os.fspath(model)


def means_a_row(name: str) -> bool:
    """Whether `name`, given as a model to train, is meant as a name in the catalog rather than as a path."""
    looks_like_path = os.path.exists(os.path.expanduser(name)) or Path(name).suffix or os.path.dirname(name)
    return name in CATALOG or name.startswith(HUB_PREFIX) or not looks_like_path


def catalog_entry(model: PathLike) -> Entry | None:
    """The row that `model` names, unless it is the name of a run folder too."""
    name = model_name(model)
    is_run = any(os.path.isfile(Path(name, file)) for file in MODEL_FILES)
    return find_entry(name) if (name in CATALOG or name.startswith(HUB_PREFIX)) and not is_run else None


def model_file(model: PathLike, preferred: tuple[str, ...] = MODEL_FILES) -> Path:
    """The file that holds `model`. A hub model is converted to ONNX the first time."""
    entry = catalog_entry(model)
    if entry is None:
        return find_model_file(Path(model).expanduser(), preferred)
    if entry.repository is None:
        raise InputError(
            f"{entry.name!r} has no published weights: "
            f"train it first, with `boxwright train DATA --model {entry.name}`"
        )
    file = cached_path(entry.name, entry.repository)
    if not file.is_file():
        kind = entry.implementation(f"the first use of {entry.name}")
        from boxwright.exporting.onnx_file import write_onnx
        from boxwright.exporting.parity import ExportMismatchError

        say(f"Fetching {entry.repository} and converting it to ONNX. This is done only once.")
        network = kind(None, True, **entry.settings)
        try:
            write_onnx(network, network.published_card(entry.name), file)
        except ExportMismatchError as error:
            raise InputError(f"{entry.name} does not convert to ONNX: {error}") from error
    return file
