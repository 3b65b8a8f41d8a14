"""Running an exported file with OpenVINO, on the CPU.

Only the bare network inside the file is compiled, since scaling and NMS are done around it anyway.
"""

import threading
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from boxwright.core.card import METADATA_KEY, Card
from boxwright.core.errors import InputError, require_extra
from boxwright.runtime.graph_interface import CANDIDATE_SCORES, SCALED, SCALED_BOXES, SCALED_PROPOSALS
from boxwright.runtime.network_detector import NetworkDetector
from boxwright.runtime.openvino_import import import_openvino
from boxwright.runtime.outside_proposals import PROPOSER, with_proposals

_FIXED_SHAPES, _MOST_FIXED_SHAPES = 2, 8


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
    feeds = {SCALED: openvino.opset13.parameter([-1, -1, -1, 3], np.uint8)}
    if PROPOSER in card.settings:
        feeds[SCALED_PROPOSALS] = openvino.opset13.parameter([-1, -1, 4], np.float32)
    complete = {*feeds, SCALED_BOXES, CANDIDATE_SCORES} <= set(tensors)
    if not (
        complete
        and tensors[CANDIDATE_SCORES]
        .get_partial_shape()
        .compatible(openvino.PartialShape([-1, -1, len(card.names)]))
    ):
        raise InputError(f"{file}: the graph does not fit its model card; export the model again")
    for name, feed in feeds.items():
        for consumer in tensors[name].get_target_inputs():
            consumer.replace_source_output(feed.output(0))
    bare = openvino.Model([tensors[SCALED_BOXES], tensors[CANDIDATE_SCORES]], list(feeds.values()))
    return NetworkDetector(card, with_proposals(_Engine(core, bare), card.settings))


class _Engine:
    """Compiles the network for each of the first shapes it meets, and then once for all shapes.

    Fixed shapes run faster, and most jobs have one or two. OpenVINO's code for any shape also gets some
    INT8 graphs wrong, in silence, so those are always compiled for a fixed one.
    """

    def __init__(self, core: Any, model: Any) -> None:
        self.core, self.model = core, model
        self.quantised = any("Quantize" in node.get_type_name() for node in model.get_ops())
        self.fixed: dict[tuple[int, ...], Any] = {}  # requests by shape, oldest first
        self.lock = threading.Lock()  # one picture at a time already uses every core

    def __call__(self, pictures: np.ndarray, *proposals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        with self.lock:
            boxes, scores = self._request(pictures).infer([pictures, *proposals]).to_tuple()
        return boxes, scores

    def _request(self, pictures: np.ndarray) -> Any:
        if pictures.shape not in self.fixed:
            if len(self.fixed) >= _FIXED_SHAPES and not self.quantised:
                return self._flexible
            if len(self.fixed) >= _MOST_FIXED_SHAPES:
                del self.fixed[next(iter(self.fixed))]
            self.fixed[pictures.shape] = self._compile(pictures.shape)
        return self.fixed[pictures.shape]

    @cached_property
    def _flexible(self) -> Any:
        return self._compile((-1, -1, -1, 3))

    def _compile(self, shape: tuple[int, ...]) -> Any:
        shaped = self.model.clone()
        shaped.reshape({0: list(shape)})
        return self.core.compile_model(shaped, "CPU").create_infer_request()
