"""`predict`: find objects in pictures, folders, videos, streams and cameras."""

import hashlib
import os
import pickle
from collections.abc import Generator, Mapping, Sequence
from contextlib import ExitStack, closing
from difflib import get_close_matches
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from boxwright.core.detections import Detections
from boxwright.core.errors import InputError, require_choice
from boxwright.core.files import PathLike
from boxwright.core.messages import counted, printable
from boxwright.core.nms import METHODS
from boxwright.media.pictures import Source
from boxwright.runtime.batch import ask
from boxwright.runtime.detector import Detector
from boxwright.runtime.places import require_writable
from boxwright.runtime.prediction import Prediction, SomeClasses, outputs_kept_on_interrupt
from boxwright.runtime.sources import Input, Sources, as_list, find_inputs
from boxwright.runtime.tiling import TiledDetector, tiled

if TYPE_CHECKING:
    from boxwright.runtime.outputs import Output

DEFAULT_MODEL = "detr"
Templates = Source | Sequence[Source] | Mapping[str, Source | Sequence[Source]]


class UnreadableInputs(InputError):
    """Raised after all the rest was done. `results` has the rest, unless it was streamed."""

    def __init__(self, failures: list[InputError]) -> None:
        heading = [f"{counted(len(failures), 'input')} could not be read:"] if len(failures) > 1 else []
        super().__init__("\n  ".join([*heading, *(printable(str(error)) for error in failures)]))
        self.failures = failures
        self.results: list[Detections] = []


def predict(
    sources: Sources,
    *,
    model: PathLike | Detector | None = None,
    template: Templates | None = None,
    threshold: float | None = None,
    tile: int | None = None,
    draw: PathLike | None = None,
    out: PathLike | None = None,
    to: str | None = None,
    classes: str | Sequence[str | int] | None = None,
    stride: int = 1,
    nms: str = "greedy",
    nms_iou: float | None = None,
    agnostic: bool = False,
    max_detections: int | None = None,
    runtime: str | None = None,
    cluster: str | None = None,
    stream: bool = False,
) -> Any:
    """A list with the `Detections` of each picture and frame; with `stream`, an iterator in constant memory.

    `sources` is one or several of: a file, folder or pattern; a stream's address; a camera's number; bytes, a
    PIL image or an RGB array. `draw` is a folder for drawn copies. `out` is a new `.jsonl` file, or a new
    place for labels in the format `to`. `model` is detr by default; `template` replaces it with a search for
    copies of one or several example pictures. `cluster` is a Dask scheduler's address, or 'local'.

    A job with `out` that was stopped goes on from where it was, if it is repeated.
    """
    if template is not None and (model is not None or runtime is not None):
        raise InputError("--template takes the place of a model: leave out --model and --runtime")
    require_choice("kind of NMS", nms, METHODS)
    for option, value in (("stride", stride), ("max_detections", max_detections)):
        if value is not None and value < 1:
            raise InputError(f"{option} must be at least 1, not {value}")
    drawings, target = (None if path is None else Path(path).expanduser() for path in (draw, out))
    sources = as_list(sources)
    inputs = find_inputs(sources, skip=_own_folders(drawings, target))
    if not stream and any(item.kind == "camera" for item in inputs):
        raise InputError(
            "a camera never ends, so its results make no list: pass stream=True and loop over them"
        )
    # Only files can be known again: a loaded model, like a camera, may have changed in any way.
    may_resume = not isinstance(model, Detector) and all(item.is_file for item in inputs)
    output = _choose_output(target, to, inputs, drawings, may_resume)
    resumable = output is not None and may_resume and output.has_room_for_journal
    if drawings:
        require_writable(drawings)

    plain = _choose_detector(model, template, runtime, cluster, resumable)
    if tile is None and isinstance(plain, TiledDetector):
        tile = plain.tile
    detector = tiled(plain, 0)
    if classes is not None:
        detector = SomeClasses(detector, _labels_of(classes, detector.names))
    detector = tiled(detector, tile)
    options: dict[str, Any] = {"threshold": threshold, "nms": nms, "nms_iou": nms_iou, "agnostic": agnostic}
    if max_detections is not None:
        options["max_detections"] = max_detections
    job = Prediction(detector, partial(ask, "detect", **options), stride, drawings)
    identity = None
    if output and resumable:
        places = [path and os.path.abspath(path) for path in (drawings, *sources)]
        identity = _identity(plain, [options, classes, tile, stride, runtime, output.format, places])
    results = _results(job, inputs, output, cluster, identity)
    if stream:
        return results
    collected: list[Detections] = []
    try:
        collected.extend(results)
    except UnreadableInputs as error:
        error.results = collected
        raise
    return collected


