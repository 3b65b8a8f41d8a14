"""Writing labels as COCO, VOC, YOLO or CSV: a whole data set, or the label files of one split."""

import os
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout

from boxwright.core.annotations import Annotations
from boxwright.core.boxes import box_area
from boxwright.core.detections import Detections
from boxwright.core.errors import InputError, require_choice
from boxwright.core.files import PathLike, scratch_name
from boxwright.core.messages import counted
from boxwright.datasets.dataset import Split
from boxwright.datasets.formats import coco, table, voc, yolo
from boxwright.datasets.inventory import fold
from boxwright.media.headers import PICTURE_SUFFIXES

# For each format, the folders of a split's pictures and of its labels.
LAYOUTS = {
    "coco": ("{split}", "{split}"),
    "voc": ("JPEGImages", "Annotations"),
    "yolo": ("images/{split}", "labels/{split}"),
    "csv": ("{split}", "{split}"),
}
_UNSAFE = re.compile(r'[\x00-\x1f\x7f\x85\u2028\u2029\ud800-\udfff<>:"|?*]|^[\s.#,;]+|[\s,;]+$')
_LONGEST_STEM = 230  # bytes; file systems allow 255 for a name


def write_dataset(
    splits: Mapping[str, Split], out: PathLike, to: str, *, copy_pictures: bool = True
) -> list[str]:
    """Write splits to a new folder, all or nothing. Returns notes on what could not be kept as it was."""
    require_choice("output format", to, LAYOUTS)
    names = iter(file_names([path for split in splits.values() for path in split.paths]))
    renamed = 0
    with _new_folder(Path(out)) as folder:
        for name, split in splits.items():
            pictures = [next(names) for _ in split.paths]
            renamed += sum(
                new != os.path.basename(old) for new, old in zip(pictures, split.paths, strict=True)
            )
            picture_folder, label_folder = (folder / place.format(split=name) for place in LAYOUTS[to])
            label_folder.mkdir(parents=True, exist_ok=True)
            for file, content in label_files(split, to, pictures):
                (label_folder / file).write_bytes(content)
            if copy_pictures:
                picture_folder.mkdir(parents=True, exist_ok=True)
                for path, picture in zip(split.paths, pictures, strict=True):
                    shutil.copyfile(path, picture_folder / picture)
            if to == "voc":
                (lists := folder / "ImageSets" / "Main").mkdir(parents=True, exist_ok=True)
                (lists / f"{name}.txt").write_bytes(
                    "".join(f"{_stem(picture)}\n" for picture in pictures).encode()
                )
        if to == "yolo":
            folders = {name: LAYOUTS[to][0].format(split=name) for name in splits}
            (folder / "data.yaml").write_bytes(
                yolo.encode_description(next(iter(splits.values())).names, folders)
            )
    notes = losses(list(splits.values()), to)
    if renamed:
        notes.append(f"{counted(renamed, 'picture')} got a new name, the old one being taken or unsafe")
    return notes


def label_files(split: Split, to: str, pictures: Sequence[str] | None = None) -> Iterator[tuple[str, bytes]]:
    """The name and content of each label file. The labels call the pictures by `pictures`."""
    require_choice("output format", to, LAYOUTS)
    pictures = pictures or file_names(split.paths)
    if to == "coco":
        yield "_annotations.coco.json", coco.encode(split, pictures)
    elif to == "csv":
        yield "_annotations.csv", table.encode(split, pictures)
    elif to == "voc":
        for sample, picture in zip(split, pictures, strict=True):
            yield f"{_stem(picture)}.xml", voc.encode(sample, split.names, picture)
    else:
        for index, (sample, picture) in enumerate(zip(split, pictures, strict=True)):
            if not sample.width:
                raise InputError(
                    f"{sample.path}: YOLO labels need the picture's size; name its folder with --images"
                )
            single = ~split.annotations.crowd[split.annotations.rows(index)]
            yield (
                f"{_stem(picture)}.txt",
                yolo.encode(replace(sample, boxes=sample.boxes[single], labels=sample.labels[single])),
            )


