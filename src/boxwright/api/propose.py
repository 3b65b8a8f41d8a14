"""`propose`: boxes that may hold an object, of any class and with no training."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from boxwright.api.predict import predict
from boxwright.catalog import find_entry
from boxwright.core.errors import InputError
from boxwright.core.files import PathLike
from boxwright.core.messages import console
from boxwright.proposals.methods import METHODS, make_proposer
from boxwright.proposals.proposer import SIZE, TOP, Proposer, require_top
from boxwright.runtime.detector import Detector
from boxwright.runtime.model_files import CHECKPOINT_FILE, WEIGHTS_FILE, find_model_file, read_card
from boxwright.runtime.sources import Sources

if TYPE_CHECKING:
    from boxwright.datasets.dataset import Dataset
    from boxwright.proposals.recall import Recall

TOP_DRAWN = 20


def propose(
    sources: Sources | None = None,
    *,
    method: PathLike | Proposer = "selective-search",
    mode: str | None = None,
    top: int | None = None,
    size: int | None = None,
    draw: PathLike | None = None,
    stream: bool = False,
    data: "PathLike | Dataset | None" = None,
    split: str | None = None,
    model: PathLike | Detector | None = None,
    format: str | None = None,
    images: PathLike | None = None,
) -> Any:
    """A list with the `Detections` of each picture. `sources`, `draw` and `stream` are `predict`'s.

    `top` is 1,000 by default, or 20 with `draw`, since more boxes would hide the picture.

    With `data` in place of `sources`, the `Recall` of the proposals on one split: by default test, else val,
    else train. With `model` as well, that also says whether the proposals would save that detector time.
    """
    if top is None:
        top = TOP if draw is None else TOP_DRAWN
    require_top(top)
    if (sources is None) == (data is None):
        raise InputError("give either pictures or --data" + ("" if data is None else ", not both"))
    if data is not None:
        if draw is not None or stream:
            raise InputError(f"{'stream' if stream else '--draw'} is for pictures, not for --data")
        return _recall(_proposer(method, mode, size), top, data, split, model, format, images)
    for option, value in {"split": split, "model": model, "format": format, "images": images}.items():
        if value is not None:
            raise InputError(f"--{option} goes with --data")
    assert sources is not None
    return predict(sources, model=_proposer(method, mode, size), max_detections=top, draw=draw, stream=stream)


def _proposer(method: PathLike | Proposer, mode: str | None, size: int | None) -> Proposer:
    if isinstance(method, Proposer):
        if mode is not None or size is not None:
            raise InputError("a Proposer has its own settings: give mode and size to its class")
        return method
    name = os.fspath(method).lower().replace("_", "-")
    if name in METHODS or not Path(method).expanduser().exists():
        return make_proposer(name, mode, SIZE if size is None else size)
    if mode is not None or size is not None:
        raise InputError("--mode and --size are not for a trained network, which has its own settings")
    file = find_model_file(Path(method).expanduser(), (WEIGHTS_FILE, CHECKPOINT_FILE))
    card = read_card(file) if file.suffix.lower() == ".safetensors" else None
    if card is None or card.model != "faster-rcnn":
        raise InputError(
            f"{file}: of trained models, only faster-rcnn's run folder or .safetensors file proposes"
        )
    kind = find_entry(card.model).implementation("proposing with a network")
    from boxwright.nn.network_proposer import NetworkProposer
    from boxwright.nn.storage import load_network

    return NetworkProposer(load_network(kind, card, file), card)


def _recall(
    proposer: Proposer,
    top: int,
    data: "PathLike | Dataset",
    split: str | None,
    model: PathLike | Detector | None,
    format: str | None,
    images: PathLike | None,
) -> "Recall":
    from rich.progress import track

    from boxwright.api.evaluate import splits_to_score
    from boxwright.api.load import load
    from boxwright.datasets.open import open_dataset
    from boxwright.proposals.recall import measure_recall

    dataset = open_dataset(data, format=format, images=images)
    name = splits_to_score(dataset, split)[0]
    detector = None if model is None else load(model)
    hidden = not console().is_terminal
    samples = track(dataset[name], "proposing", console=console(), transient=True, disable=hidden)
    result = measure_recall(proposer, samples, name, top, detector)
    result.unreadable[:0] = map(str, dataset.errors)
    return result
