"""What makes a bare graph self-contained: scaling before it, thresholds and NMS after it, and the card."""

from collections.abc import Sequence

import numpy as np
import onnx

from boxwright.core.card import Card
from boxwright.runtime.detector import MAX_DETECTIONS
from boxwright.runtime.graph_interface import CANDIDATE_SCORES, SCALED, SCALED_BOXES, SCALED_PROPOSALS
from boxwright.runtime.network_detector import OWN_SIZE, longer_side
from boxwright.runtime.outside_proposals import PROPOSER

_BEFORE = """
before (uint8[batch, height, width, 3] pictures) => (uint8[batch, scaled_height, scaled_width, 3] scaled)
<float size = {{{size}}}, float shorter_limit = {{{shorter}}}, float one = {{1}},
 int64[4] xyxy = {{1, 0, 1, 0}}>
{{
    shape = Shape <start = 1, end = 3> (pictures)
    lengths = Cast <to = 1> (shape)
    longer = ReduceMax (lengths)
    shorter = ReduceMin (lengths)
    product = Mul (longer, shorter_limit)
    longer_at_limit = Div (product, shorter)
    whole_longer = Round (longer_at_limit)
    new_longer = Min ({wanted}, size)
    stretched = Mul (lengths, new_longer)
    exact = Div (stretched, longer)
    rounded = Round (exact)
    fitted = Max (rounded, one)
    fitted_shape = Cast <to = 7> (fitted)
    batch_size = Shape <end = 1> (pictures)
    channels = Shape <start = 3> (pictures)
    scaled_shape = Concat <axis = 0> (batch_size, fitted_shape, channels)
    scaled = Resize <mode = "linear", antialias = 1> (pictures, , , scaled_shape)
    extent = Gather (lengths, xyxy)
    scaled_extent = Gather (fitted, xyxy)
}}
"""

_PROPOSALS = """
regions (float[batch, regions, 4] proposals) => (float[batch, regions, 4] scaled_proposals)
{
    shrinking = Div (scaled_extent, extent)
    scaled_proposals = Mul (proposals, shrinking)
}
"""

_AFTER = """
after () => (float[batch, candidates, 4] candidate_boxes,
             float[batch, candidates, {classes}] candidate_scores)
<float zero = {{0}}>
{{
    zoom = Div (extent, scaled_extent)
    unclipped = Mul (scaled_boxes, zoom)
    half_clipped = Max (unclipped, zero)
    candidate_boxes = Min (half_clipped, extent)
}}
"""

# `kept` has a row of picture, class and candidate for each detection.
_DETECTIONS = """
detections () => (float[found, 4] boxes, float[found] scores, int64[found] labels, int64[found] picture)
<float[1] just_under_threshold = {{{under:.9e}}}, float never = {{-1}}, int64[1] last_axis = {{2}},
 int64 first = {{0}}, int64 second = {{1}}, int64[2] first_and_third = {{0, 2}}{constants}>
{{
    starts, ends = Split <axis = 2, num_outputs = 2> (candidate_boxes)
    sides = Sub (ends, starts)
    shorter_side = ReduceMin (sides, last_axis)
    has_area = Greater (shorter_side, zero)
    usable_scores = Where (has_area, candidate_scores, never)
    by_class = Transpose <perm = [0, 2, 1]> (usable_scores)
    {selection}
    kept_scores = GatherND (by_class, kept)
    count = Shape (kept_scores)
    scores, order = TopK (kept_scores, count)
    ranked = Gather (kept, order)
    picture = Gather <axis = 1> (ranked, first)
    labels = Gather <axis = 1> (ranked, second)
    cells = Gather <axis = 1> (ranked, first_and_third)
    boxes = GatherND (candidate_boxes, cells)
}}
"""

_WITH_NMS = "kept = NonMaxSuppression (candidate_boxes, by_class, most, nms_iou, just_under_threshold)"
_WITHOUT_NMS = """
    passes = Greater (by_class, just_under_threshold)
    kept_columns = NonZero (passes)
    kept = Transpose (kept_columns)
"""


