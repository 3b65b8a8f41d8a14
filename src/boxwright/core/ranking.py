"""The order of detections, which NMS and scoring share."""

import numpy as np
from numpy.typing import NDArray


def best_first(scores: NDArray[np.float64]) -> NDArray[np.int64]:
    """Positions by falling score, ties in their given order. A NaN goes to either end.

    NumPy sorts plain integers with SIMD, many times faster than it does a stable `argsort`. So each key is a
    score's leading bits followed by its position, and only scores that differ beyond those bits need more.
    """
    keys = (0.0 - scores).view(np.int64)
    np.bitwise_xor(keys, np.iinfo(np.int64).max, out=keys, where=keys < 0)  # now ordered like the floats
    position_bits = (1 << len(scores).bit_length()) - 1
    keys &= ~position_bits
    keys |= np.arange(len(scores))
    keys.sort()
    keys &= position_bits
    ordered = scores[keys]
    return keys[np.argsort(-ordered, kind="stable")] if (ordered[1:] > ordered[:-1]).any() else keys
