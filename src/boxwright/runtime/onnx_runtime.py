"""Running an exported file with ONNX Runtime, on the CPU or with CUDA."""

import os
from pathlib import Path

import numpy as np
import onnxruntime

from boxwright.core.card import Card
from boxwright.core.errors import InputError
from boxwright.runtime.graph_interface import CANDIDATE_BOXES, CANDIDATE_SCORES, PICTURES, PROPOSALS
from boxwright.runtime.network_detector import NetworkDetector
from boxwright.runtime.outside_proposals import PROPOSER, with_proposals

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"


def session_options() -> onnxruntime.SessionOptions:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # its failures arrive as exceptions too
    # Idle workers that spin would take the cores from decoding the next picture.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return options


def open_onnx(file: Path, content: bytes | None = None, cuda: bool = False) -> NetworkDetector:
    """The model in `file`, or in `content` if it is not written yet."""
    if cuda and CUDA not in onnxruntime.get_available_providers():
        raise InputError(
            "the cuda runtime needs an NVIDIA GPU and ONNX Runtime's GPU build: "
            "run pip uninstall onnxruntime, then pip install 'onnxruntime-gpu[cuda,cudnn]'"
        )
    if cuda:
        onnxruntime.preload_dlls()  # finds the CUDA libraries that pip installed
    providers = [CUDA, CPU] if cuda else [CPU]
    try:
        session = onnxruntime.InferenceSession(
            content or os.fspath(file), session_options(), providers, enable_fallback=0
        )
    except Exception as error:  # its errors share no base class
        problem = "cannot be run with CUDA" if cuda else "not a readable ONNX model"
        raise InputError(f"{file}: {problem} ({str(error).rpartition(' : ')[2].strip()})") from error
    if cuda and CUDA not in session.get_providers():  # it would go on quietly, on the CPU
        raise InputError("ONNX Runtime could not start CUDA: check the NVIDIA driver, CUDA and cuDNN")

    card = Card.from_metadata(session.get_modelmeta().custom_metadata_map, file)
    shapes = {tensor.name: tensor.shape for tensor in (*session.get_inputs(), *session.get_outputs())}
    feeds = [PICTURES, PROPOSALS] if PROPOSER in card.settings else [PICTURES]
    takes_feeds = [tensor.name for tensor in session.get_inputs()] == feeds
    classes = shapes.get(CANDIDATE_SCORES, [])[2:]
    if not (takes_feeds and CANDIDATE_BOXES in shapes and classes == [len(card.names)]):
        raise InputError(f"{file}: the graph does not fit its model card; export the model again")

    def run(*inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        boxes, scores = session.run(
            [CANDIDATE_BOXES, CANDIDATE_SCORES], dict(zip(feeds, inputs, strict=True))
        )
        return boxes, scores

    return NetworkDetector(card, with_proposals(run, card.settings))
