"""What became of the quota that was held."""

from msgspec.structs import replace

from history.contract.question import Question
from history.contract.reports.report import Report, report_to_csv
from history.contract.reports.usage import UsageQuery

UPPER_BOUND = (
    "Interrupted and lost time are upper bounds: a job's own checkpoints cannot be seen, "
    "and one that resumes from them loses less."
)
_BY_CAUSE = ("interruptedByCause", "lostByCause")


class Goodput(Report, kw_only=True):
    note: str = UPPER_BOUND


def goodput_to_csv(report: Goodput) -> str:
    """With a column for each cause, so that a spreadsheet can add them up."""
    causes = sorted({cause for row in report.items for cause in row["lostByCause"]})
    names = {f"{figure}.{cause}": (figure, cause) for figure in _BY_CAUSE for cause in causes}
    columns = [*(name for name in report.columns if name not in _BY_CAUSE), *names]
    items = [
        row | {name: row[figure].get(cause, 0.0) for name, (figure, cause) in names.items()}
        for row in report.items
    ]
    return report_to_csv(replace(report, columns=columns, items=items))


GOODPUT = Question(
    "reportGoodput",
    "/reports/goodput",
    "The quota that was held, by whether its work completed, was interrupted, failed or ran no Pod",
    UsageQuery,
    Goodput,
    goodput_to_csv,
)
