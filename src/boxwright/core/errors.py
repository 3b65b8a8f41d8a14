"""The errors that the command line prints as one message, with no traceback."""

from collections.abc import Collection
from importlib.util import find_spec

_EXTRA_MODULES = {
    "classical": ("scipy", "sklearn"),
    "train": ("torch", "torchvision", "timm", "onnx"),
    "hub": ("transformers", "torch", "torchvision", "timm", "onnx"),
    "openvino": ("openvino",),
    "cluster": ("dask", "distributed", "cryptography"),
}


class InputError(ValueError):
    """Bad input or usage. The message names the file and the cause. Exit code 2."""


class FailureError(RuntimeError):
    """The input was fine, but the job could not be done. Exit code 1."""


def require_extra(extra: str, purpose: str) -> None:
    """Stop with the install command unless the optional dependencies `extra` are present."""
    if not all(find_spec(module) for module in _EXTRA_MODULES[extra]):
        raise InputError(
            f"{purpose} needs the [{extra}] extra: run pip install '.[{extra}]' in boxwright's folder"
        )


def require_choice(what: str, value: object, choices: Collection[str]) -> None:
    """Stop with the list of choices unless `value` is one of them."""
    if value not in choices:
        raise InputError(f"unknown {what} {value!r}: choose from {', '.join(choices)}")
