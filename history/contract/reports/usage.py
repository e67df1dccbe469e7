"""The quota that was held."""

from collections.abc import Sequence
from typing import ClassVar

from history.contract.question import Question
from history.contract.reports.report import (
    WORKLOAD_GROUPS,
    Report,
    WorkloadReportQuery,
    report_to_csv,
)


class UsageQuery(WorkloadReportQuery, kw_only=True, frozen=True):
    # Usage is always by resource, so naming it changes nothing.
    GROUPS: ClassVar[Sequence[str]] = (*WORKLOAD_GROUPS, "resource")


USAGE = Question(
    "reportUsage",
    "/reports/usage",
    "The quota that was held, in resource-seconds",
    UsageQuery,
    Report,
    report_to_csv,
)
