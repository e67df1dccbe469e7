"""How long Workloads waited."""

from collections.abc import Sequence
from typing import ClassVar

from history.contract.question import Question
from history.contract.reports.report import (
    WORKLOAD_GROUPS,
    Report,
    WorkloadReportQuery,
    report_to_csv,
)


class WaitsQuery(WorkloadReportQuery, kw_only=True, frozen=True):
    GROUPS: ClassVar[Sequence[str]] = (*WORKLOAD_GROUPS, "cause")


WAITS = Question(
    "reportWaits",
    "/reports/waits",
    "How long workloads waited to be admitted, and then to run",
    WaitsQuery,
    Report,
    report_to_csv,
)
