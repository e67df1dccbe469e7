"""What became of the quota that was held."""

from history.contract.question import Question
from history.contract.reports.report import Report, nested_to_csv
from history.contract.reports.usage import UsageQuery

UPPER_BOUND = (
    "Interrupted and lost time are upper bounds: a job's own checkpoints cannot be seen, "
    "and one that resumes from them loses less."
)


class Goodput(Report, kw_only=True):
    note: str = UPPER_BOUND


def goodput_to_csv(report: Goodput) -> str:
    causes = sorted({cause for row in report.items for cause in row["lostByCause"]})
    return nested_to_csv(report, {"interruptedByCause": causes, "lostByCause": causes})


GOODPUT = Question(
    "reportGoodput",
    "/reports/goodput",
    "The quota that was held, by whether its work completed, was interrupted, failed or ran no Pod",
    UsageQuery,
    Goodput,
    goodput_to_csv,
)
