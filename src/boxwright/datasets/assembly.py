"""From a draft whose entries are paired with pictures to the finished data set."""

import os
import unicodedata
from dataclasses import replace
from itertools import compress, count
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from boxwright.core.annotations import Annotations
from boxwright.core.boxes import box_area
from boxwright.datasets.dataset import Dataset, Finding, Split
from boxwright.datasets.draft import AREA, CORNERS, CROWD, DIFFICULT, EMBEDDED, ENTRY, FRACTIONS, LABEL, Draft
from boxwright.datasets.inventory import Inventory
from boxwright.datasets.membership import Pairing, add_backgrounds, assign_splits, listed_splits
from boxwright.datasets.project import Project
from boxwright.datasets.repair import fit_to_pictures, read_headers, recognise_fractions, repair_boxes


def assemble(
    pairing: Pairing,
    format: str,
    inventory: Inventory,
    project: Project | None,
    *,
    need_pictures: bool,
    whole_folder: bool,
) -> Dataset:
    draft = pairing.draft
    found = list(pairing.paths)
    if not need_pictures:
        _stand_in_for_missing(pairing)
    listed = listed_splits(inventory, project, pairing, set(draft.files)) if whole_folder else {}
    if whole_folder:
        add_backgrounds(pairing, listed)
        found += pairing.paths[len(found) :]
    for entry in [entry for entry, path in enumerate(pairing.paths) if path is None]:
        wanted = repr(draft.references[entry]) if draft.references[entry] else "of this name"
        remark = f" ({EMBEDDED})" if entry in draft.embedded else ""
        message = f"no picture {wanted} was found{remark}; its labels are left out"
        draft.note(draft.files[entry], "missing-picture", message)

    if need_pictures and pairing.per_picture:
        _excuse_strays(pairing)

    table = draft.boxes()
    if (np.diff(table[:, ENTRY]) < 0).any():
        table = table[np.argsort(table[:, ENTRY], kind="stable")]
    headers = read_headers(draft, found) if any(found) else np.zeros((len(draft), 3), dtype=np.int64)
    if not draft.as_written:
        recognise_fractions(draft, table)
    sizes = fit_to_pictures(draft, table, headers)
    entries = table[:, ENTRY].astype(np.int64)
    usable = headers[:, 0] > 0 if need_pictures else _scalable(draft, entries[table[:, FRACTIONS] > 0], sizes)
    for entry in [*np.flatnonzero(~usable).tolist(), *_spoilt(draft, entries)]:
        pairing.paths[entry] = None
    members = assign_splits(pairing, listed)

    used = np.zeros(len(draft), dtype=bool)
    for chosen in members.values():
        used[chosen] = True
    if not used.all():
        table = table[used[entries]]
    # A predictions file must score as it does with COCO's own tools, which take every box as it is.
    if not draft.as_written:
        table = repair_boxes(draft, table, sizes)

    if not pairing.per_picture and len(draft.class_ids) > 1:  # a file that was passed over adds no classes
        in_use = set(compress(draft.files, used.tolist()))
        draft.class_ids = {file: ids for file, ids in draft.class_ids.items() if file in in_use}
    names, labels = _classes(draft, table[:, LABEL].astype(np.int64))
    boxes = np.ascontiguousarray(table[:, CORNERS])
    offsets = np.searchsorted(table[:, ENTRY], np.arange(len(draft) + 1))
    areas = np.where(np.isnan(table[:, AREA]), box_area(boxes), table[:, AREA])
    everything = Annotations(offsets, boxes, labels, areas, table[:, CROWD] > 0, table[:, DIFFICULT] > 0)
    splits = {
        name: _split(name, chosen, pairing, names, sizes, everything) for name, chosen in members.items()
    }
    class_ids = next(iter(splits.values())).class_ids if splits else []
    findings = [*inventory.findings, *(project.findings if project else []), *draft.findings]
    return Dataset(Path(inventory.root), format, names, class_ids, splits, findings)


def _stand_in_for_missing(pairing: Pairing) -> None:
    """Where no picture was found, the path at which the labels expect it takes its place."""
    draft = pairing.draft
    folders = {file: file[: file.rfind(os.sep) + 1] for file in set(draft.files)}
    pairing.paths = [
        path or (file[: file.rfind(".")] + ".jpg" if pairing.per_picture else folders[file] + reference)
        for path, file, reference in zip(pairing.paths, draft.files, draft.references, strict=True)
    ]


