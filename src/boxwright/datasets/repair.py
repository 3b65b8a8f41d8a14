"""The one repair step after every reader: true sizes, upright pixels, and no impossible or repeated boxes."""

import numpy as np
from numpy.typing import NDArray

from boxwright.core.errors import InputError
from boxwright.datasets.dataset import Finding
from boxwright.datasets.draft import (
    AREA,
    CORNERS,
    CROWD,
    DIFFICULT,
    ENTRY,
    FRACTIONS,
    LABEL,
    LINE,
    X1,
    X2,
    Y1,
    Y2,
    Draft,
)
from boxwright.media.headers import read_header

Table = NDArray[np.float64]  # rows of `BOX_COLUMNS`
_LARGEST_FRACTION = 1.1
_ROUNDING = 0.01  # pixels by which a corner may stray outside only because it was written with few digits


def read_headers(draft: Draft, paths: list[str | None]) -> NDArray[np.int64]:
    """Each entry's stored width, height and orientation, or zeros. Unreadable pictures become findings."""
    values: list[int] = []
    for path in paths:
        try:
            values += read_header(path) if path else (0, 0, 0)
        except InputError as error:
            values += (0, 0, 0)
            draft.findings.append(Finding.unreadable(str(path), error))
    return np.array(values, dtype=np.int64).reshape(-1, 3)


def recognise_fractions(draft: Draft, table: Table) -> None:
    """Scripts write fractions into formats meant for pixels. No real set has only one-pixel boxes."""
    if not len(table) or table[0, FRACTIONS] or table[0, CORNERS].max() > _LARGEST_FRACTION:
        return
    if table[:, CORNERS].max() <= _LARGEST_FRACTION and (table[:, CORNERS] % 1).any():
        table[:, FRACTIONS], table[:, AREA] = 1, np.nan
        message = "every box lies between 0 and 1, so boxes were read as fractions of their pictures"
        draft.note(draft.files[0], "assumed-layout", message)


def fit_to_pictures(draft: Draft, table: Table, headers: NDArray[np.int64]) -> NDArray[np.int64]:
    """Bring the boxes, in place, into the pixels of their upright pictures. Returns those pictures' sizes."""
    declared = np.array([draft.widths, draft.heights], dtype=np.float64).T
    declared[~((declared >= 1) & (declared < 2**31)).all(axis=1)] = 0
    declared = declared.round().astype(np.int64)
    stored, orientations = headers[:, :2], headers[:, 2]
    sizes = np.where(orientations[:, None] > 4, stored[:, ::-1], stored)
    sizes = np.where(sizes > 0, sizes, declared)

    entries = table[:, ENTRY].astype(np.int64)
    fractions = table[:, FRACTIONS] > 0
    if fractions.any():
        frame = np.where(declared > 0, declared, sizes)
        table[:, CORNERS] *= np.where(fractions[:, None], np.tile(frame, 2)[entries], 1)

    differing = np.flatnonzero((declared != sizes).any(axis=1) & (declared[:, 0] > 0))
    starts, stops = np.searchsorted(entries, [differing, differing + 1])
    for entry, start, stop in zip(differing.tolist(), starts.tolist(), stops.tolist(), strict=True):
        boxes, said, size = table[start:stop, CORNERS], declared[entry], sizes[entry]
        subject = (
            f"{draft.references[entry] or 'the picture'} is {size[0]}x{size[1]}, not {said[0]}x{said[1]}"
        )
        if orientations[entry] > 4 and (said == stored[entry]).all():
            boxes[:] = _turned(boxes, said, orientations[entry])
            draft.note(
                draft.files[entry], "turned-boxes", f"{subject}, once upright; its boxes turned with it"
            )
        elif fractions[start:stop].any() or _was_resized(boxes, said, size):
            boxes *= np.tile(size / said, 2)
            table[start:stop, AREA] *= np.prod(size / said)
            draft.note(draft.files[entry], "scaled-boxes", f"{subject}; its boxes were scaled to fit")
        else:
            draft.note(draft.files[entry], "wrong-size", f"{subject}; its boxes were left as they are")
    return sizes


