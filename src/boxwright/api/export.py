"""`export`: a network as one self-contained ONNX file, proved to match it."""

import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np

from boxwright.api.load import RUNTIMES, catalog_entry, entry_and_card, load, model_file, open_exported
from boxwright.core.card import Card
from boxwright.core.errors import InputError, require_choice, require_extra
from boxwright.core.files import PathLike, output_file, write_atomically
from boxwright.core.messages import counted, say
from boxwright.datasets.dataset import Dataset, Split, none_readable
from boxwright.media.scaling import scale_picture
from boxwright.runtime.batch import read_ahead
from boxwright.runtime.detector import Detector
from boxwright.runtime.model_files import CHECKPOINT_FILE, ONNX_FILE, WEIGHTS_FILE
from boxwright.runtime.network_detector import Engine, longer_side
from boxwright.runtime.outside_proposals import PROPOSER
from boxwright.runtime.timing import latency

if TYPE_CHECKING:
    import onnx

CALIBRATION_PICTURES, SCORED_PICTURES, TIMED_PICTURES = 100, 500, 20
NOTABLE_LOSS, RUINOUS_LOSS = 0.01, 0.1  # in AP


@dataclass(frozen=True)
class Measurement:
    scores: dict[str, float | None]  # AP and the other COCO figures
    milliseconds: float  # from a picture's file to its boxes

    @property
    def ap(self) -> float:
        return self.scores["AP"] or 0.0


@dataclass(frozen=True)
class Export:
    """The file that was written. It serves wherever a path does, as in `load(export(...))`."""

    file: Path
    split: str | None = None  # for INT8: what it was measured on, and the figures in float and in INT8
    before: Measurement | None = None
    after: Measurement | None = None

    def __fspath__(self) -> str:
        return str(self.file)

    __str__ = __fspath__

    def to_dict(self) -> dict[str, Any]:
        record: dict[str, Any] = {"file": str(self.file), "bytes": self.file.stat().st_size}
        for name, result in (("float", self.before), ("int8", self.after)):
            if result:
                record |= {"split": self.split, name: result.scores | {"ms": result.milliseconds}}
        return record


def export(
    model: PathLike,
    *,
    out: PathLike | None = None,
    raw: bool = False,
    int8: bool = False,
    data: PathLike | Dataset | None = None,
    runtime: str | None = None,
    format: str | None = None,
    images: PathLike | None = None,
) -> Export:
    """Write a network as ONNX. The options are `boxwright export`'s.

    If the file would not match the network, `ExportMismatchError` is raised and nothing is written.
    """
    if int8 and data is None:
        raise InputError("--int8 needs --data, a labelled data set to calibrate on and to measure AP with")
    if not int8 and (data, runtime) != (None, None):
        raise InputError("--data and --runtime are only for --int8")
    require_choice("runtime", runtime or RUNTIMES[0], RUNTIMES)
    require_extra("train", "exporting")
    from boxwright.datasets.open import open_dataset
    from boxwright.exporting.parity import checked
    from boxwright.exporting.wrapping import wrap

    dataset = None if data is None else open_dataset(data, format=format, images=images)
    source = model_file(model, (WEIGHTS_FILE, CHECKPOINT_FILE, ONNX_FILE))
    target = _target(model, source, out, "-int8" * int8 + "-raw" * raw)
    bare, card, reference = _open_network(source)
    content = checked(wrap(bare, card, raw), reference, target)
    result = Export(target)
    if dataset is not None:
        content, result = _in_int8(bare, card, raw, dataset, runtime, target)
    write_atomically(target, content)
    return result


def _target(model: PathLike, source: Path, out: PathLike | None, variant: str) -> Path:
    """Where the file goes. It may replace an earlier export, and nothing else."""
    from boxwright.runtime.onnx_runtime import open_onnx

    entry = catalog_entry(model)
    folder, stem = (
        (Path(), Path(entry.name.removeprefix("hf:")).name) if entry else (source.parent, source.stem)
    )
    target = output_file(out, folder, stem + variant, ".onnx")
    if target.exists():
        if target.samefile(source):
            raise InputError(f"{source}: this is an export already; name another file with --out")
        owner = target.with_name(WEIGHTS_FILE)
        if target.name == ONNX_FILE and owner.exists() and not owner.parent.samefile(source.parent):
            raise InputError(f"{target}: this is another run's model; name another file with --out")
        try:
            open_onnx(target)
        except InputError as error:
            raise InputError(f"{target}: exists and is not one of our exports; name another --out") from error
    return target


