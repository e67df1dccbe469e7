"""The report on Kueue's preemptions."""

from datetime import datetime

from msgspec.structs import replace

from history.answers.common import Reference, Wire
from history.answers.lives import Eviction
from history.answers.reports import Report, report_to_csv

INTERRUPTED = "interruptedResourceSeconds"


class PreemptionTotals(Wire):
    preemptions: int
    consistent: int
    undetermined: int
    violations: int
    # Workloads that were preempted more than once, and rings of Workloads that preempted one another.
    repeat_victims: int
    loops: int
    # By resource: what victims had held, from reservation to eviction, in the attempts that were cut short.
    interrupted_resource_seconds: dict[str, float]


class RepeatVictim(Wire):
    victim: Reference
    preemptions: int
    first_at: datetime
    last_at: datetime
    interrupted_resource_seconds: dict[str, float]


class Loop(Wire):
    """Workloads of which each preempted, directly or through the others, every other."""

    workloads: list[Reference]
    preemptions: int
    first_at: datetime
    last_at: datetime


class PreemptionReport(Report, kw_only=True):
    """The three lists are cut at 100, and `totals` has their full lengths."""

    totals: PreemptionTotals
    # The worst first.
    repeat_victims: list[RepeatVictim]
    loops: list[Loop]
    # The newest first.
    violations: list[Eviction]


def preemptions_to_csv(report: PreemptionReport) -> str:
    """With a column for each resource, so that a spreadsheet can add them up."""
    names = {f"{INTERRUPTED}.{each}": each for each in sorted(report.totals.interrupted_resource_seconds)}
    columns = [*(name for name in report.columns if name != INTERRUPTED), *names]
    items = [
        row | {name: row[INTERRUPTED].get(resource, 0.0) for name, resource in names.items()}
        for row in report.items
    ]
    return report_to_csv(replace(report, columns=columns, items=items))
