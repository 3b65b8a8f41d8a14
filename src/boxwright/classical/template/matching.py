"""Comparing a template with every window of an image, by FFT correlation on tiles that fit the cache."""

import itertools
import math
from functools import cache, lru_cache

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from boxwright.classical.template.kernels import METHODS, Measure, centre_tile, score_row, score_tile
from boxwright.core.errors import InputError, require_choice
from boxwright.core.threads import THREADS, in_parallel
from boxwright.media.pictures import Source, read_picture

FAINT = 25.0  # a window's sum of squared differences from its mean, in grey levels
_FFT_SIZES = sorted(odd << power for odd in (1, 3, 5, 9, 15) for power in range(4, 28))


def match_template(
    image: Source, template: Source, method: str = "zncc", *, mask: ArrayLike | None = None
) -> NDArray[np.float32]:
    """The (H - h + 1, W - w + 1) scores of the template at each position of its top left corner.

    Arrays are (H, W) or (H, W, channels), of any number type; other sources are read as RGB. With I the
    window and T the template, both of n values over all channels:

    - zncc: sum((I - mean I) * (T - mean T)) / (n * std I * std T), which ignores gain and offset.
    - ncc: sum(I * T) / (n * std I * std T), which ignores gain.
    - cosine: sum(I * T) / sqrt(sum(I * I) * sum(T * T)), OpenCV's CCORR_NORMED.
    - ssd, mse: the sum and the mean of (I - T) ** 2. These are distances, so the best match is the least.

    Only the template's pixels where `mask` is not zero count. A window that would divide by zero scores 0.
    """
    method = str(method).lower()
    require_choice("method", method, METHODS)
    planes, pattern = _planes("image", image), _planes("template", template)
    if len(planes) != len(pattern):
        raise InputError(f"the image has {len(planes)} channels, but the template has {len(pattern)}")
    if pattern.shape[1] > planes.shape[1] or pattern.shape[2] > planes.shape[2]:
        sizes = [f"{each.shape[2]}x{each.shape[1]}" for each in (pattern, planes)]
        raise InputError(f"the template ({sizes[0]}) does not fit inside the image ({sizes[1]})")
    counted = None if mask is None else np.asarray(mask) != 0
    if counted is not None and counted.shape != pattern.shape[1:]:
        raise InputError(f"the mask has shape {counted.shape}, but the template has {pattern.shape[1:]}")
    require_contrast(pattern, counted, method)
    return score_map(planes, pattern, counted, method)


def require_contrast(pattern: np.ndarray, mask: np.ndarray | None, method: str = "zncc") -> None:
    values = pattern if mask is None else pattern[:, mask]
    if values.size == 0:
        raise InputError("the mask hides the whole template")
    if method in ("ncc", "zncc") and not np.ptp(values.reshape(len(values), -1), axis=1).any():
        raise InputError(
            f"the template is flat, so its {method.upper()} is undefined; only SSD and MSE apply"
        )
    if method == "cosine" and not values.any():
        raise InputError("the template is all zero, so its cosine is undefined; only SSD and MSE apply")


def _planes(what: str, source: Source) -> np.ndarray:
    array = np.asarray(source) if isinstance(source, np.ndarray | list) else read_picture(source).pixels
    if array.ndim not in (2, 3) or array.size == 0 or array.dtype.kind not in "buif":
        raise InputError(
            f"the {what} must be (H, W) or (H, W, channels) numbers, not {array.dtype} {array.shape}"
        )
    if array.dtype != np.uint8:
        array = array.astype(np.float64, copy=False)
        if not np.isfinite(array).all():
            raise InputError(f"the {what} holds values that are not finite")
    if array.ndim == 3 and array.shape[2] == 3:
        return np.array(cv2.split(array))  # several times as fast as NumPy's transposed copy
    return np.ascontiguousarray(np.atleast_3d(array).transpose(2, 0, 1))


