"""A data set and its findings as text for a terminal."""

import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from boxwright.core.messages import counted
from boxwright.datasets.dataset import Dataset, Finding
from boxwright.datasets.inspection import label_findings

_MOST_LINES = 6


def printable(text: str) -> str:
    """`text` with control characters spelled out, so that a name cannot steer the terminal."""
    return "".join(
        mark if mark.isprintable() or mark in "\u200c\u200d\u3000\xa0" else ascii(mark)[1:-1] for mark in text
    )


def describe(finding: Finding, root: Path) -> str:
    """One line about a finding, with paths given from the data set's folder."""
    text = finding.message if finding.file == str(root) else str(finding)
    return printable(text.replace(os.path.join(root, ""), ""))


def by_kind(findings: Sequence[Finding]) -> dict[str, list[Finding]]:
    """The findings of each kind, errors first."""
    kinds = defaultdict(list)
    for finding in sorted(findings, key=lambda finding: not finding.error):
        kinds[finding.kind].append(finding)
    return kinds


def summarise(dataset: Dataset) -> str:
    """A few lines on what was read and what is wrong with it. No picture is decoded."""
    shown = ", ".join(dataset.names[:8]) + (", ..." if len(dataset.names) > 8 else "")
    lines = [
        printable(
            f"{dataset.root}: {dataset.format}, {counted(len(dataset.names), 'class', 'classes')} ({shown})"
        )
    ]
    for name, split in dataset.items():
        lines.append(
            f"  {name}: {counted(len(split), 'picture')}, {counted(len(split.annotations.boxes), 'box', 'boxes')}"
        )
    kinds = list(by_kind([*dataset.findings, *label_findings(dataset)]).values())
    for first, *others in kinds[:_MOST_LINES]:
        more = f" (and {len(others):,} more like it)" if others else ""
        lines.append(f"  {'error' if first.error else 'note'}: {describe(first, dataset.root)}{more}")
    if len(kinds) > _MOST_LINES or any(len(findings) > 1 for findings in kinds):
        lines.append("  `boxwright check` lists every finding.")
    return "\n".join(lines)
