"""`import`: a torchvision detector's state dict as a model file. Nothing else reads such a file."""

import re
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from boxwright.catalog import find_entry
from boxwright.core.card import Card
from boxwright.core.errors import InputError, require_extra
from boxwright.core.files import PathLike, output_file
from boxwright.core.messages import counted, say

SUPPORTED = "torchvision's fasterrcnn_resnet50_fpn, retinanet_resnet50_fpn or fcos_resnet50_fpn"
LARGEST_SIDE = 2 * 1333  # larger pictures are reduced first, as the networks' own scaling would skip pixels
THRESHOLD = 0.5
_COCO_LABELS = 91  # with the background, and the gaps in COCO's numbering


def import_weights(
    file: PathLike,
    *,
    out: PathLike | None = None,
    names: str | Sequence[str] | None = None,
    epsilon: float | None = None,
) -> Path:
    """Convert `file`, and return the path of the new model. The options are `boxwright import`'s."""
    source = Path(file).expanduser()
    if not source.is_file():
        raise InputError(f"{source}: no such file")
    if epsilon is not None and not 0 <= epsilon < 1:
        raise InputError(f"--epsilon must be from 0 to under 1, not {epsilon}")
    target = _target(source, out)
    require_extra("train", "importing")
    from boxwright.networks import from_torchvision
    from boxwright.nn.storage import save_tensors

    weights = _read(source)
    try:
        design, classes = from_torchvision.recognise(weights)
        network = find_entry(design.name).implementation("importing")(classes, False, **design.settings)
        epsilon = from_torchvision.usual_epsilon(design, weights) if epsilon is None else epsilon
        from_torchvision.load_into(network, design, weights, epsilon)
    except ValueError as error:
        raise InputError(f"{source}: not the weights of {SUPPORTED} ({error})") from error
    if not all(value.isfinite().all() for value in network.state_dict().values()):
        raise InputError(f"{source}: some weights are not finite, with batch norms' epsilon at {epsilon:g}")

    labels = range(design.first_class, design.first_class + classes)
    card = Card(
        model=design.name,
        settings=network.settings,
        names=_class_names(names, labels),
        class_ids=list(labels),
        size=LARGEST_SIDE,
        threshold=THRESHOLD,
        nms_iou=network.nms_iou,
    )
    save_tensors(target, network.state_dict(), card.to_metadata())
    say(f"Imported {design.name} with {counted(classes, 'class', 'classes')}.")
    return target


def _target(source: Path, out: PathLike | None) -> Path:
    target = output_file(out, source.parent, source.stem, ".safetensors")
    if target.exists():
        raise InputError(f"{target}: exists already; delete it, or name another file with --out")
    return target


def _read(source: Path) -> dict[str, Any]:
    """The tensors, also out of a training checkpoint or from behind a wrapper's prefix."""
    import argparse

    import torch

    try:
        # torchvision's training script stores its command line, which is plain data, beside the weights.
        with warnings.catch_warnings(action="ignore"), torch.serialization.safe_globals([argparse.Namespace]):
            content = torch.load(source, map_location="cpu", weights_only=True)
    except Exception as error:  # a damaged pickle can fail in any way
        raise InputError(
            f"{source}: damaged, or it holds more than tensors and plain data, which is not safe to open; "
            "save it with torch.save(model.state_dict(), FILE)"
        ) from error
    tables = [content, *content.values()] if isinstance(content, Mapping) else []
    first = "backbone.body.conv1.weight"
    for table in (table for table in tables if isinstance(table, Mapping)):
        for prefix in (name.removesuffix(first) for name in map(str, table) if name.endswith(first)):
            own = {name: value for name, value in table.items() if str(name).startswith(prefix)}
            return {str(name)[len(prefix) :]: value for name, value in own.items() if torch.is_tensor(value)}
    raise InputError(f"{source}: not the weights of {SUPPORTED} (it has no {first})")


def _class_names(given: str | Sequence[str] | None, labels: range) -> list[str]:
    """A name for each of torchvision's `labels`, where 0 is by custom the background."""
    if given is None:
        if labels.stop != _COCO_LABELS:
            return [f"class {label}" for label in labels]
        from torchvision.models.detection import FCOS_ResNet50_FPN_Weights

        coco = FCOS_ResNet50_FPN_Weights.COCO_V1.meta["categories"]
        return [coco[label] if label and coco[label] != "N/A" else f"unused {label}" for label in labels]
    parts = re.split(r"[,;\n]", given) if isinstance(given, str) else given
    names = [name.strip() for name in parts if name.strip()]
    if len(names) == labels.stop - 1:
        names = ["unused 0", *names]
    if len(names) != labels.stop:
        raise InputError(f"--names has {len(names)}, but the model has labels 1 to {labels.stop - 1}, and 0")
    if len(set(names)) < len(names):
        raise InputError("--names has a name twice")
    return names[labels.start :]
