"""Running an exported file with ONNX Runtime."""

from pathlib import Path

import numpy as np
import onnxruntime

from boxwright.core.card import Card
from boxwright.core.errors import InputError
from boxwright.runtime.network_detector import NetworkDetector

CANDIDATES = ["candidate_boxes", "candidate_scores"]


def open_onnx(content: bytes, file: Path) -> NetworkDetector:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # its failures arrive as exceptions too
    # Idle workers that spin would take the cores from decoding the next picture.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    try:
        session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"], enable_fallback=0)
    except Exception as error:  # its errors share no base class
        raise InputError(
            f"{file}: not a readable ONNX model ({str(error).rpartition(' : ')[2].strip()})"
        ) from error
    card = Card.from_metadata(session.get_modelmeta().custom_metadata_map, file)

    def run(pictures: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        boxes, scores = session.run(CANDIDATES, {"pictures": pictures})
        return boxes, scores

    return NetworkDetector(card, run)
