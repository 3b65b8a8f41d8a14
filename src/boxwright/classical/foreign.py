"""Models that other programs trained."""

from pathlib import Path

from boxwright.classical.sliding import SlidingDetector
from boxwright.core.errors import InputError, require_extra

MAX_BYTES = 64 * 2**20  # twenty times the largest that OpenCV or voc-release5 ships


def load_foreign(file: Path) -> SlidingDetector:
    """Open an OpenCV Haar cascade (`.xml`) or a voc-release5 part model (`.mat`)."""
    if file.stat().st_size > MAX_BYTES:
        raise InputError(f"{file}: a cascade or part model may have at most {MAX_BYTES >> 20} MB")
    if file.suffix.lower() == ".xml":
        from boxwright.classical.viola_jones.opencv_xml import read_cascade

        return read_cascade(file)
    require_extra("classical", f"reading {file}")
    from boxwright.classical.dpm.voc_release5 import read_part_model

    return read_part_model(file)
