"""Every detector that boxwright has. A row's code is imported only when it is used."""

from dataclasses import dataclass, field
from importlib import import_module
from typing import Any

from boxwright.core.errors import InputError, require_choice, require_extra

HUB_PREFIX = "hf:"
_SPRINT = {"fixed_norms": True, "lean": True, "vote": True}


@dataclass(frozen=True)
class Entry:
    name: str
    family: str
    year: int
    summary: str
    code: str  # 'module:Class' under boxwright
    settings: dict[str, Any] = field(default_factory=dict)  # passed to the class when training starts
    trainable: bool = True
    labels: str = "boxes"  # what it learns from: "boxes", or "classes" (a folder per class)

    @property
    def is_network(self) -> bool:
        return self.code.startswith("networks.")

    @property
    def repository(self) -> str | None:
        """Where the published weights are, for a model of the Hugging Face hub."""
        return self.settings.get("repository")

    def implementation(self, purpose: str) -> Any:
        """The row's class. `purpose` is for the message if an extra is missing."""
        if self.is_network:
            require_extra("hub" if self.repository else "train", purpose)
        module, _, name = self.code.partition(":")
        return getattr(import_module(f"boxwright.{module}"), name)


def _hub_entry(name: str, repository: str, summary: str) -> Entry:
    return Entry(name, "set-prediction", 2020, summary, "networks.hub:HubNetwork", {"repository": repository})


CATALOG = {
    entry.name: entry
    for entry in [
        Entry(
            "sprint",
            "anchor-free",
            2027,
            "the default: trains in minutes on a CPU",
            "networks.sprint:Sprint",
            _SPRINT,
        ),
        Entry(
            "sprint-large",
            "anchor-free",
            2027,
            "more accurate, for a GPU or for patience",
            "networks.sprint:Sprint",
            _SPRINT | {"backbone": "resnet18.a1_in1k", "width": 96},
        ),
        Entry("rcnn", "two-stage", 2014, "a network pass for each proposal", "networks.rcnn:Rcnn"),
        Entry("sppnet", "two-stage", 2014, "pyramid pooling from one frozen map", "networks.sppnet:Sppnet"),
        Entry("fast-rcnn", "two-stage", 2015, "RoI pooling, end to end", "networks.fast_rcnn:FastRcnn"),
        Entry("faster-rcnn", "two-stage", 2015, "learns its proposals", "networks.faster_rcnn:FasterRcnn"),
        Entry("yolo-v1", "one-stage", 2016, "one regression onto a grid", "networks.yolo_v1:YoloV1"),
        Entry("ssd", "one-stage", 2016, "default boxes on several maps", "networks.ssd:Ssd"),
        Entry("retinanet", "one-stage", 2017, "anchors under focal loss", "networks.retinanet:RetinaNet"),
        Entry("fcos", "anchor-free", 2019, "distances from each cell to the sides", "networks.fcos:Fcos"),
        Entry(
            "sequential",
            "set-prediction",
            2016,
            "an LSTM lists the boxes: for crowds",
            "networks.sequential:Sequential",
        ),
        Entry(
            "spatial-transformer",
            "attention",
            2015,
            "learns from a folder per class, and shows where it looked",
            "networks.spatial_transformer:AttentiveClassifier",
            labels="classes",
        ),
        Entry("overfeat", "one-stage", 2014, "a window slid by convolution", "networks.overfeat:OverFeat"),
        Entry("cornernet", "keypoint", 2018, "pairs of corners", "networks.cornernet:CornerNet"),
        Entry("centernet", "keypoint", 2019, "objects as points, no NMS", "networks.centernet:CenterNet"),
        _hub_entry("detr", "facebook/detr-resnet-50", "finds COCO's everyday objects with no training"),
        Entry("template", "classical", 1973, "matches example crops", "classical.template:TemplateDetector"),
        Entry("viola-jones", "classical", 2001, "a boosted cascade", "classical.viola_jones:ViolaJones"),
        Entry("hog", "classical", 2005, "gradient histograms and a linear SVM", "classical.hog:Hog"),
        Entry("dpm", "classical", 2008, "deformable parts", "classical.dpm:Dpm"),
    ]
}


def find_entry(name: str) -> Entry:
    if name.startswith(HUB_PREFIX):
        if not (repository := name.removeprefix(HUB_PREFIX)):
            raise InputError(f"{HUB_PREFIX} needs a model's id after it, as in hf:facebook/detr-resnet-50")
        return _hub_entry(name, repository, "a detection model of transformers")
    require_choice("model", name, [*CATALOG, f"{HUB_PREFIX}<id>"])
    return CATALOG[name]


def models() -> list[dict[str, Any]]:
    """The catalog, as `boxwright models --json` prints it."""
    shown = ("name", "family", "year", "trainable", "summary")
    return [{key: getattr(entry, key) for key in shown} for entry in CATALOG.values()]
