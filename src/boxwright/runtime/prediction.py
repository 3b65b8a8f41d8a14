"""Running a detector over pictures and videos, one result at a time."""

from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from boxwright.core.detections import Detections
from boxwright.core.errors import InputError
from boxwright.media.pictures import Picture, Source
from boxwright.runtime.batch import read_ahead
from boxwright.runtime.detector import Detector
from boxwright.runtime.sources import Input

if TYPE_CHECKING:
    from boxwright.media.video import Frame

Result = tuple[Input, Picture, Detections]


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
class Prediction:
    """One job's settings, and the inputs that it could not read."""

    detector: Detector
    options: dict[str, Any]  # for `Detector.detect`
    stride: int = 1
    drawings: Path | None = None
    failures: list[InputError] = field(default_factory=list)

    def run(self, inputs: Iterable[Input]) -> Generator[Result, None, None]:
        for are_pictures, neighbours in groupby(inputs, lambda item: item.kind == "picture"):
            if are_pictures:
                yield from self._pictures(list(neighbours))
            else:
                for item in neighbours:
                    yield from self._video(item)

    def _detect(self, item: Input, picture: Picture) -> Detections:
        return replace(self.detector.detect(picture, **self.options), image=item.name)

    def _pictures(self, items: list[Input]) -> Iterator[Result]:
        with closing(read_ahead(self.detector, (item.source for item in items))) as pictures:
            for item in items:
                picture = next(pictures)
                if isinstance(picture, InputError):
                    self.failures.append(
                        picture if item.is_file else InputError(f"{item.identity}: {picture}")
                    )
                    continue
                found = self._detect(item, picture)
                if self.drawings is not None:
                    from boxwright.runtime.drawings import save_drawing

                    save_drawing(self.drawings, item, picture, found)
                yield item, picture, found
                del picture

    def _video(self, item: Input) -> Iterator[Result]:
        from boxwright.media.draw import draw
        from boxwright.media.video import write_video
        from boxwright.runtime.drawings import free_path

        writer = None
        with outputs_kept_on_interrupt() as outputs:
            for frame in self._frames(item):
                picture = Picture(frame.pixels, frame.pixels.shape[1], frame.pixels.shape[0], item.name)
                found = replace(self._detect(item, picture), frame=frame.number, time=frame.time)
                if self.drawings is not None:
                    if writer is None:
                        path, mark = free_path(self.drawings, item, ".mp4")
                        writer = outputs.enter_context(write_video(path, frame, mark))
                    writer.write(np.asarray(draw(picture, found)), frame.time)
                yield item, picture, found

    def _frames(self, item: Input) -> Iterator["Frame"]:
        """A video that breaks off is noted, and what came before it stands."""
        from boxwright.media.video import read_frames

        try:
            yield from read_frames(item.source, item.name or item.stem, self.stride)
        except InputError as error:
            self.failures.append(error)
