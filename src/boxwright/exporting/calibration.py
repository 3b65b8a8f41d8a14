"""Watching a graph's tensors on the user's pictures, to choose the range that INT8 should cover."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import onnx
import onnxruntime

from boxwright.media.pictures import Pixels
from boxwright.runtime.graph_interface import SCALED
from boxwright.runtime.onnx_runtime import CPU, session_options

LEVELS = 255
PEAK_WEIGHT = 8  # a channel's peak stands for the cells around it too, which are nearly as high


class Observed(NamedTuple):
    """One tensor, with a row for each picture and a column for each channel."""

    lows: np.ndarray
    highs: np.ndarray
    means: np.ndarray
    cells: np.ndarray  # for each picture, how many values are not zero: zero is stored exactly

    @property
    def peaks(self) -> np.ndarray:
        return np.maximum(self.highs, -self.lows).max(axis=0)

    def best_range(self) -> tuple[float, float]:
        """The range of least squared error: a narrow one clips the peaks, a wide one rounds coarsely."""
        shares = np.linspace(0.1, 1, 46)
        lows, highs = shares * min(self.lows.min(), 0), shares * max(self.highs.max(), 0)
        below = np.array([np.square((low - self.lows).clip(0)).sum() for low in lows])
        above = np.array([np.square((self.highs - high).clip(0)).sum() for high in highs])
        rounding = self.cells.sum() * ((highs - lows[:, None]) / LEVELS) ** 2 / 12
        errors = PEAK_WEIGHT * (below[:, None] + above) + rounding
        low, high = np.unravel_index(errors.argmin(), errors.shape)
        return float(lows[low]), float(highs[high])


def observe(
    model: onnx.ModelProto, tensors: Sequence[str], pictures: Sequence[Pixels]
) -> dict[str, Observed]:
    """Run `model`, and sum up each of its (1, C, ...) `tensors` channel by channel."""
    probe = onnx.ModelProto()
    probe.CopyFrom(model)
    probe.graph.output.extend(onnx.ValueInfoProto(name=name) for name in tensors)
    session = onnxruntime.InferenceSession(probe.SerializeToString(), session_options(), [CPU])
    rows = defaultdict(list)
    for pixels in pictures if tensors else ():
        for name, value in zip(tensors, session.run(tensors, {SCALED: pixels[None]}), strict=True):
            flat = value.reshape(value.shape[1], -1)
            rows[name].append(
                (flat.min(axis=1), flat.max(axis=1), flat.mean(axis=1), np.count_nonzero(flat != 0))
            )
    return {name: Observed(*map(np.array, zip(*rows[name], strict=True))) for name in tensors}