def file_names(paths: Sequence[str]) -> list[str]:
    """A name for each picture that has no folder in it, is safe on any system, and has a stem of its own."""
    names, taken = [], dict[str, int]()
    for path in paths:
        stem, suffix = os.path.splitext(re.split(r"[\\/]", path)[-1])
        if suffix.lower() not in PICTURE_SUFFIXES:
            stem, suffix = stem + suffix, ".jpg"
        unique = stem = _UNSAFE.sub("_", stem).encode()[:_LONGEST_STEM].decode(errors="ignore") or "picture"
        while fold(unique) in taken:
            taken[fold(stem)] += 1
            unique = f"{stem}-{taken[fold(stem)]}"
        taken[fold(unique)] = 1
        names.append(unique + suffix)
    return names


def _stem(name: str) -> str:
    return name.rpartition(".")[0]


def losses(splits: Sequence[Split], to: str) -> list[str]:
    """What the format `to` cannot hold of these splits, and what was done instead."""
    truths = [split.annotations for split in splits]
    crowd, difficult = (
        sum(int(truth.crowd.sum()) for truth in truths),
        sum(int(truth.difficult.sum()) for truth in truths),
    )
    outlined = sum(
        int((~np.isclose(truth.areas, box_area(truth.boxes), rtol=0.01, atol=1)).sum()) for truth in truths
    )
    used = set(np.concatenate([truth.labels for truth in truths]).tolist())
    crowds, difficults = (
        counted(crowd, "crowd region"),
        counted(difficult, "difficult box", "difficult boxes"),
    )
    possible = [
        (crowd, ("yolo",), f"has no iscrowd flag: {crowds} left out"),
        (crowd, ("voc",), f"has no iscrowd flag: {crowds} marked difficult"),
        (difficult, ("yolo",), f"has no difficult flag: {difficults} written as ordinary"),
        (difficult, ("coco",), f"has no difficult flag: {difficults} marked iscrowd"),
        (outlined, ("voc", "yolo", "csv"), f"has no area field: {counted(outlined, 'outline area')} lost"),
        (
            unused := len(splits[0].names) - len(used),
            ("voc", "csv"),
            f"has no class list: {counted(unused, 'class', 'classes')} without a box lost",
        ),
    ]
    return [f"{to} {loss}" for count, formats, loss in possible if count and to in formats]


def split_from_detections(found: Sequence[Detections], names: Sequence[str], name: str = "train") -> Split:
    """Detections of picture files as labels, for a person to correct."""
    boxes = np.concatenate([np.zeros((0, 4)), *(one.boxes for one in found)]).round(2)
    labels = np.concatenate([np.zeros(0, dtype=np.int64), *(one.labels for one in found)])
    no_flags = np.zeros(len(boxes), dtype=bool)
    truth = Annotations(np.cumsum([0, *map(len, found)]), boxes, labels, box_area(boxes), no_flags, no_flags)
    sizes = np.array([(one.width, one.height) for one in found], dtype=np.int64).reshape(-1, 2)
    return Split(
        name, names, [one.image or "picture" for one in found], range(1, len(found) + 1), sizes, truth
    )


def require_unused(out: Path) -> None:
    """Stop unless `out` is missing or an empty folder. What a killed writer left does not count."""
    if os.path.lexists(out) and not (out.is_dir() and set(out.iterdir()) <= {_workplace(out)}):
        raise InputError(f"{out}: already exists and is never overwritten; choose a new folder")


def _workplace(out: Path) -> Path:
    """Inside `out` if that exists: it may be the working folder or a mount, which cannot be replaced."""
    return out / scratch_name("", "folder") if out.is_dir() else out.parent / scratch_name(out.name, "folder")


@contextmanager
def _new_folder(out: Path) -> Iterator[Path]:
    """Yield a scratch folder whose content becomes `out`'s if the block succeeds."""
    try:
        require_unused(out)
        (workplace := _workplace(out)).mkdir(parents=True, exist_ok=True)
        with FileLock(workplace / "lock", timeout=0):
            try:
                require_unused(out)  # the lock's last holder may have just finished
                shutil.rmtree(scratch := workplace / "content", ignore_errors=True)
                scratch.mkdir()
                yield scratch
                if workplace.parent == out:
                    for child in list(scratch.iterdir()):
                        child.rename(out / child.name)
                else:
                    scratch.rename(out)
            finally:
                shutil.rmtree(workplace, ignore_errors=True)
    except Timeout as error:
        raise InputError(f"{out}: another job is writing to this folder") from error
    except OSError as error:
        raise InputError(f"{out}: cannot be written ({error})") from error