def _excuse_strays(pairing: Pairing) -> None:
    """A broken text file with no picture may be no label file at all, and costs nothing: a note is enough."""
    draft = pairing.draft
    strays = {file for file, path in zip(draft.files, pairing.paths, strict=True) if path is None}
    for file in draft.broken_files:
        if not pairing.finder.find_reference(os.path.splitext(file)[0], os.path.dirname(file)):
            strays.add(file)
    draft.findings = [
        replace(one, error=False) if one.file in strays and one.file.lower().endswith(".txt") else one
        for one in draft.findings
    ]


def _spoilt(draft: Draft, entries_of_boxes: NDArray[np.int64]) -> list[int]:
    """Entries with broken boxes and no other. They show something, so they must not pass for background."""
    return sorted(draft.damaged - set(entries_of_boxes.tolist())) if draft.damaged else []


def _scalable(draft: Draft, in_fractions: NDArray[np.int64], sizes: NDArray[np.int64]) -> NDArray[np.bool_]:
    """The entries whose boxes can be given in pixels."""
    usable = np.ones(len(draft), dtype=bool)
    for entry in np.unique(in_fractions[sizes[in_fractions, 0] == 0]).tolist():
        usable[entry] = False
        message = (
            "its boxes are fractions of a picture that was not found; name the pictures' folder with --images"
        )
        draft.findings.append(Finding(draft.files[entry], "missing-picture", message, error=True))
    return usable


def _classes(draft: Draft, labels: NDArray[np.int64]) -> tuple[list[str], NDArray[np.int64]]:
    """Declared classes in their order, then the other classes in use by name; and the labels to match."""
    draft.class_ids = {
        file: {_plain(name): _writable(id) if isinstance(id, str) else id for name, id in ids.items()}
        for file, ids in draft.class_ids.items()
    }
    declared = dict.fromkeys(name for ids in draft.class_ids.values() for name in ids)
    read = list(map(_plain, draft.classes))
    in_use = set(compress(read, np.bincount(labels).tolist())) - declared.keys()
    names = [*declared, *sorted(in_use, key=lambda name: (len(name) if name.isdecimal() else 1 << 30, name))]
    positions = {name: position for position, name in enumerate(names)}
    return names, np.array([positions.get(name, -1) for name in read], dtype=np.int64)[labels]


def _plain(name: str) -> str:
    """One spelling for names that look the same, whether accents and spaces were typed or pasted."""
    return name if name.isascii() else unicodedata.normalize("NFC", _writable(name)).replace("\xa0", " ")


def _writable(text: str) -> str:
    """JSON and YAML can spell half a character, as in a name cut within an emoji. No file can hold that."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _split(
    name: str,
    entries: list[int],
    pairing: Pairing,
    names: list[str],
    sizes: NDArray[np.int64],
    everything: Annotations,
) -> Split:
    draft = pairing.draft
    paths = [pairing.paths[entry] or "" for entry in entries]
    ids = [draft.ids[entry] for entry in entries]
    if None in ids:
        ids = [_stem(path) if given is None else given for given, path in zip(ids, paths, strict=True)]
    class_ids = _class_ids(
        names, [draft.class_ids.get(draft.files[entries[0]], {}), *draft.class_ids.values()]
    )
    annotations = everything if len(entries) == len(everything) else everything.subset(entries)
    return Split(name, names, paths, ids, sizes[entries], annotations, class_ids)  # type: ignore[arg-type]


def _class_ids(names: list[str], declarations: list[dict[str, int | str]]) -> list[int | str]:
    """A different id for each class: the first that is declared for it and still free, or else a new one."""
    owners: dict[int | str, str] = {}
    ids: dict[str, int | str] = {}
    for declared in declarations:
        for name, id in declared.items():
            if name not in ids and owners.setdefault(id, name) == name:
                ids[name] = id
    spare = count(max((id + 1 for id in owners if isinstance(id, int)), default=0))
    return [ids[name] if name in ids else next(spare) for name in names]


def _stem(path: str) -> str:
    name = path[path.rfind(os.sep) + 1 :]
    return name.rpartition(".")[0] or name
