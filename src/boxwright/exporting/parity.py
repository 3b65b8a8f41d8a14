"""Proof that an exported file computes what PyTorch does."""

import cv2
import numpy as np

from boxwright.runtime.network_detector import Engine

SCORE_TOLERANCE = 1e-3
BOX_TOLERANCE = 1e-3  # as a share of the input size


class ExportMismatchError(RuntimeError):
    """The exported graph and PyTorch disagree."""


def check_parity(reference: Engine, exported: Engine, size: int) -> None:
    """Compare candidates at batch 1 and 3, on a wide and a tall shape that were not traced."""
    random = np.random.default_rng(0)
    for count, height, width in ((1, size * 3 // 4, size), (3, size, size * 2 // 5 + 1)):
        # Smooth blobs excite a trained network more like real pictures than pixel noise does.
        coarse = random.integers(256, size=(count, 12, 12, 3), dtype=np.uint8)
        pictures = np.stack([cv2.resize(blobs, (width, height)) for blobs in coarse])
        (boxes, scores), (new_boxes, new_scores) = reference(pictures), exported(pictures)
        for name, old, new, tolerance in (
            ("boxes", boxes.clip(0, [width, height] * 2), new_boxes, BOX_TOLERANCE * size),
            ("scores", scores, new_scores, SCORE_TOLERANCE),
        ):
            gap = np.abs(old - new).max() if old.shape == new.shape else np.inf
            if not gap <= tolerance:
                raise ExportMismatchError(
                    f"the ONNX graph's {name} differ from PyTorch's by {gap:.3g} "
                    f"on {count} x {width}x{height} pictures, so no file was written"
                )
