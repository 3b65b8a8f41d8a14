"""What makes a bare graph self-contained: scaling before it, NMS after it, and the card."""

import onnx

from boxwright.core.card import Card
from boxwright.runtime.detector import MAX_DETECTIONS

_BEFORE = """
before (uint8[batch, height, width, 3] pictures) => (uint8[batch, scaled_height, scaled_width, 3] scaled)
<float size = {{{size}}}, float one = {{1}}, int64[4] xyxy = {{1, 0, 1, 0}}>
{{
    shape = Shape <start = 1, end = 3> (pictures)
    lengths = Cast <to = 1> (shape)
    longer = ReduceMax (lengths)
    stretched = Mul (lengths, size)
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

_AFTER = """
after () => (float[batch, candidates, 4] candidate_boxes, float[batch, candidates, {classes}] candidate_scores)
<float zero = {{0}}>
{{
    zoom = Div (extent, scaled_extent)
    unclipped = Mul (scaled_boxes, zoom)
    half_clipped = Max (unclipped, zero)
    candidate_boxes = Min (half_clipped, extent)
}}
"""

_NMS = """
nms () => (float[found, 4] boxes, float[found] scores, int64[found] labels, int64[found] picture)
<float[1] threshold = {{{threshold:.9e}}}, float[1] nms_iou = {{{nms_iou:.9e}}}, int64[1] most = {{{most}}},
 int64 first = {{0}}, int64 second = {{1}}, int64[2] first_and_third = {{0, 2}}>
{{
    by_class = Transpose <perm = [0, 2, 1]> (candidate_scores)
    kept = NonMaxSuppression (candidate_boxes, by_class, most, nms_iou, threshold)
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


def wrap(bare: onnx.ModelProto, card: Card, raw: bool = False) -> onnx.ModelProto:
    """The file that users get. It takes `pictures` of any size and gives boxes in their pixels.

    The candidates stay among its outputs, so that thresholds and NMS can be chosen again when it is run.
    """
    before = onnx.parser.parse_graph(_BEFORE.format(size=card.size))
    ends = [onnx.parser.parse_graph(_AFTER.format(classes=len(card.names)))]
    if not raw:
        text = _NMS.format(threshold=card.threshold, nms_iou=card.nms_iou, most=MAX_DETECTIONS)
        ends.append(onnx.parser.parse_graph(text))
    parts = [before, bare.graph, *ends]
    graph = onnx.helper.make_graph(
        [node for part in parts for node in part.node],
        card.model,
        before.input,
        [output for part in reversed(ends) for output in part.output],
        [constant for part in parts for constant in part.initializer],
    )
    model = onnx.helper.make_model(
        graph, producer_name="boxwright", opset_imports=bare.opset_import, ir_version=bare.ir_version
    )
    onnx.helper.set_model_props(model, card.to_metadata())
    return model
