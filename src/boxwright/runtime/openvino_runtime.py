"""Running an exported file with OpenVINO, on the CPU.

Only the bare network inside the file is compiled, since scaling and NMS are done around it anyway.
"""

import threading
from pathlib import Path
from typing import Any

import numpy as np

from boxwright.core.card import METADATA_KEY, Card
from boxwright.core.errors import InputError, require_extra
from boxwright.runtime.graph_interface import CANDIDATE_SCORES, SCALED, SCALED_BOXES
from boxwright.runtime.network_detector import NetworkDetector
from boxwright.runtime.openvino_import import import_openvino


def open_openvino(file: Path) -> NetworkDetector:
    require_extra("openvino", "the openvino runtime")
    openvino = import_openvino()
    core = openvino.Core()
    try:
        whole = core.read_model(file)
    except RuntimeError as error:
        cause = str(error).strip().splitlines()[-1].strip()
        raise InputError(f"{file}: not an ONNX model that OpenVINO can read ({cause})") from error
    where = ["framework", METADATA_KEY]
    metadata = {METADATA_KEY: whole.get_rt_info(where).astype(str)} if whole.has_rt_info(where) else {}
    card = Card.from_metadata(metadata, file)

    tensors = {name: port for node in whole.get_ops() for port in node.outputs() for name in port.get_names()}
    if not {SCALED, SCALED_BOXES, CANDIDATE_SCORES} <= set(tensors):
        raise InputError(f"{file}: the graph does not fit its model card; export the model again")
    pictures = openvino.opset13.parameter([-1, -1, -1, 3], np.uint8)
    for consumer in tensors[SCALED].get_target_inputs():
        consumer.replace_source_output(pictures.output(0))
    bare = openvino.Model([tensors[SCALED_BOXES], tensors[CANDIDATE_SCORES]], [pictures])
    return NetworkDetector(card, _Engine(core, bare))


class _Engine:
    def __init__(self, core: Any, model: Any) -> None:
        self.request = core.compile_model(model, "CPU").create_infer_request()
        self.lock = threading.Lock()  # one picture at a time already uses every core

    def __call__(self, pictures: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        with self.lock:
            boxes, scores = self.request.infer([pictures]).to_tuple()
        return boxes, scores
