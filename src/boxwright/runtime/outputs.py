"""What `predict --out` writes: JSON lines, or labels for a person to correct."""

import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec
from PIL import Image

from boxwright.core.card import Card
from boxwright.core.detections import Detections
from boxwright.core.errors import InputError, require_choice
from boxwright.core.files import atomic_path, write_atomically
from boxwright.core.messages import say
from boxwright.datasets.writing import (
    LAYOUTS,
    label_files,
    require_unused,
    split_from_detections,
    write_dataset,
)
from boxwright.media.pictures import Picture, read_picture
from boxwright.runtime.journal import journal_folder, stopped_job
from boxwright.runtime.places import require_new_file, require_writable
from boxwright.runtime.sources import Input, shared_folder

Save = Callable[[Input, Picture | None, Detections], object]

_FORMAT_OF_SUFFIX = {".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "coco", ".csv": "csv"}


@dataclass(frozen=True)
class Output:
    path: Path
    format: str
    is_folder: bool

    @classmethod
    def choose(cls, path: Path, to: str | None, inputs: Sequence[Input], may_resume: bool) -> "Output":
        """Stop now, before any long work, unless `path` can take the results and holds nothing to lose."""
        implied = _FORMAT_OF_SUFFIX.get(path.suffix.lower())
        if to is None and implied in (None, "coco"):  # a .json name could mean many things
            raise InputError(f"--out {path} needs --to ({', '.join(LAYOUTS)}), or a name that ends in .jsonl")
        format = (to or implied or "").lower()
        require_choice("label format", format, [*LAYOUTS, "jsonl"])
        if format != "jsonl" and implied not in (None, format):
            raise InputError(f"{path}: not a name for {format} labels; name a folder")
        is_folder = format not in ("jsonl", implied)
        if not (may_resume and stopped_job(path)):
            (require_unused if is_folder else require_new_file)(path)
        is_label_file = not is_folder and format != "jsonl"
        if is_label_file and not all(item.is_file and item.kind == "picture" for item in inputs):
            raise InputError(f"{path}: one label file can only refer to picture files; name a folder")
        require_writable(path if path.is_dir() else path.parent)
        return cls(path, format, is_folder)

    @property
    def has_room_for_journal(self) -> bool:
        return not self.path.is_dir() or os.access(journal_folder(self.path).parent, os.W_OK)

    def open(
        self, card: Card, workspace: Path | None, failures: list[InputError]
    ) -> AbstractContextManager[Save]:
        """A function that takes each result. The output appears when the block succeeds.

        It grows in `workspace`, if there is one, where a resumed job clears away what a killed one left.
        A picture that is gone when it is to be copied is left out, and added to `failures`.
        """
        if self.format == "jsonl":
            return self._json_lines(workspace)
        return self._data_set(card, workspace, failures) if self.is_folder else self._label_file(card)

    @contextmanager
    def _json_lines(self, workspace: Path | None) -> Iterator[Save]:
        with atomic_path(self.path) as scratch:
            growing = workspace / "lines" if workspace else scratch
            with growing.open("wb") as file:
                yield lambda item, picture, found: file.write(msgspec.json.encode(found.to_dict()) + b"\n")
            growing.replace(scratch)

    @contextmanager
    def _label_file(self, card: Card) -> Iterator[Save]:
        results: list[Detections] = []
        yield lambda item, picture, found: results.append(found)
        if results:
            split = replace(split_from_detections(results, card.names), class_ids=card.class_ids)
            folder = shared_folder(split.paths)
            names = [
                os.path.abspath(path).removeprefix(folder).replace(os.sep, "/").lstrip("/")
                for path in split.paths
            ]
            [(_, content)] = label_files(split, self.format, names)
            write_atomically(self.path, _with_scores(content, results) if self.format == "coco" else content)

    @contextmanager
    def _data_set(self, card: Card, workspace: Path | None, failures: list[InputError]) -> Iterator[Save]:
        results: list[Detections] = []

        def save(item: Input, picture: Picture | None, found: Detections) -> None:
            if not item.is_file or found.frame is not None:
                # A label needs its picture as a file. A folder for each keeps equal names apart.
                name = Path(item.stem).name + (".png" if found.frame is None else f"-{found.frame:06d}.jpg")
                path = os.path.join(scratch, str(len(results)), name)
                found = replace(found, image=path)
                pixels = (
                    picture if picture and found.frame is not None else read_picture(item.source)
                ).pixels
                with atomic_path(path) as file:
                    Image.fromarray(pixels).save(file, "PNG" if found.frame is None else "JPEG", quality=95)
            results.append(found)

        self.path.parent.mkdir(parents=True, exist_ok=True)
        # Frames wait beside the result, since the system's temporary folder may be held in memory.
        parent = self.path.resolve().parent
        beside = parent if os.access(parent, os.W_OK) else None
        with tempfile.TemporaryDirectory(prefix=".frames-", dir=workspace or beside) as scratch:
            yield save
            gone = {found.image for found in results if not os.path.isfile(str(found.image))}
            failures += [
                InputError(f"{path}: gone before it could be copied") for path in sorted(map(str, gone))
            ]
            if kept := [found for found in results if found.image not in gone]:
                split = split_from_detections(kept, card.names)
                # 0, 1, 2, ... are mostly mere positions, and labelling tools may take id 0 for background.
                if card.class_ids != list(range(len(card.names))):
                    split = replace(split, class_ids=card.class_ids)
                for note in write_dataset({"train": split}, self.path, self.format):
                    say(f"Labels: {note}.")


def _with_scores(coco_labels: bytes, results: list[Detections]) -> bytes:
    """With scores, a label file also serves as a file of results."""
    document = msgspec.json.decode(coco_labels)
    boxes = (box for found in results for box in found.to_dict()["detections"])
    for annotation, box in zip(document["annotations"], boxes, strict=True):
        annotation["score"] = box["score"]
    return msgspec.json.encode(document)
