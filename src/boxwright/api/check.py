"""`check`: what a data set holds, and what is wrong with it."""

from boxwright.core.files import PathLike
from boxwright.datasets.dataset import Dataset
from boxwright.datasets.inspection import CheckResult, inspect
from boxwright.datasets.open import open_dataset


def check(
    data: PathLike | Dataset,
    *,
    report: PathLike | None = None,
    format: str | None = None,
    images: PathLike | None = None,
) -> CheckResult:
    """Count a data set's pictures and boxes, and list every repair, broken file and duplicate."""
    dataset = open_dataset(data, format=format, images=images)
    result = inspect(dataset)
    if report is not None:
        from boxwright.report.data_page import write_check_report

        write_check_report(report, dataset, result)
    return result