def score_map(
    planes: np.ndarray, pattern: np.ndarray, mask: np.ndarray | None, method: str, per_channel: bool = False
) -> np.ndarray:
    """`match_template` for (channels, height, width) arrays that are known to be good.

    With `per_channel`, ZNCC takes a mean for each channel, so that a colour cast is no pattern.
    """
    height, width = pattern.shape[1:]
    scores = np.empty((planes.shape[1] - height + 1, planes.shape[2] - width + 1), np.float32)
    mask, eight_bit = None if mask is None or mask.all() else mask, planes.dtype == np.uint8
    values = pattern if mask is None else pattern[:, mask]
    groups = values.reshape(len(values) if per_channel else 1, -1)
    means, deviations = np.array([cv2.meanStdDev(group[None]) for group in groups]).reshape(-1, 2).T
    centred = pattern - means[:, None, None] if mask is None else (pattern - means[:, None, None]) * mask
    if not eight_bit:  # OpenCV's one pass loses digits where the mean is far larger than the deviation
        deviations = groups.std(axis=1)
    spread = groups.shape[1] * float(deviations @ deviations)
    usual = Measure(METHODS.index(method), float(values.size), float(means[0]), spread, 0.25, len(groups))

    shape = _tile_shape(scores.shape, (height, width))
    rows, columns = shape[0] - height + 1, shape[1] - width + 1
    spectra = cache(lambda precision: [_spectrum(plane, shape, precision) for plane in centred])
    mask_spectra = [] if mask is None else [_spectrum(mask, shape, np.float64)]
    # Single precision keeps four digits for 8-bit pixels; finer values and a mask's sums need double.
    precisions = (np.float32, np.float64) if eight_bit and mask is None else (np.float64,)
    spectra(precisions[0])

    def score(corner: tuple[int, int]) -> None:
        top, left = corner
        # Values near zero lose fewer digits in the transform. A whole number keeps 8-bit sums exact.
        sample = planes[:, top : top + shape[0] : 16, left : left + shape[1] : 16]
        offset = float(sample.sum() // sample.size if eight_bit else sample.mean())
        for precision in precisions:
            tile: np.ndarray = np.empty((len(planes), *shape), precision)
            centre_tile(planes, top, left, offset, tile)
            measure = usual if eight_bit else usual._replace(flat=1e-13 * float(np.vdot(tile, tile)))
            if mask is not None:
                _score_masked(
                    tile,
                    spectra(precision),
                    mask_spectra,
                    measure,
                    offset,
                    scores[top:, left:][:rows, :columns],
                )
                return
            products, faint = _correlate(tile, spectra(precision)), FAINT if precision is np.float32 else 0.0
            if score_tile(planes, corner, offset, centred, products, measure, faint, scores):
                return

    in_parallel(score, itertools.product(range(0, len(scores), rows), range(0, scores.shape[1], columns)))
    return scores


def _score_masked(
    tile: np.ndarray, spectra: list, mask_spectra: list, measure: Measure, offset: float, scores: np.ndarray
) -> None:
    """A mask has no integral image, so its sums are correlations too."""
    spreads = _correlate(np.square(tile).sum(axis=0)[None], mask_spectra)
    for group in np.split(tile, measure.means):
        sums = _correlate(group.sum(axis=0)[None], mask_spectra)
        spreads -= sums**2 * (measure.means / measure.values)
    products = _correlate(tile, spectra)
    for y, row in enumerate(scores):
        score_row(measure, products[y], sums[y], spreads[y], offset, row)


def _spectrum(plane: np.ndarray, shape: tuple[int, int], precision: type) -> np.ndarray:
    """Scaled, so that the inverse transform need not be."""
    padded: np.ndarray = np.zeros(shape, precision)
    np.multiply(plane, 1 / padded.size, out=padded[: plane.shape[0], : plane.shape[1]], casting="same_kind")
    return cv2.dft(padded, padded)


def _correlate(tile: np.ndarray, spectra: list[np.ndarray]) -> np.ndarray:
    """The circular correlation, summed over channels. It overwrites `tile`."""
    for channel, (plane, spectrum) in enumerate(zip(tile, spectra, strict=True)):
        cv2.mulSpectrums(cv2.dft(plane, plane), spectrum, 0, plane, conjB=True)
        if channel:
            tile[0] += plane
    return cv2.idft(tile[0], tile[0], cv2.DFT_REAL_OUTPUT)


@lru_cache(1024)
def _tile_shape(scores: tuple[int, int], template: tuple[int, int]) -> tuple[int, int]:
    """The FFT size that is quickest: large tiles waste less on overlap, and small ones share out better."""

    def options(length: int, side: int) -> list[tuple[int, int]]:
        sizes = [
            size for size in _FFT_SIZES if side <= size <= max(16, min(2 * (length + side), 8 * side + 256))
        ]
        return [(size, math.ceil(length / (size - side + 1))) for size in sizes]

    def cost(pair: tuple[tuple[int, int], ...]) -> float:
        (height, down), (width, across) = pair
        turns = math.ceil(down * across / THREADS) + 0.4  # the template is transformed too
        crowding = 1.25 if width % 256 == 0 else 1  # a column of such rows falls into few sets of the cache
        return turns * (height * width * math.log2(height * width) ** 2 * crowding + 1e6)

    (height, _), (width, _) = min(itertools.product(*map(options, scores, template)), key=cost)
    return height, width
