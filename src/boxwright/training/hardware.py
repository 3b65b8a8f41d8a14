"""Choosing a device, and the settings that make it fast."""

import ctypes
import platform

import torch
from torch import nn

from boxwright.core.errors import InputError


def choose_device(name: str | None) -> torch.device:
    """The device called `name`; by default a CUDA GPU if there is one, else the CPU."""
    if name is None or name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    counts = {"cpu": 1, "cuda": torch.cuda.device_count(), "mps": int(torch.backends.mps.is_available())}
    kind, _, number = name.lower().partition(":")
    if kind not in counts or not (number or "0").isdecimal():
        raise InputError(f"unknown device {name!r}: choose from cpu, cuda, cuda:N, mps")
    if int(number or 0) >= counts[kind]:
        raise InputError(f"device {name!r} is not available on this machine")
    return torch.device(name.lower())


def choose_precision(device: torch.device) -> torch.dtype:
    """The 16-bit type that `device` computes in natively, if any. Emulated, it is slower than float32."""
    if device.type == "cuda":
        generation, _ = torch.cuda.get_device_capability(device)
        return torch.bfloat16 if generation >= 8 else torch.float16 if generation == 7 else torch.float32
    has_bfloat16 = (
        device.type == "cpu"
        and torch.cpu._is_avx512_bf16_supported()
        and torch.ops.mkldnn._is_mkldnn_bf16_supported()  # false under ONEDNN_MAX_CPU_ISA=AVX2
    )
    return torch.bfloat16 if has_bfloat16 else torch.float32


def tune_for_training(network: nn.Module, device: torch.device) -> None:
    if device.type == "cpu":
        from boxwright.nn.cpu_layers import accelerate

        accelerate(network)
        _keep_freed_memory()


def _keep_freed_memory() -> None:
    """Stop glibc from returning each step's activations to the system, only to fault them in again."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, most_mappings = -1, -4  # option numbers in malloc.h
        for option, value in ((trim_threshold, 1 << 30), (most_mappings, 0)):
            ctypes.CDLL(None).mallopt(option, value)
