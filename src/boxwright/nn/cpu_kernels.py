"""Numba kernels for the parts of a training step where PyTorch's CPU code is slow.

Arrays are channels-last, so every inner loop runs over adjacent numbers and vectorises. NumPy has no
bfloat16: such tensors arrive as uint16, which is the upper half of a float32.
"""

from typing import Any

import numpy as np
from numba import prange, types
from numba.extending import overload

from boxwright.core.compiling import njit

# Sums may be reordered, but NaN and infinity must survive so that a bad step is noticed.
_kernel = njit(cache=True, parallel=True, fastmath={"reassoc", "contract"})


def _load(stored: Any) -> Any:
    """A stored number as float32."""


def _store(row: Any, index: Any, value: Any) -> None:
    """Write a float32 into `row`, rounding it if the row holds bfloat16."""


@overload(_load, strict=False)
def _compile_load(stored: Any) -> Any:
    if stored == types.uint16:
        return lambda stored: np.uint32(np.uint32(stored) << np.uint32(16)).view(np.float32)
    return lambda stored: stored


@overload(_store, strict=False)
def _compile_store(row: Any, index: Any, value: Any) -> Any:
    def rounded(row: Any, index: Any, value: Any) -> None:
        row[index] = np.uint32(np.float32(value).view(np.uint32) + np.uint32(0x8000)) >> np.uint32(16)

    def exact(row: Any, index: Any, value: Any) -> None:
        row[index] = value

    return rounded if row.dtype == types.uint16 else exact


@_kernel
def depthwise_weight_gradient(inputs: Any, gradient: Any, stride: int, padding: int, sums: Any) -> None:
    """Add each picture's gradient to `sums` (N, K, K, C), from (N, H, W, C) inputs and output gradient."""
    _, height, width, channels = inputs.shape
    for picture in prange(len(inputs)):
        for y in range(gradient.shape[1]):
            for tap_y in range(sums.shape[1]):
                source_y = y * stride + tap_y - padding
                if not 0 <= source_y < height:
                    continue
                for x in range(gradient.shape[2]):
                    for tap_x in range(sums.shape[2]):
                        source_x = x * stride + tap_x - padding
                        if not 0 <= source_x < width:
                            continue
                        total, flowing = sums[picture, tap_y, tap_x], gradient[picture, y, x]
                        seen = inputs[picture, source_y, source_x]
                        for channel in range(channels):
                            total[channel] += _load(seen[channel]) * _load(flowing[channel])


