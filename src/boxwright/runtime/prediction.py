"""Running a detector over pictures and videos, one result at a time."""

from collections import deque
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from boxwright.core.detections import Detections
from boxwright.core.errors import InputError
from boxwright.media.pictures import Picture, Source, read_picture
from boxwright.runtime.batch import Look, read_ahead
from boxwright.runtime.detector import Detector
from boxwright.runtime.sources import Input

if TYPE_CHECKING:
    from boxwright.media.video import Frame
    from boxwright.runtime.cluster import Cluster
    from boxwright.runtime.journal import Journal

Result = tuple[Input, Picture | None, Detections]  # a video's frames always come with their picture


@contextmanager
def outputs_kept_on_interrupt() -> Iterator[ExitStack]:
    """A stack of outputs that are finished, not thrown away, when the user stops early.

    Ctrl-C is the only way to end a camera's recording.
    """
    with ExitStack() as outputs:
        try:
            yield outputs
        except (KeyboardInterrupt, GeneratorExit):
            outputs.close()
            raise


class SomeClasses(Detector):
    """`detector`, blind to all but `labels`, so that other classes neither suppress nor crowd out these."""

    def __init__(self, detector: Detector, labels: list[int]) -> None:
        self.detector, self.labels, self.card = detector, labels, detector.card

    def read(self, source: Source | Picture) -> Picture:
        return self.detector.read(source)

    def candidates(self, picture: Picture, threshold: float) -> Detections:
        found = self.detector.candidates(picture, threshold)
        return found[np.isin(found.labels, self.labels)]


@dataclass
class _Task:
    """A picture or a frame on its way to a result."""

    item: Input
    frame: "Frame | None" = None
    picture: Picture | None = None  # if this process has decoded it
    found: Detections | InputError | None = None
    key: bytes | None = None  # in the journal
    is_recalled: bool = False


@dataclass
class Prediction:
    """One job's settings, and the inputs that it could not read."""

    detector: Detector
    look: Look
    stride: int = 1
    drawings: Path | None = None
    cluster: "Cluster | None" = None
    journal: "Journal | None" = None
    failures: list[InputError] = field(default_factory=list)

    def run(self, inputs: Iterable[Input]) -> Generator[Result, None, None]:
        for are_pictures, neighbours in groupby(inputs, lambda item: item.kind == "picture"):
            if are_pictures:
                yield from self._pictures(neighbours)
            else:
                for item in neighbours:
                    yield from self._video(item)

    def _pictures(self, items: Iterable[Input]) -> Iterator[Result]:
        with closing(self._solve(map(_Task, items))) as tasks:
            for task in tasks:
                item, found = task.item, task.found
                if isinstance(found, Detections):
                    found = replace(found, image=item.name)
                    if self.drawings is not None:
                        self._draw(self.drawings, task, found)
                    yield item, task.picture, found
                elif found is not None:
                    self.failures.append(found if item.is_file else InputError(f"{item.identity}: {found}"))

    def _video(self, item: Input) -> Iterator[Result]:
        from boxwright.media.draw import draw
        from boxwright.media.video import write_video
        from boxwright.runtime.drawings import free_path

        tasks = (
            _Task(item, frame, Picture(frame.pixels, frame.pixels.shape[1], len(frame.pixels), item.name))
            for frame in self._frames(item)
        )
        writer = None
        with outputs_kept_on_interrupt() as outputs:
            for task in outputs.enter_context(closing(self._solve(tasks, are_decoded=True))):
                frame, picture = task.frame, task.picture
                assert frame and picture and isinstance(task.found, Detections)
                found = replace(task.found, image=item.name, frame=frame.number, time=frame.time)
                if self.drawings is not None:
                    if writer is None:
                        path, mark = free_path(self.drawings, item, ".mp4")
                        writer = outputs.enter_context(write_video(path, frame, mark))
                    writer.write(np.asarray(draw(picture, found)), frame.time)
                yield item, picture, found

    def _draw(self, folder: Path, task: _Task, found: Detections) -> None:
        from boxwright.runtime.drawings import is_drawn, save_drawing

        if task.is_recalled and is_drawn(folder, task.item):
            return
        picture = task.picture
        try:
            if picture is None or picture.pixels.shape[:2] != (picture.height, picture.width):
                picture = read_picture(task.item.source)  # at its full size
        except InputError as error:
            self.failures.append(error)
        else:
            save_drawing(folder, task.item, picture, found)

    def _solve(self, tasks: Iterable[_Task], are_decoded: bool = False) -> Generator[_Task, None, None]:
        """Give each task its result, in order: from the journal, or else from the detector."""
        for is_recalled, run in groupby(map(self._recall, tasks), lambda task: task.is_recalled):
            if is_recalled:
                yield from run
            else:
                yield from self._examine(run, are_decoded)

    def _recall(self, task: _Task) -> _Task:
        if self.journal is not None:
            task.key = self.journal.key(task.item, task.frame.number if task.frame else None)
            task.found = self.journal.get(task.key)
            task.is_recalled = task.found is not None
        return task

    def _examine(self, tasks: Iterable[_Task], are_decoded: bool) -> Iterator[_Task]:
        under_way: deque[_Task] = deque()

        def sources() -> Generator[Any, None, None]:
            for task in tasks:
                under_way.append(task)
                yield task.picture or task.item.source

        outcomes: Generator[Picture | Detections | InputError, None, None]
        if self.cluster is not None:
            outcomes = self.cluster.examine(sources())
        else:  # reading ahead of a camera would only delay its results
            outcomes = sources() if are_decoded else read_ahead(self.detector, sources())
        with closing(outcomes):
            for outcome in outcomes:
                task = under_way.popleft()
                if isinstance(outcome, Picture):
                    task.picture, outcome = outcome, self.look(self.detector, outcome)
                task.found = outcome
                if self.journal is not None and task.key and isinstance(outcome, Detections):
                    self.journal.put(task.key, outcome)
                yield task
                task.picture = None  # a huge one must go before the next is decoded

    def _frames(self, item: Input) -> Iterator["Frame"]:
        """A video that breaks off is noted, and what came before it stands."""
        from boxwright.media.video import read_frames

        try:
            yield from read_frames(item.source, item.name or item.stem, self.stride)
        except InputError as error:
            self.failures.append(error)
