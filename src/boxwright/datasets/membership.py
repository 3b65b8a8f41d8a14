"""Which pictures make up each split, and which label entry speaks for each."""

import os
import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import groupby

from boxwright.core.messages import counted
from boxwright.datasets.draft import Draft
from boxwright.datasets.inventory import Inventory, is_inside, label_key, stem_key
from boxwright.datasets.nearby import holds_labels
from boxwright.datasets.pairing import PictureFinder
from boxwright.datasets.project import Project
from boxwright.datasets.split_names import SPLITS, TRAINVAL, split_of_name, split_of_path
from boxwright.datasets.text import LabelError, read_text

_LIST_NAME = re.compile(
    r"(\w*[_-])?(train|val|test)[a-z]*[_-]?(\d*|list|files|images|set)\.txt", re.IGNORECASE
)
_BACKGROUND_FOLDER = re.compile(r"backgrounds?|negatives?|neg|empty", re.IGNORECASE)


@dataclass
class Pairing:
    """A draft and the picture of each of its entries."""

    draft: Draft
    paths: list[str | None]
    per_picture: bool
    finder: PictureFinder


def listed_splits(
    inventory: Inventory, project: Project | None, pairing: Pairing, label_files: set[str]
) -> dict[str, list[str]]:
    """The splits that the description or list files such as `ImageSets/Main/val.txt` put each picture in."""
    places = list(project.places) if project else []
    described = {split for split, _ in places}
    places += [item for item in _list_files(inventory, label_files) if item[0] not in described]
    finder = pairing.finder
    stand_ins = (
        {} if finder.by_key or not places else {stem_key(path): path for path in pairing.paths if path}
    )
    listed: dict[str, list[str]] = defaultdict(list)
    for split, place in places:
        if os.path.isdir(place):
            # With `train: images` and `val: images/val`, the inner folder is not also train.
            inner = [other for _, other in places if other != place and is_inside(other, place)]
            inside = [
                folder
                for folder in finder.folders
                if is_inside(folder, place) and not any(is_inside(folder, other) for other in inner)
            ]
            paths = [path for folder in inside for path in finder.inventory.pictures_in(folder)]
        else:
            paths = _read_list(place, pairing, stand_ins)
        for path in paths:
            if split not in listed[path]:
                listed[path].append(split)
    return listed


def _list_files(inventory: Inventory, label_files: set[str]) -> list[tuple[str, str]]:
    """Split lists. Where a folder has plain ones, `cat_train.txt` and the like are VOC's lists by class."""
    by_folder: dict[str, list[tuple[str, str]]] = {}
    homes = [inventory.root]
    # Naming VOC's `Annotations` alone must not turn its test pictures into training ones.
    if holds_labels(inventory.root) and os.path.isdir(
        beside := f"{os.path.dirname(inventory.root)}{os.sep}ImageSets"
    ):
        inventory.add_tree(beside)
        homes.append(beside)
    for folder, paths in inventory.others[".txt"].items():
        if not any(is_inside(folder, home) for home in homes):
            continue
        matches = [_LIST_NAME.fullmatch(os.path.basename(path)) for path in paths if path not in label_files]
        named = [match for match in matches if match and split_of_name(match[0])]
        plain = [match for match in named if not match[1]] or named
        if plain:
            by_folder[folder] = [
                (split_of_name(match[0]) or "", os.path.join(folder, match[0])) for match in plain
            ]
    main = [folder for folder in by_folder if os.path.basename(folder).lower() == "main"]
    top = min((folder.count(os.sep) for folder in by_folder), default=0)
    chosen = main or [folder for folder in by_folder if folder.count(os.sep) == top]
    return [item for folder in chosen for item in by_folder[folder]]


def _read_list(file: str, pairing: Pairing, stand_ins: dict[str, str]) -> list[str]:
    try:
        rows = [(line, row.strip(' \t",;')) for line, row in enumerate(read_text(file).splitlines(), 1)]
    except LabelError as error:
        pairing.draft.bad_file(error.file, error.cause, error.line)
        return []
    paths, missing = [], []
    for line, row in rows:
        if row and not row.startswith("#"):
            names = (row, row.split()[0])  # some lists have further columns
            found = (
                pairing.finder.find_reference(name, file) or stand_ins.get(stem_key(name)) for name in names
            )
            if path := next(filter(None, found), None):
                paths.append(path)
            else:
                missing.append((line, row))
    for line, row in missing if paths else ():  # a file that names no picture at all is no list
        pairing.draft.note(file, "missing-picture", f"the listed picture {row[:200]!r} was not found", line)
    return paths


def add_backgrounds(pairing: Pairing, listed: dict[str, list[str]]) -> None:
    """Give an entry to each picture that lies among labelled ones but has no label file."""
    draft, used, inventory = pairing.draft, set(pairing.paths), pairing.finder.inventory
    if not inventory.namesakes and all(
        used.issuperset(found.values()) for found in pairing.finder.folders.values()
    ):
        return
    folders = {path[: path.rfind(os.sep)] for path in used if path}
    labelled_splits = {split for path in used if path in listed for split in listed[path]}
    broken = {key for key in map(label_key, draft.broken_files) for key in (key, stem_key(key))}
    for folder in pairing.finder.folders:
        spare = [path for path in inventory.pictures_in(folder) if path not in used]
        among_labelled = folder in folders or _BACKGROUND_FOLDER.fullmatch(os.path.basename(folder))
        left_out = 0
        for path in spare:
            if stem_key(path) in broken:
                continue  # what it shows is unknown, so it is no background
            wanted = labelled_splits.intersection(listed[path]) if path in listed else among_labelled
            if pairing.per_picture and wanted and pairing.finder.folders[folder][stem_key(path)] not in used:
                draft.add_entry(path)
                pairing.paths.append(path)
                draft.note(path, "no-label-file", "has no label file, so it counts as background")
            else:
                left_out += 1
        if left_out and (among_labelled or split_of_path(folder, inventory.root)):
            draft.note(
                folder, "unlabelled-pictures", f"{counted(left_out, 'picture')} without labels left out"
            )


