"""Finding the picture that a label file, or a row of a list, means."""

import os
import re
from collections import Counter
from functools import partial
from urllib.parse import unquote

from boxwright.datasets.draft import Draft
from boxwright.datasets.inventory import Inventory, fold, is_inside, label_key, stem_key
from boxwright.datasets.split_names import SPLITS, shared_start, split_of_path

_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}(-|__)")  # Label Studio puts this before a file's name
_SEPARATORS = re.compile(r"[\\/]")


class PictureFinder:
    """Looks pictures up by name. Of several with one name, it takes the one placed most like the label."""

    def __init__(self, inventory: Inventory, within: str | None = None) -> None:
        self.inventory, self.root = inventory, inventory.root
        self._namesakes = inventory.namesakes
        self.folders = {
            folder: pictures
            for folder, pictures in inventory.pictures.items()
            if within is None or is_inside(folder, within)
        }
        self.by_key: dict[str, str] = {}
        self.repeated: set[str] = set()  # keys that several folders have
        for pictures in self.folders.values():
            self.repeated |= pictures.keys() & self.by_key.keys()
            self.by_key |= pictures
        self._rankings: dict[tuple[str, str], list[dict[str, str]]] = {}

    def find(self, key: str, reference: str, source: str) -> str | None:
        """The picture with this key, which the file `source` calls `reference`."""
        path = self.by_key.get(key)
        if key in self.repeated:
            path = next(pictures[key] for pictures in self._ranked(source, reference) if key in pictures)
        if path in self._namesakes:
            name = _SEPARATORS.split(reference)[-1]
            return max(
                [path, *self._namesakes[path]],
                key=lambda other: (
                    os.path.basename(other) == name,
                    fold(os.path.basename(other)) == fold(name),
                ),
            )
        return path

    def find_reference(self, reference: str, source: str) -> str | None:
        """The picture that a name, path or address stands for."""
        if path := self.find(stem_key(reference), reference, source):
            return path
        plain = unquote(reference.partition("?d=")[2] or reference.partition("?")[0]).strip()
        key = stem_key(plain)
        for guess in (key, fold(plain), _UPLOAD_PREFIX.sub("", key), key.rpartition(".")[0]):
            if guess and (path := self.find(guess, plain, source)):
                return path
        return None

    def find_references(self, references: list[str], sources: list[str]) -> list[str | None]:
        """`find_reference` for many. A plain file name that only one picture has needs no search."""
        paths = [self.by_key.get(reference.lower().rpartition(".")[0]) for reference in references]
        has_rivals = bool(self.repeated or self._namesakes)
        return [
            path
            if path and not has_rivals and path.endswith(reference)
            else self.find_reference(reference, source)
            for path, reference, source in zip(paths, references, sources, strict=True)
        ]

    def affinity(self, source: str, reference: str, folder: str) -> tuple[int, ...]:
        """How well a picture folder suits a reference made in `source`; greater is better."""
        parts = fold(folder).split(os.sep)
        named = [part for part in _SEPARATORS.split(fold(reference))[:-1] if part not in ("", ".", "..")]
        home = fold(source).split(os.sep)
        split = split_of_path(folder, self.root)
        return (
            shared_start(parts[::-1], named[::-1]),
            split is not None and split == split_of_path(source, self.root),
            shared_start(parts, home),
            len(set(parts) & set(home)),
            not re.search("mask|segment|depth|thumb|visual|result|output", parts[-1]),
            -len(parts),
        )

    def _ranked(self, source: str, reference: str) -> list[dict[str, str]]:
        place = source, _folder_of(reference)
        if place not in self._rankings:
            order = sorted(self.folders, key=lambda folder: self.affinity(*place, folder), reverse=True)
            self._rankings[place] = [self.folders[folder] for folder in order]
        return self._rankings[place]


def pair(draft: Draft, finder: PictureFinder, per_picture: bool) -> list[str | None]:
    """Each entry's picture, or None."""
    if not finder.by_key:
        return [None] * len(draft)
    if per_picture:
        sources = [file[: file.rfind(os.sep)] for file in draft.files]
        paths = list(map(partial(_pair_file, finder), draft.files, sources, draft.references))
    else:
        sources = list(draft.files)
        for entry, split in draft.stated_splits.items():  # as if the file had a part for each split
            sources[entry] += os.sep + split
        paths = finder.find_references(draft.references, sources)
    if finder.repeated or len(set(paths)) < len(paths):
        _keep_splits_apart(draft, finder, sources, paths)
    if len(finder.folders) > 1:
        _keep_folders_apart(draft, finder, sources, paths)
    return paths


def _keep_splits_apart(
    draft: Draft, finder: PictureFinder, sources: list[str], paths: list[str | None]
) -> None:
    """Where splits number their pictures alike, a missing one must not be borrowed from another split."""
    root, claims = finder.root, Counter(paths)
    for entry, (source, path) in enumerate(zip(sources, paths, strict=True)):
        if not path or ("/" in draft.references[entry] and path.endswith(draft.references[entry])):
            continue
        theirs = split_of_path(path[: path.rfind(os.sep)], root)
        if not finder.repeated:
            # `val.json` may well pick pictures from `train/`; a folder `val/` has pictures of its own.
            source = draft.files[entry].rpartition(os.sep)[0] if claims[path] > 1 else root
        if theirs in SPLITS and (ours := split_of_path(source, root)) in SPLITS and ours != theirs:
            paths[entry] = None


def _keep_folders_apart(
    draft: Draft, finder: PictureFinder, sources: list[str], paths: list[str | None]
) -> None:
    """Nor is a missing frame borrowed from another clip, if each clip's labels have a folder of their own."""
    links = [
        (source, _folder_of(reference), path[: path.rfind(os.sep)]) if path else None
        for source, reference, path in zip(sources, draft.references, paths, strict=True)
    ]
    closeness = {link: finder.affinity(*link)[:3:2] for link in set(links) if link}
    best_of_labels, best_of_folder = {}, {}
    for link in sorted(closeness, key=closeness.__getitem__):
        best_of_labels[link[:2]] = best_of_folder[link[2]] = closeness[link]
    borrowed = {
        link
        for link, near in closeness.items()
        if near < min(best_of_labels[link[:2]], best_of_folder[link[2]])
    }
    paths[:] = [None if link in borrowed else path for link, path in zip(links, paths, strict=True)]


def _folder_of(reference: str) -> str:
    return reference[: max(reference.rfind("/"), reference.rfind("\\")) + 1]


def _pair_file(finder: PictureFinder, file: str, folder: str, reference: str) -> str | None:
    """A label file's own name counts first, since the name inside it goes stale when pictures are renamed."""
    stem = file[len(folder) + 1 : file.rfind(".")]
    name = reference[max(reference.rfind("/"), reference.rfind("\\")) + 1 :] or stem
    return (
        finder.find(label_key(file), name, folder)
        or finder.find_reference(stem, folder)  # as in a.jpg.txt
        or (finder.find_reference(reference, folder) if reference else None)
    )
