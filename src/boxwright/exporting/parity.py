"""Proof that an exported file computes what the model it came from does."""

from pathlib import Path

import cv2
import numpy as np
import onnx

from boxwright.core.errors import FailureError, InputError
from boxwright.exporting.wrapping import nodes_behind
from boxwright.media.scaling import fitted_size
from boxwright.runtime.graph_interface import CANDIDATE_BOXES, CANDIDATE_SCORES
from boxwright.runtime.network_detector import Engine, longer_side
from boxwright.runtime.onnx_runtime import open_onnx

TOLERANCE = 1e-3  # as a share of the highest score, or of the input size
_LEAST_SCORE = 0.02
# Where a network keeps its best candidates, rounding can tip near ties at the end of the list. That changes
# a few candidates, or more on the odd picture. A faulty graph is wrong about many, and on every picture.
_TIPPED_SHARE = 0.02
_TRIES = 3


class ExportMismatchError(FailureError):
    """The exported graph and its model disagree."""


def checked(model: onnx.ModelProto, reference: Engine | None, path: Path) -> bytes:
    """The bytes of `model`, if it agrees with `reference` at batch 1 and 3, on untraced shapes.

    With no reference, a picture must get the same result in a batch as alone.
    """
    content, random = model.SerializeToString(), np.random.default_rng(0)
    try:
        exported = open_onnx(path, content)
    except InputError as error:
        raise ExportMismatchError(f"{error}, so it was not written") from error
    boxes_tip, scores_tip = (_selects(model, output) for output in (CANDIDATE_BOXES, CANDIDATE_SCORES))
    for count, aspect in ((1, (400, 300)), (3, (160, 400))):
        width, height = fitted_size(*aspect, longer_side(exported.card, *aspect))
        heading = f"{path} was not written: on {count} x {width}x{height} pictures, the ONNX graph"
        for _ in range(_TRIES):
            # Smooth blobs excite a trained network more like real pictures than pixel noise does.
            coarse = random.integers(256, size=(count, 12, 12, 3), dtype=np.uint8)
            pictures = np.stack([cv2.resize(blobs, (width, height)) for blobs in coarse])
            try:
                found = _rows(exported.engine, pictures)
            except Exception as error:  # ONNX Runtime's errors share no base class
                cause = " ".join(str(error).rpartition("Status Message: ")[2].split())[:200]
                raise ExportMismatchError(f"{heading} fails ({cause})") from error
            if reference is None:
                expected = np.concatenate([_rows(exported.engine, picture[None]) for picture in pictures])
            else:
                expected = _rows(reference, pictures)
            gap = _gap(expected, found, boxes_tip, scores_tip)
            if gap <= TOLERANCE:
                break
        else:
            raise ExportMismatchError(f"{heading} differs from the model by {gap:.3g}")
    return content


def _selects(model: onnx.ModelProto, output: str) -> bool:
    return any(node.op_type == "TopK" for node in nodes_behind(model.graph, [output])[0])


def _rows(engine: Engine, pictures: np.ndarray) -> np.ndarray:
    """(N, A, 4 + C): each candidate's box, as a share of the input size, and its scores."""
    boxes, scores = engine(pictures)
    height, width = pictures.shape[1:3]
    return np.concatenate([boxes.clip(0, [width, height] * 2) / max(width, height), scores], axis=2)


def _gap(expected: np.ndarray, found: np.ndarray, boxes_tip: bool, scores_tip: bool) -> float:
    """The largest difference, but for the few that may tip. Whole candidates may change places."""
    if expected.shape != found.shape or not np.isfinite(expected + found).all():
        return np.inf
    # Blobs score low, so scores are compared as shares of the highest; else zeros would pass.
    units = np.where(np.arange(found.shape[2]) < 4, 1, max(expected[..., 4:].max(), _LEAST_SCORE))
    expected, found = expected / units, found / units
    gaps = np.abs(expected - found).max(axis=2)
    for old, new, gap in zip(expected, found, gaps, strict=True):
        moved = np.flatnonzero(gap > TOLERANCE)
        if len(moved):
            gap[moved[_has_twin(old[moved], new) & _has_twin(new[moved], old)]] = 0
    spared = _TIPPED_SHARE if boxes_tip or scores_tip else 0
    largest = float(np.quantile(gaps, 1 - spared, axis=1, method="higher").max())
    if boxes_tip and not scores_tip:
        return max(largest, float(np.abs(expected - found)[..., 4:].max()))
    return largest


def _has_twin(rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    from scipy.spatial import KDTree

    return np.isfinite(KDTree(others).query(rows, p=np.inf, distance_upper_bound=TOLERANCE)[0])