def _turned(boxes: Table, stored: NDArray[np.int64], orientation: int) -> Table:
    """Boxes on the stored pixels of a picture with EXIF orientation 5 to 8, moved to the upright ones."""
    x1, y1, x2, y2 = boxes.T
    if orientation in (6, 7):
        y1, y2 = stored[1] - y2, stored[1] - y1
    if orientation in (7, 8):
        x1, x2 = stored[0] - x2, stored[0] - x1
    return np.stack([y1, x1, y2, x2], axis=1)


def _was_resized(boxes: Table, declared: NDArray[np.int64], size: NDArray[np.int64]) -> bool:
    """Whether the picture was resized after labelling, as opposed to its size being written wrongly."""
    reach = boxes[:, 2:].max(axis=0, initial=0)
    same_shape = abs(declared[0] * size[1] / (declared[1] * size[0]) - 1) < 0.01
    return bool((reach <= declared + 1).all() and (same_shape or (reach > size + 1).any()))


def repair_boxes(draft: Draft, table: Table, sizes: NDArray[np.int64]) -> Table:
    """Put corners in order, clip them, and drop boxes that are empty or repeated."""
    names = list(draft.classes)

    def report(rows: NDArray[np.bool_], kind: str, outcome: str) -> None:
        for row in table[rows].tolist():
            entry, corners = int(row[ENTRY]), ", ".join(f"{value:.6g}" for value in row[CORNERS])
            where = f" on {draft.references[entry]}" if draft.references[entry] else ""
            message = f"the {names[int(row[LABEL])]} box ({corners}){where} {outcome}"
            draft.note(draft.files[entry], kind, message, int(row[LINE]) or None)

    x1, y1, x2, y2 = (table[:, column] for column in (X1, Y1, X2, Y2))
    swapped = (x1 > x2) | (y1 > y2)
    if swapped.any():
        report(swapped, "swapped-corners", "had its corners swapped; put in order")
        x1[:], x2[:], y1[:], y2[:] = (
            np.minimum(x1, x2),
            np.maximum(x1, x2),
            np.minimum(y1, y2),
            np.maximum(y1, y2),
        )

    limits = np.where(sizes > 0, sizes, np.inf)
    entries = table[:, ENTRY].astype(np.int64)
    widths, heights = limits[:, 0][entries], limits[:, 1][entries]
    kept = (x2 > x1) & (y2 > y1)
    report(~kept, "empty-box", "has no area; dropped")
    outside = kept & ((x1 >= widths) | (y1 >= heights) | (x2 <= 0) | (y2 <= 0))
    report(outside, "outside-box", "lies outside the picture; dropped")
    kept &= ~outside
    strays = (np.minimum(x1, y1) < -_ROUNDING) | (np.maximum(x2 - widths, y2 - heights) > _ROUNDING)
    report(kept & strays, "clipped-box", "crosses the picture's edge; clipped")
    np.maximum(x1, 0, out=x1), np.maximum(y1, 0, out=y1)
    np.minimum(x2, widths, out=x2), np.minimum(y2, heights, out=y2)

    repeated = _repeated_rows(table) & kept
    report(repeated, "repeated-box", "is given twice; kept once")
    kept &= ~repeated
    return table if kept.all() else table[kept]


def _repeated_rows(table: Table) -> NDArray[np.bool_]:
    """Rows equal to an earlier one. Sorting a one-number digest first spares sorting whole rows."""
    columns = [ENTRY, LABEL, X1, Y1, X2, Y2, CROWD, DIFFICULT]
    digest = np.zeros(len(table))
    for weight, column in enumerate(columns, 2):
        digest += table[:, column] * np.log(weight + 0.5)
    ordered = np.sort(digest)
    shared = ordered[1:][ordered[1:] == ordered[:-1]]
    repeated = np.zeros(len(table), dtype=bool)
    if len(shared):
        suspects = np.flatnonzero(shared[np.searchsorted(shared, digest).clip(max=len(shared) - 1)] == digest)
        repeated[suspects] = True
        repeated[suspects[np.unique(table[suspects][:, columns], axis=0, return_index=True)[1]]] = False
    return repeated