def _open_network(file: Path) -> tuple["onnx.ModelProto", Card, Engine]:
    """The bare graph, the card, and what an export must agree with."""
    import onnx

    from boxwright.exporting.wrapping import unwrap

    if file.suffix.lower() == ".onnx":  # it was compared with PyTorch when it was written
        exported = open_exported(file, None)
        return unwrap(onnx.load(file, "protobuf", load_external_data=False)), exported.card, exported.engine
    if file.suffix.lower() == ".safetensors":
        entry, card = entry_and_card(file)
        if entry.is_network:
            from boxwright.exporting.tracing import trace
            from boxwright.nn.engine import torch_engine
            from boxwright.nn.storage import load_network

            network = load_network(entry.implementation("exporting"), card, file)
            return trace(network, card.size), card, torch_engine(network)
    raise InputError(f"{file}: only networks are exported; a classical detector runs without torch as it is")


def _in_int8(
    bare: "onnx.ModelProto", card: Card, raw: bool, dataset: Dataset, runtime: str | None, target: Path
) -> tuple[bytes, Export]:
    """The quantised file's bytes, and what quantising cost and gained."""
    from boxwright.exporting.int8 import is_quantised, quantise
    from boxwright.exporting.parity import ExportMismatchError, checked
    from boxwright.exporting.wrapping import wrap
    from boxwright.training.tiles import sample_tiles

    if is_quantised(bare):
        raise InputError("this model is in INT8 already: export from its run folder")
    if PROPOSER in card.settings:
        raise InputError(f"INT8 is not offered for {card.model}, whose proposals come from outside the graph")
    calibration = _sample(dataset, ("train", "val", "test"), CALIBRATION_PICTURES)
    scored = _sample(dataset, ("val", "train", "test"), SCORED_PICTURES)
    with tempfile.TemporaryDirectory() as scratch:

        def opened(graph: "onnx.ModelProto", name: str) -> Detector:
            Path(scratch, name).write_bytes(wrap(graph, card, raw).SerializeToString())
            return load(Path(scratch, name), runtime=runtime)

        original = opened(bare, "float.onnx")
        before = _measure(original, dataset, scored)
        if card.tile:
            calibration = sample_tiles(calibration, card.tile, Path(scratch), CALIBRATION_PICTURES)
        say(f"Calibrating on {counted(len(calibration), f'{calibration.name} picture')}.")
        pictures = [
            scale_picture(picture, longer_side(card, picture.width, picture.height))
            for picture in read_ahead(original, calibration.paths)
            if not isinstance(picture, InputError)
        ]
        if not pictures:
            raise none_readable(calibration)
        quantised = quantise(bare, pictures)
        after = _measure(opened(quantised, "int8.onnx"), dataset, scored)

    change = f"INT8 takes AP from {before.ap:.3f} to {after.ap:.3f}"
    if before.ap - after.ap > min(RUINOUS_LOSS, before.ap / 2):
        raise ExportMismatchError(f"{target} was not written: {change}")
    if before.ap - after.ap > NOTABLE_LOSS:
        say(f"{change}: use the float model if that matters more than speed.")
    card = msgspec.structs.replace(card, scores=after.scores if scored.name == "val" else {})
    return checked(wrap(quantised, card, raw), None, target), Export(target, scored.name, before, after)


def _sample(dataset: Dataset, preferred: tuple[str, ...], most: int) -> Split:
    labelled = [
        dataset[name] for name in preferred if name in dataset and len(dataset[name].annotations.boxes)
    ]
    split = labelled[0]  # a data set with no boxes at all does not open
    return split.subset(np.sort(np.random.default_rng(0).permutation(len(split))[:most]))


def _measure(detector: Detector, dataset: Dataset, split: Split) -> Measurement:
    from boxwright.api.evaluate import evaluate

    evaluation = evaluate(replace(dataset, splits={split.name: split}), model=detector)
    seconds = latency(detector, list(map(str, evaluation.pictures[:TIMED_PICTURES])))
    return Measurement(dict(evaluation.scores), 1000 * seconds)
