"""Finding a model's file, and reading its card without torch."""

from pathlib import Path

from safetensors import SafetensorError, safe_open

from boxwright.core.card import Card
from boxwright.core.errors import InputError

ONNX_FILE, WEIGHTS_FILE, CHECKPOINT_FILE = "model.onnx", "model.safetensors", "checkpoint.safetensors"
MODEL_FILES = (ONNX_FILE, WEIGHTS_FILE, CHECKPOINT_FILE)


def find_model_file(path: Path, preferred: tuple[str, ...] = MODEL_FILES) -> Path:
    """`path` itself, or the first of the `preferred` files in a run folder."""
    if path.is_dir():
        for name in preferred:
            if (path / name).is_file():
                return path / name
        raise InputError(f"{path}: this folder holds no {preferred[0]}, so it is not a run")
    if not path.is_file():
        raise InputError(f"{path}: no such model file or run folder")
    if path.suffix.lower() in (".pt", ".pth", ".pkl", ".pickle", ".ckpt", ".bin", ".joblib"):
        raise InputError(f"{path}: this kind of file is a pickle, which can run code, so it is not opened")
    if path.suffix.lower() not in (".onnx", ".safetensors", ".xml", ".mat"):
        raise InputError(f"{path}: a model is a run folder, or an .onnx, .safetensors, .xml or .mat file")
    return path


def read_card(file: Path) -> Card:
    """The card of a safetensors file."""
    return Card.from_metadata(read_metadata(file), file)


def read_metadata(file: Path) -> dict[str, str]:
    """The metadata of a safetensors file."""
    try:
        with safe_open(file, "numpy") as opened:
            return opened.metadata() or {}
    except (SafetensorError, OSError) as error:
        raise InputError(f"{file}: not a readable safetensors file ({error})") from error
