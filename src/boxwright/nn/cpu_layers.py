"""Faster CPU training for two layers, with the same weights and the same mathematics.

PyTorch's depthwise backward pass falls back to slow code for most kernel sizes and strides, and its batch
norm and ReLU cross memory several times. Together they are about two thirds of a mobile network's step.
"""

from functools import partial
from typing import Any

import numba
import numpy as np
import torch
from timm.layers import BatchNormAct2d
from torch import Tensor, nn

from boxwright.nn import cpu_kernels


def accelerate(network: nn.Module) -> None:
    """Route the training passes of `network`'s depthwise and batch norm layers through Numba."""
    threads = torch.get_num_threads()
    numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))
    torch.set_num_threads(threads)  # starting Numba's pool resets the OpenMP setting that both use
    for layer in network.modules():
        if type(layer) is nn.Conv2d and _is_plain_depthwise(layer):
            layer.forward = partial(_depthwise, layer)  # type: ignore[method-assign]
        elif type(layer) is nn.Conv2d and layer.stride[1] > 1:
            layer.forward = partial(_strided, layer)  # type: ignore[method-assign]
        elif type(layer) in (nn.BatchNorm2d, BatchNormAct2d) and layer.affine and layer.track_running_stats:
            layer.forward = partial(_normalise, layer)


def _is_plain_depthwise(layer: nn.Conv2d) -> bool:
    side = layer.kernel_size[0]
    return (
        1 < layer.groups == layer.in_channels == layer.out_channels
        and (layer.kernel_size, layer.padding, layer.dilation) == ((side,) * 2, (side // 2,) * 2, (1, 1))
        and layer.stride[0] == layer.stride[1]
        and layer.padding_mode == "zeros"
        and layer.bias is None
    )


def _depthwise(layer: nn.Conv2d, inputs: Tensor) -> Tensor:
    return _Depthwise.apply(_channels_last(inputs), layer.weight, layer.stride[0])


def _strided(layer: nn.Conv2d, inputs: Tensor) -> Tensor:
    """On a map one cell wide, oneDNN's bfloat16 code leaves part of the weights' gradient unwritten."""
    if inputs.shape[3] > 1:
        return nn.Conv2d.forward(layer, inputs)
    with torch.autocast("cpu", enabled=False):
        return nn.Conv2d.forward(layer, inputs.float()).to(inputs.dtype)


def _normalise(layer: Any, inputs: Tensor) -> Tensor:
    activation = getattr(layer, "act", None)
    fused = type(activation) is nn.ReLU
    kind, floor = _BatchNorm if layer.training else _FixedNorm, np.float32(0 if fused else -np.inf)
    outputs = kind.apply(_channels_last(inputs), layer.weight, layer.bias, layer, floor)
    return outputs if fused or activation is None else activation(outputs)


def _channels_last(tensor: Tensor) -> Tensor:
    return tensor.contiguous(memory_format=torch.channels_last)


def _array(tensor: Tensor) -> Any:
    """A channels-last tensor's memory as an (N, H, W, C) array."""
    stored = tensor.detach().permute(0, 2, 3, 1)
    return (stored.view(torch.uint16) if stored.dtype == torch.bfloat16 else stored).numpy()


def _pixels(tensor: Tensor) -> Any:
    return _array(tensor).reshape(tensor.shape[0], -1, tensor.shape[1])


class _Depthwise(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, inputs: Tensor, weight: Tensor, stride: int) -> Tensor:
        weight = weight.to(inputs.dtype)
        context.save_for_backward(inputs, weight)
        context.stride = stride
        return torch.conv2d(inputs, weight, None, stride, weight.shape[2] // 2, 1, len(weight))

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        inputs, weight = context.saved_tensors
        channels, _, side, _ = weight.shape
        gradient, stride = _channels_last(gradient.to(inputs.dtype)), context.stride
        sums = np.zeros((len(inputs), side, side, channels), np.float32)
        cpu_kernels.depthwise_weight_gradient(_array(inputs), _array(gradient), stride, side // 2, sums)
        # The inputs' gradient is a forward convolution with the kernel turned round, which is fast.
        if stride > 1:
            spread = torch.zeros_like(inputs)
            spread[:, :, ::stride, ::stride] = gradient
            gradient = spread
        flowing_back = torch.conv2d(gradient, weight.flip(2, 3), None, 1, side // 2, 1, channels)
        return flowing_back, torch.from_numpy(sums.sum(0)).permute(2, 0, 1)[:, None], None


def _apply_statistics(context: Any, inputs: Tensor, stats: Any, floor: Any) -> Tensor:
    context.stats, context.floor, outputs = stats, floor, torch.empty_like(inputs)
    context.save_for_backward(inputs)
    cpu_kernels.scale_and_shift(_pixels(inputs), stats[2], stats[3], floor, _pixels(outputs))
    return outputs


class _FixedNorm(torch.autograd.Function):
    """With stored statistics, each direction crosses memory only once."""

    @staticmethod
    def forward(context: Any, inputs: Tensor, weight: Tensor, bias: Tensor, layer: Any, floor: Any) -> Tensor:
        mean, inverse_deviation = layer.running_mean.numpy(), (layer.running_var.numpy() + layer.eps) ** -0.5
        scale = weight.detach().numpy() * inverse_deviation
        stats = mean, inverse_deviation, scale, bias.detach().numpy() - mean * scale
        return _apply_statistics(context, inputs, stats, floor)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor, None, None]:
        (inputs,), (mean, inverse_deviation, scale, shift) = context.saved_tensors, context.stats
        flowing_back, sums = torch.empty_like(inputs), np.zeros((len(inputs), 2, len(mean)), np.float32)
        cpu_kernels.scale_and_shift_gradient(
            _pixels(inputs),
            _pixels(_channels_last(gradient)),
            scale,
            shift,
            context.floor,
            _pixels(flowing_back),
            sums,
        )
        weighted, plain = sums.sum(0)
        weight = (weighted - mean * plain) * inverse_deviation
        return flowing_back, torch.from_numpy(weight), torch.from_numpy(plain), None, None


class _BatchNorm(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, inputs: Tensor, weight: Tensor, bias: Tensor, layer: Any, floor: Any) -> Tensor:
        affine = weight.detach().numpy(), bias.detach().numpy()
        running = layer.running_mean.numpy(), layer.running_var.numpy()
        stats = cpu_kernels.batch_statistics(_pixels(inputs), affine, running, layer.momentum, layer.eps)
        return _apply_statistics(context, inputs, stats, floor)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor, None, None]:
        (inputs,) = context.saved_tensors
        flowing_back = torch.empty_like(inputs)
        weight, bias = cpu_kernels.batch_norm_gradient(
            _pixels(inputs),
            _pixels(_channels_last(gradient)),
            context.stats,
            context.floor,
            _pixels(flowing_back),
        )
        return flowing_back, torch.from_numpy(weight), torch.from_numpy(bias), None, None