@_kernel
def batch_statistics(inputs: Any, affine: Any, running: Any, momentum: float, eps: float) -> Any:
    """Measure (N, P, C) inputs, and update the running statistics.

    `affine` is (weight, bias) and `running` (mean, variance). Returns rows of mean, 1 / deviation, and the
    scale and shift that normalise the inputs.
    """
    pictures, pixels, channels = inputs.shape
    sums = np.empty((pictures, 2, channels), np.float32)
    stats = np.empty((4, channels), np.float32)
    mean, inverse_deviation, scale, shift = stats[0], stats[1], stats[2], stats[3]
    for picture in prange(pictures):
        first, second, origin = sums[picture, 0], sums[picture, 1], inputs[0, pixels // 2]
        for channel in range(channels):
            first[channel] = second[channel] = 0
        for pixel in range(pixels):
            row = inputs[picture, pixel]
            for channel in range(channels):
                # Measuring from one of the values keeps a large mean from swamping a small variance.
                value = _load(row[channel]) - _load(origin[channel])
                first[channel] += value
                second[channel] += value * value

    count = pictures * pixels
    for channel in range(channels):
        offset, square = _mean(sums, 0, channel, count), _mean(sums, 1, channel, count)
        variance = max(square - offset * offset, 0.0)
        mean[channel] = _load(inputs[0, pixels // 2, channel]) + offset
        inverse_deviation[channel] = 1 / np.sqrt(variance + eps)
        scale[channel] = affine[0][channel] * inverse_deviation[channel]
        shift[channel] = affine[1][channel] - mean[channel] * scale[channel]
        running[0][channel] += momentum * (mean[channel] - running[0][channel])
        running[1][channel] += momentum * (variance * count / max(count - 1, 1) - running[1][channel])
    return stats


@_kernel
def batch_norm_gradient(inputs: Any, gradient: Any, stats: Any, floor: Any, out: Any) -> Any:
    """Write the gradient of a batch norm's inputs into `out`; return those of weight and bias as rows."""
    pictures, pixels, channels = inputs.shape
    sums = np.empty((pictures, 2, channels), np.float32)
    affine, terms = np.empty((2, channels), np.float32), np.empty((2, channels), np.float32)
    mean, inverse_deviation, scale, shift = stats[0], stats[1], stats[2], stats[3]
    slope, level, zero = terms[0], terms[1], np.float32(0)
    for picture in prange(pictures):
        weighted, plain = sums[picture, 0], sums[picture, 1]
        for channel in range(channels):
            weighted[channel] = plain[channel] = 0
        for pixel in range(pixels):
            row, flowing = inputs[picture, pixel], gradient[picture, pixel]
            for channel in range(channels):
                value, flow = _load(row[channel]), _load(flowing[channel])
                flow = flow if value * scale[channel] + shift[channel] > floor else zero
                weighted[channel] += flow * (value - mean[channel])
                plain[channel] += flow

    count = pictures * pixels
    for channel in range(channels):
        along, across = _mean(sums, 0, channel, count), _mean(sums, 1, channel, count)
        affine[0, channel], affine[1, channel] = along * count * inverse_deviation[channel], across * count
        slope[channel], level[channel] = along * inverse_deviation[channel] ** 2, across

    for picture in prange(pictures):
        for pixel in range(pixels):
            row, flowing, result = inputs[picture, pixel], gradient[picture, pixel], out[picture, pixel]
            for channel in range(channels):
                value, flow = _load(row[channel]), _load(flowing[channel])
                flow = flow if value * scale[channel] + shift[channel] > floor else zero
                flow -= level[channel] + (value - mean[channel]) * slope[channel]
                _store(result, channel, flow * scale[channel])
    return affine


@_kernel
def scale_and_shift(inputs: Any, scale: Any, shift: Any, floor: Any, out: Any) -> None:
    """Scale and shift each channel of (N, P, C) inputs into `out`, no lower than `floor`."""
    pictures, pixels, channels = inputs.shape
    for picture in prange(pictures):
        for pixel in range(pixels):
            row, result = inputs[picture, pixel], out[picture, pixel]
            for channel in range(channels):
                value = _load(row[channel]) * scale[channel] + shift[channel]
                _store(result, channel, floor if value < floor else value)


@_kernel
def scale_and_shift_gradient(
    inputs: Any, gradient: Any, scale: Any, shift: Any, floor: Any, out: Any, sums: Any
) -> None:
    """Write the inputs' gradient into `out`; add those of scale and shift to (N, 2, C) `sums`."""
    pictures, pixels, channels = inputs.shape
    zero = np.float32(0)
    for picture in prange(pictures):
        weighted, plain = sums[picture, 0], sums[picture, 1]
        for pixel in range(pixels):
            row, flowing, result = inputs[picture, pixel], gradient[picture, pixel], out[picture, pixel]
            for channel in range(channels):
                value, flow = _load(row[channel]), _load(flowing[channel])
                flow = flow if value * scale[channel] + shift[channel] > floor else zero
                weighted[channel] += flow * value
                plain[channel] += flow
                _store(result, channel, flow * scale[channel])


@njit(cache=True)
def _mean(sums: Any, row: int, channel: int, count: int) -> float:
    total = 0.0
    for picture in range(len(sums)):
        total += sums[picture, row, channel]
    return total / count
