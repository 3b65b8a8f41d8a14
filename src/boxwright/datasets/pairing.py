"""Finding the picture that a label file, or a row of a list, means."""

import os
import re
from collections import Counter
from functools import partial
from urllib.parse import unquote

from boxwright.datasets.draft import Draft
from boxwright.datasets.folder_ranking import FolderRanking, folder_of
from boxwright.datasets.inventory import Inventory, fold, is_inside, label_key, stem_key
from boxwright.datasets.split_names import SPLITS, split_of_path

_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}(-|__)")  # Label Studio puts this before a file's name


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
        self.ranking = FolderRanking(self.folders, self.root)

    def find(self, key: str, reference: str, source: str) -> str | None:
        """The picture with this key, which the file `source` calls `reference`."""
        path = self.by_key.get(key)
        if key in self.repeated:
            folders = self.ranking.best_first(source, reference)
            path = next(self.folders[folder][key] for folder in folders if key in self.folders[folder])
        if path in self._namesakes:
            name = reference[len(folder_of(reference)) :]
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
        (source, folder_of(reference), path[: path.rfind(os.sep)]) if path else None
        for source, reference, path in zip(sources, draft.references, paths, strict=True)
    ]
    closeness = {link: finder.ranking.affinity(*link)[:3:2] for link in set(links) if link}
    best_of_labels, best_of_folder = {}, {}
    for link in sorted(closeness, key=closeness.__getitem__):
        best_of_labels[link[:2]] = best_of_folder[link[2]] = closeness[link]
    borrowed = {
        link
        for link, near in closeness.items()
        if near < min(best_of_labels[link[:2]], best_of_folder[link[2]])
    }
    paths[:] = [None if link in borrowed else path for link, path in zip(links, paths, strict=True)]


def _pair_file(finder: PictureFinder, file: str, folder: str, reference: str) -> str | None:
    """A label file's own name counts first, since the name inside it goes stale when pictures are renamed."""
    stem = file[len(folder) + 1 : file.rfind(".")]
    name = reference[len(folder_of(reference)) :] or stem
    return (
        finder.find(label_key(file), name, folder)
        or finder.find_reference(stem, folder)  # as in a.jpg.txt
        or (finder.find_reference(reference, folder) if reference else None)
    )