def wrap(bare: onnx.ModelProto, card: Card, raw: bool = False) -> onnx.ModelProto:
    """The file that users get. It takes `pictures` of any size and gives boxes in their pixels.

    The candidates stay among its outputs, so that thresholds and NMS can be chosen again when it is run.
    """
    wanted = "longer" if card.settings.get(OWN_SIZE) else "whole_longer"
    before = _BEFORE.format(size=card.size, shorter=longer_side(card, 1, 1), wanted=wanted)
    starts = [onnx.parser.parse_graph(before)]
    if PROPOSER in card.settings:
        starts.append(onnx.parser.parse_graph(_PROPOSALS))
    ends = [onnx.parser.parse_graph(_AFTER.format(classes=len(card.names)))]
    if not raw:
        ends.append(onnx.parser.parse_graph(_detections(card)))
    parts = [*starts, bare.graph, *ends]
    graph = onnx.helper.make_graph(
        [node for part in parts for node in part.node],
        card.model,
        [tensor for part in starts for tensor in part.input],
        [output for part in reversed(ends) for output in part.output],
        [constant for part in parts for constant in part.initializer],
    )
    model = _as_model(graph, bare)
    onnx.helper.set_model_props(model, card.to_metadata())
    return model


def _detections(card: Card) -> str:
    # ONNX keeps the scores above its limit; we keep those at the threshold too.
    under = np.nextafter(np.float32(card.threshold), np.float32(-1)) if card.threshold else -0.5
    if card.nms_iou == 1:
        return _DETECTIONS.format(under=under, constants="", selection=_WITHOUT_NMS)
    constants = f", float[1] nms_iou = {{{card.nms_iou:.9e}}}, int64[1] most = {{{MAX_DETECTIONS}}}"
    return _DETECTIONS.format(under=under, constants=constants, selection=_WITH_NMS)


def unwrap(model: onnx.ModelProto) -> onnx.ModelProto:
    """The bare graph of an exported file."""
    outputs = [SCALED_BOXES, CANDIDATE_SCORES]
    nodes, needed = nodes_behind(model.graph, outputs, stops=(SCALED, SCALED_PROPOSALS))
    describe = onnx.helper.make_tensor_value_info
    inputs = [
        describe(SCALED, onnx.TensorProto.UINT8, ["batch", "scaled_height", "scaled_width", 3]),
        describe(SCALED_PROPOSALS, onnx.TensorProto.FLOAT, ["batch", "regions", 4]),
    ]
    graph = onnx.helper.make_graph(
        nodes,
        model.graph.name,
        [tensor for tensor in inputs if tensor.name in needed],
        [describe(name, onnx.TensorProto.FLOAT, ["batch", "candidates", None]) for name in outputs],
        [constant for constant in model.graph.initializer if constant.name in needed],
    )
    return _as_model(graph, model)


def nodes_behind(
    graph: onnx.GraphProto, outputs: Sequence[str], stops: Sequence[str] = ()
) -> tuple[list[onnx.NodeProto], set[str]]:
    """The nodes that compute `outputs` from the tensors `stops`, in order, and all the tensors they use."""
    nodes, needed = [], set(outputs)
    for node in reversed(graph.node):
        if (needed & set(node.output)) - {*stops, ""}:
            nodes.append(node)
            needed.update(_inputs_of(node))
    return nodes[::-1], needed


def _inputs_of(node: onnx.NodeProto) -> list[str]:
    """Also those that the branches of an `If` or the body of a `Loop` take from outside."""
    inner = (name for attribute in node.attribute for child in attribute.g.node for name in _inputs_of(child))
    return [*node.input, *inner]


def _as_model(graph: onnx.GraphProto, like: onnx.ModelProto) -> onnx.ModelProto:
    standard = [opset for opset in like.opset_import if not opset.domain]
    return onnx.helper.make_model(
        graph, producer_name="boxwright", opset_imports=standard, ir_version=like.ir_version
    )