def _own_folders(drawings: Path | None, out: Path | None) -> list[Path]:
    """The folders whose pictures are this job's results, and so no sources."""
    folders = [drawings] if drawings else []
    if out is not None and out.is_dir():
        from boxwright.runtime.journal import stopped_job

        folders += [out] if stopped_job(out) else []
    return folders


def _choose_detector(
    model: PathLike | Detector | None,
    template: Templates | None,
    runtime: str | None,
    cluster: str | None,
    resumable: bool,
) -> Detector:
    """These imports are slow, so they wait until the other arguments are known to be good."""
    from boxwright.api.portable import PortableDetector, load_for, require_cluster

    require_cluster(cluster)
    if template is not None:
        from boxwright.classical.template import detector_from_templates

        return detector_from_templates(template)
    model = DEFAULT_MODEL if model is None else model
    if resumable and not isinstance(model, Detector):
        return PortableDetector(model, runtime)
    return load_for(cluster, model, runtime)


def _identity(detector: Detector, settings: list[Any]) -> str:
    """A digest of all that decides a job's results, besides the pictures themselves."""
    from importlib.metadata import version

    from boxwright.api.portable import PortableDetector

    # Templates have no model file, and are a few plain arrays. Nothing is ever unpickled.
    model = detector.digest().encode() if isinstance(detector, PortableDetector) else pickle.dumps(detector)
    return hashlib.sha256(model + ascii([version("boxwright"), settings]).encode()).hexdigest()[:20]


def _results(
    job: Prediction, inputs: list[Input], output: "Output | None", cluster: str | None, identity: str | None
) -> Generator[Detections, None, None]:
    with ExitStack() as stack:
        if cluster is not None:
            from boxwright.runtime.cluster import open_cluster

            job.cluster = stack.enter_context(open_cluster(cluster, job.detector, job.look))
        workspace = None
        if output and output.has_room_for_journal:
            from boxwright.runtime.journal import NO_JOB, open_journal

            journal = stack.enter_context(open_journal(output.path, identity or NO_JOB, job.detector.names))
            if identity:
                job.journal, workspace = journal, journal.scratch
        outputs = stack.enter_context(outputs_kept_on_interrupt())
        save = (
            outputs.enter_context(output.open(job.detector.card, workspace, job.failures)) if output else None
        )
        for item, picture, found in outputs.enter_context(closing(job.run(inputs))):
            if save:
                save(item, picture, found)
            del picture  # a huge one must go before the next is decoded
            yield found
    if job.failures:
        raise UnreadableInputs(job.failures)


def _choose_output(
    out: Path | None, to: str | None, inputs: list[Input], drawings: Path | None, may_resume: bool
) -> "Output | None":
    if out is None:
        if to is not None:
            raise InputError(f"--to {to} needs --out, the place to write the labels")
        return None
    from boxwright.runtime.outputs import Output

    if drawings and drawings.resolve().is_relative_to(out.resolve()):
        raise InputError(f"{drawings}: drawings would pass for pictures here; name a folder outside {out}")
    return Output.choose(out, to, inputs, may_resume)


def _labels_of(classes: str | Sequence[str | int], names: Sequence[str]) -> list[int]:
    """Positions in `names`, from names in any letter case or from numbers."""
    labels = []
    for entry in [classes] if isinstance(classes, str | int) else classes:
        for word in [str(entry)] if entry in names else str(entry).split(","):
            word = word.strip()
            matches = [label for label, name in enumerate(names) if name == word]
            matches = matches or [
                label for label, name in enumerate(names) if name.casefold() == word.casefold()
            ]
            if isinstance(entry, int) or not matches:
                matches = [int(word)] if word.isdecimal() and int(word) < len(names) else []
            if word and not matches:
                close = names if len(names) <= 20 else get_close_matches(word, names, 5, cutoff=0)
                raise InputError(
                    f"the model has no class {word!r}; it has {', '.join(close)}" + "..." * (len(names) > 20)
                )
            labels += matches
    if not labels:
        raise InputError("--classes names no class")
    return labels
