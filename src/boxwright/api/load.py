"""`load`: any model, as a `Detector`."""

from pathlib import Path

from boxwright.catalog import CATALOG, find_entry
from boxwright.core.card import Card
from boxwright.core.errors import InputError
from boxwright.core.files import PathLike
from boxwright.runtime.detector import Detector
from boxwright.runtime.model_files import find_model_file, read_metadata
from boxwright.runtime.network_detector import NetworkDetector
from boxwright.runtime.onnx_runtime import open_onnx


def load(model: PathLike | Detector, *, runtime: str | None = None) -> Detector:
    """Open a run folder, an `.onnx` file (neither imports torch) or a `.safetensors` file."""
    if isinstance(model, Detector):
        return model
    if model in CATALOG and not Path(model).exists():
        raise InputError(f"{model!r} has no published weights: train it first, with `boxwright train DATA`")
    file = find_model_file(Path(model).expanduser())
    if file.suffix.lower() == ".onnx":
        return open_onnx(file.read_bytes(), file)

    if file.suffix.lower() in (".xml", ".mat"):
        from boxwright.classical.foreign import load_foreign

        return load_foreign(file)

    card = Card.from_metadata(read_metadata(file), file)
    entry = find_entry(card.model)
    kind = entry.implementation(f"running {file} (its ONNX export does not)")
    if not entry.is_network:
        from boxwright.classical.storage import load_classical

        return load_classical(kind, card, file)
    from boxwright.nn.engine import torch_engine
    from boxwright.nn.storage import load_network

    return NetworkDetector(card, torch_engine(load_network(kind, card, file)))
