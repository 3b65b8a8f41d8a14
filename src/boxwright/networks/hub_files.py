"""Reading a transformers model as data alone: its configuration and its safetensors.

transformers is never pointed at a repository's model, since several entries of a configuration make it
fetch and run code. It gets a cleaned configuration and tensors that were read here.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec
import timm
import torch
import transformers
from huggingface_hub import snapshot_download
from huggingface_hub.errors import RepositoryNotFoundError, RevisionNotFoundError
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor
from transformers.models.auto.modeling_auto import MODEL_FOR_OBJECT_DETECTION_MAPPING_NAMES

from boxwright.core.errors import InputError

_WEIGHTS = ("model.safetensors", "model-*-of-*.safetensors")
MOST_LAYERS = 200
_NAMES_CODE = (
    "auto_map",
    "custom_pipelines",
    "implementation",
    "quantization_config",
    "transformers_weights",
)
# The OCR models among transformers' detectors draw maps of text instead of boxes.
ARCHITECTURES = [name for name in MODEL_FOR_OBJECT_DETECTION_MAPPING_NAMES if "ocr" not in name]


def fetch(repository: str) -> Path:
    """The folder of `owner/name` or `owner/name@revision`, downloaded if need be; or a folder as it is."""
    if (folder := Path(repository).expanduser()).is_dir():
        return folder
    name, _, revision = repository.partition("@")
    wanted = ["config.json", "preprocessor_config.json", *_WEIGHTS]
    try:
        return Path(snapshot_download(name, revision=revision or None, allow_patterns=wanted))
    except (RepositoryNotFoundError, RevisionNotFoundError, ValueError) as error:
        raise InputError(
            f"hf:{repository}: no such folder, and no such model on the Hugging Face hub "
            "(a private one needs `hf auth login`)"
        ) from error
    except Exception as error:  # its HTTP library's errors come through as they are
        raise InputError(
            f"hf:{repository}: cannot be downloaded ({type(error).__name__}). "
            "The first use needs a network connection; later ones use the cached copy."
        ) from error


def read_config(folder: Path) -> dict[str, Any]:
    try:
        return msgspec.json.decode((folder / "config.json").read_bytes(), type=dict)
    except (OSError, msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"no readable config.json ({error})") from error


def read_weights(folder: Path) -> dict[str, Tensor]:
    files = [file for pattern in _WEIGHTS for file in sorted(folder.glob(pattern))]
    if not files:
        raise InputError("no model.safetensors; weights in a pickle can run code, so they are not opened")
    try:
        return {name: tensor for file in files for name, tensor in load_file(file).items()}
    except (SafetensorError, OSError) as error:
        raise InputError(f"the weights are not readable ({error})") from error


def read_processor(folder: Path) -> Any:
    """The model's own account of how pictures are prepared for it."""
    try:
        with quietly():
            return transformers.AutoImageProcessor.from_pretrained(folder, trust_remote_code=False)
    except (OSError, ValueError) as error:
        raise InputError("no preprocessor_config.json that transformers itself can use") from error


def make_config(entries: dict[str, Any]) -> Any:
    """A configuration object that names no code and no other repository."""
    if (architecture := entries.get("model_type")) not in ARCHITECTURES:
        raise InputError(
            f"the architecture {architecture!r} is not one of transformers' own detectors "
            f"({', '.join(ARCHITECTURES)}), and a repository's code is never run"
        )
    try:
        with quietly():
            return transformers.AutoConfig.for_model(**_cleaned(entries))
    except Exception as error:  # its validation errors share no base class
        raise InputError(f"the configuration is not valid ({' '.join(str(error).split())[:200]})") from error


def _cleaned(entries: dict[str, Any]) -> dict[str, Any]:
    kept = {
        key: _cleaned(value) if isinstance(value, dict) else value
        for key, value in entries.items()
        if not (key.startswith("_") or key.endswith(_NAMES_CODE))
    }
    for key, value in kept.items():
        counts = value if isinstance(value, list) else [value]
        if key.endswith(("depths", "layers")) and any(type(n) is int and n > MOST_LAYERS for n in counts):
            raise InputError(f"{key} is {value}, and the limit is {MOST_LAYERS}")
    if backbone := kept.get("backbone"):
        if kept.get("backbone_config"):
            del kept["backbone"]
        elif ":" in backbone or not timm.is_model(backbone):
            raise InputError(f"the backbone {backbone!r} is not the name of a timm model")
        elif kept.get("backbone_kwargs"):  # left like this, transformers would look the name up on the hub
            described = {"model_type": "timm_backbone", "backbone": kept.pop("backbone")}
            kept["backbone_config"] = kept.pop("backbone_kwargs") | described
    return kept


def build(config: Any) -> Any:
    """The model with fresh weights."""
    with quietly():
        return transformers.AutoModelForObjectDetection.from_config(config, dtype=torch.float32)


def in_current_names(model: Any, weights: dict[str, Tensor]) -> dict[str, Tensor]:
    """A state dict for `model`, from weights that any release of transformers has published."""
    with quietly(), torch.device("cpu"):
        loaded, report = type(model).from_pretrained(
            None,
            config=model.config,
            state_dict=weights,
            dtype=torch.float32,
            ignore_mismatched_sizes=True,
            output_loading_info=True,
        )
    # transformers fills the gaps with random numbers, which would give a model that quietly finds nothing.
    lacking = [*report["missing_keys"], *(name for name, *_ in report["mismatched_keys"])]
    if lacking := sorted(name for name in lacking if not name.endswith("num_batches_tracked")):
        raise InputError(f"{len(lacking)} weights are missing or of another shape, such as {lacking[0]}")
    return loaded.state_dict()


@contextmanager
def quietly() -> Iterator[None]:
    log = transformers.logging
    level, bars = log.get_verbosity(), log.is_progress_bar_enabled()
    log.set_verbosity_error()
    log.disable_progress_bar()
    try:
        yield
    finally:
        log.set_verbosity(level)
        if bars:
            log.enable_progress_bar()
