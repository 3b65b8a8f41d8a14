"""A data set and its findings as text for a terminal."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence

from boxwright.core.files import PathLike
from boxwright.core.messages import abridged, counted, printable
from boxwright.datasets.dataset import Dataset, Finding
from boxwright.datasets.inspection import CheckResult, label_findings

_MOST_LINES = 8


def describe(finding: Finding, root: PathLike) -> str:
    """One line about a finding, with paths given from the data set's folder."""
    text = finding.message if finding.file == str(root) else str(finding)
    return printable(text.replace(os.path.join(root, ""), ""))


def by_kind(findings: Sequence[Finding]) -> dict[str, list[Finding]]:
    """The findings of each kind, errors first."""
    kinds = defaultdict(list)
    for finding in sorted(findings, key=lambda finding: not finding.error):
        kinds[finding.kind].append(finding)
    return kinds


def finding_lines(findings: Sequence[Finding], root: PathLike, most: int | None) -> Iterator[str]:
    """A line for each of the first `most` findings of every kind."""
    for kind, alike in by_kind(findings).items():
        for finding in alike[:most]:
            yield f"{'error' if finding.error else 'note'}: {describe(finding, root)}"
        if most is not None and len(alike) > most:
            yield f"      and {len(alike) - most:,} more of this kind ({kind})"


def split_line(name: str, pictures: int, boxes: int) -> str:
    return f"  {name}: {counted(pictures, 'picture')}, {counted(boxes, 'box', 'boxes')}"


def _title(root: PathLike, format: str, names: Sequence[str]) -> str:
    return printable(f"{root}: {format}, {counted(len(names), 'class', 'classes')}")


def summarise(dataset: Dataset) -> str:
    """A few lines on what was read and what is wrong with it. No picture is decoded."""
    lines = [f"{_title(dataset.root, dataset.format, dataset.names)} ({printable(abridged(dataset.names))})"]
    lines += [split_line(name, len(split), len(split.annotations.boxes)) for name, split in dataset.items()]
    findings = [*dataset.findings, *label_findings(dataset)]
    details = list(finding_lines(findings, dataset.root, 1))
    lines += [f"  {line}" for line in details[:_MOST_LINES]]
    if len(findings) > len(by_kind(findings)) or len(details) > _MOST_LINES:
        lines.append("  `boxwright check --all` lists every finding.")
    return "\n".join(lines)


def full_summary(result: CheckResult, most: int | None) -> str:
    """All that `check` found, with at most `most` findings of each kind."""
    counts, sizes = result.splits.values(), result.box_sizes
    rows = [
        ("pictures", [split.images for split in counts]),
        ("  without a box", [split.backgrounds for split in counts]),
        ("boxes", [split.boxes for split in counts]),
        *((f"  {printable(name)}", [split.classes[name] for split in counts]) for name in result.classes),
    ]
    table = [
        ("", [*result.splits, "all"]),
        *((name, [f"{n:,}" for n in (*row, sum(row))]) for name, row in rows),
    ]
    width = min(40, max(_width(name) for name, _ in table))
    lines = [_title(result.root, result.format, result.classes), ""]
    lines += [
        name + " " * (width - _width(name)) + "".join(f" {cell:>9}" for cell in cells)
        for name, cells in table
    ]
    lines += [
        "",
        f"Box sides: {sizes.smallest:g} to {sizes.largest:g} pixels, median {sizes.median:g}; "
        f"{sizes.small:,} small (under 32), {sizes.medium:,} medium, {sizes.large:,} large (96 and over)",
        "",
        *finding_lines(result.findings, result.root, most),
    ]
    shortened = most is not None and any(len(alike) > most for alike in by_kind(result.findings).values())
    total = f"{counted(len(result.findings), 'finding')}, {counted(len(result.errors), 'error')} among them"
    lines.append(
        f"{total}{'; --all lists them all' if shortened else ''}." if result.findings else "No findings."
    )
    return "\n".join([*lines, *(f"advice: {advice}" for advice in result.advice)])


def _width(text: str) -> int:
    """The terminal cells that `text` takes."""
    return sum(
        2 if unicodedata.east_asian_width(mark) in "WF" else not unicodedata.combining(mark) for mark in text
    )