def assign_splits(pairing: Pairing, listed: dict[str, list[str]]) -> dict[str, list[int]]:
    """The entries of each split. Lists decide first, then the label file, then file and folder names."""
    draft, root = pairing.draft, pairing.finder.root
    groups: dict[str | None, list[int]] = defaultdict(list)
    # Neighbouring entries nearly always share their folders, so names are judged once for a whole run.
    sources = [file[: file.rfind(os.sep)] for file in draft.files] if pairing.per_picture else draft.files
    folders = [path and path[: path.rfind(os.sep)] for path in pairing.paths]
    named = {folder: split_of_path(folder, root) for folder in pairing.finder.folders.keys() & folders}
    if draft.as_written or len(set(named.values())) < 2:  # a name that all pictures share divides nothing
        named = {}
    stop = 0
    neighbours: dict[str, str] = {}  # where the labels of each folder's pictures are
    for (source, folder), run in groupby(zip(sources, folders, strict=True)):
        entries = range(stop, stop := stop + len(list(run)))
        if folder is None:
            continue
        neighbour = neighbours.setdefault(folder, source)
        is_background = draft.files[entries[0]] == pairing.paths[entries[0]]
        own = split_of_path(neighbour if is_background else source, root)
        by_name = own if own in SPLITS else named.get(folder) or own
        use_lists = listed and (pairing.per_picture or not (own or draft.as_written))
        if not use_lists and not draft.stated_splits:
            groups[by_name] += entries
            continue
        for entry in entries:
            in_lists = listed.get(pairing.paths[entry] or "") if use_lists else None
            for split in in_lists or (draft.stated_splits.get(entry, by_name),):
                groups[split].append(entry)
    groups = {split: _one_entry_each(pairing, entries) for split, entries in groups.items()}
    return _settle(pairing, groups) if len(groups) > 1 else {_plain(split): groups[split] for split in groups}


def _plain(split: str | None) -> str:
    return split if split in SPLITS else "train"


def _settle(pairing: Pairing, groups: dict[str | None, list[int]]) -> dict[str, list[int]]:
    """Place `trainval` and unassigned pictures, and undo splits that only repeat another."""
    draft, paths, root = pairing.draft, pairing.paths, pairing.finder.root
    splits = {split: groups.get(split, []) for split in SPLITS}
    members = {split: {paths[entry] for entry in entries} for split, entries in splits.items()}
    for copy, original in (("val", "train"), ("test", "train"), ("test", "val")):
        if members[copy] and members[copy] == members[original]:
            draft.note(
                root, "repeated-split", f"{copy} has the very pictures of {original}, so it is not used"
            )
            splits[copy], members[copy] = [], set()
    placed = set().union(*members.values())
    splits["train"] = splits["train"] + [
        entry for entry in groups.get(TRAINVAL, []) if paths[entry] not in placed
    ]
    placed.update(paths[entry] for entry in splits["train"])
    loose = [entry for entry in groups.get(None, []) if paths[entry] not in placed]
    # Beside `car/` and `bus/`, a folder `train/` holds a class and is no split.
    if not splits["train"] or ("train" in draft.classes and not splits["val"] and not splits["test"]):
        splits["train"] = splits["train"] + loose
    else:
        for folder, count in Counter(os.path.dirname(paths[entry] or "") for entry in loose).items():
            draft.note(folder, "in-no-split", f"{counted(count, 'picture')} in no split left out")
    return {split: sorted(entries) for split, entries in splits.items() if entries}


def _one_entry_each(pairing: Pairing, entries: list[int]) -> list[int]:
    """Where several label files describe one picture, keep the one that suits it best."""
    draft, paths = pairing.draft, pairing.paths
    if len(set(map(paths.__getitem__, entries))) == len(entries):
        return entries

    def suitability(entry: int) -> tuple[object, ...]:
        file, path = draft.files[entry], paths[entry] or ""
        if not pairing.per_picture:
            fit = pairing.finder.ranking.affinity(file, draft.references[entry], os.path.dirname(path))
            return "instances" in os.path.basename(file), path.endswith(draft.references[entry]), fit
        return label_key(file) == stem_key(path), pairing.finder.ranking.affinity(
            os.path.dirname(file), "", os.path.dirname(path)
        )

    best: dict[object, int] = {}
    passed_over: Counter[tuple[str, str]] = Counter()
    for entry in entries:
        key = paths[entry], draft.ids[entry] if draft.as_written else None
        rival = best.setdefault(key, entry)
        if rival != entry:
            best[key], loser = (entry, rival) if suitability(entry) > suitability(rival) else (rival, entry)
            passed_over[draft.files[loser], draft.files[best[key]]] += 1
    for (file, winner), count in passed_over.items():
        message = f"not used for {counted(count, 'picture')} that {winner} also labels"
        draft.note(file, "labelled-twice", message)
    return sorted(best.values())
