"""Object detection for small data sets and ordinary CPUs.

Names are imported on first use, so that a command pays only for what it needs.
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

# These libraries report usage by default, and read their switches once, when first imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")

if TYPE_CHECKING:
    from boxwright.api.check import check as check
    from boxwright.api.compare import compare as compare
    from boxwright.api.convert import convert as convert
    from boxwright.api.demo import demo as demo
    from boxwright.api.evaluate import evaluate as evaluate
    from boxwright.api.export import export as export
    from boxwright.api.import_weights import import_weights as import_weights
    from boxwright.api.load import load as load
    from boxwright.api.predict import predict as predict
    from boxwright.api.propose import propose as propose
    from boxwright.api.train import train as train
    from boxwright.catalog import models as models
    from boxwright.classical.template import match_template as match_template
    from boxwright.core.boxes import box_iou as box_iou
    from boxwright.core.boxes import convert_boxes as convert_boxes
    from boxwright.core.detections import Detections as Detections
    from boxwright.core.errors import InputError as InputError
    from boxwright.core.nms import nms as nms
    from boxwright.datasets.open import open_dataset as open_dataset
    from boxwright.media.draw import draw as draw
    from boxwright.metrics.evaluator import Evaluator as Evaluator
    from boxwright.runtime.detector import Detector as Detector

_HOMES = {
    "Detections": "core.detections",
    "Detector": "runtime.detector",
    "Evaluator": "metrics.evaluator",
    "InputError": "core.errors",
    "box_iou": "core.boxes",
    "check": "api.check",
    "compare": "api.compare",
    "convert": "api.convert",
    "convert_boxes": "core.boxes",
    "demo": "api.demo",
    "draw": "media.draw",
    "evaluate": "api.evaluate",
    "export": "api.export",
    "import_weights": "api.import_weights",
    "load": "api.load",
    "match_template": "classical.template",
    "models": "catalog",
    "nms": "core.nms",
    "open_dataset": "datasets.open",
    "predict": "api.predict",
    "propose": "api.propose",
    "train": "api.train",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'boxwright' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"boxwright.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
