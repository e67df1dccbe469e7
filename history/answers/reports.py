"""The answers of the reports."""

from datetime import datetime
from typing import Any

import msgspec

from history.answers.common import Coverage, Wire
from history.tabular import to_csv

Row = dict[str, Any]


class Report(Wire, kw_only=True):
    """Each row has the fields that `columns` names: `from` and `to` if there is a step, the `groupBy` keys,
    then the figures. `since` and `until` are the window as it was counted."""

    since: datetime | None
    until: datetime | None
    group_by: list[str]
    step: str | None
    timezone: str
    columns: list[str]
    items: list[Row]
    coverage: Coverage


def stamp(moment: datetime) -> str:
    """A time as a row holds it, the same before and after a trip through JSON."""
    text: str = msgspec.to_builtins(moment)
    return text


def report_to_csv(report: Report) -> str:
    """Each line stands alone: it has its period, and says whether all of that was watched."""
    window = {"from": report.since and stamp(report.since), "to": report.until and stamp(report.until)}
    columns = [*window, *(name for name in report.columns if name not in window)]
    complete: dict[tuple[str, str, str | None], bool] = {}
    lines = []
    for item in report.items:
        row = window | item
        scope = row["from"], row["to"], row.get("cluster")
        if scope not in complete:
            complete[scope] = is_covered(report, row)
        lines.append([*(row[name] for name in columns), complete[scope]])
    return to_csv([*columns, "coverageComplete"], lines)


def is_covered(report: Report, row: Row) -> bool:
    if report.coverage.complete or not report.coverage.gaps:
        return report.coverage.complete
    gaps = [gap for gap in report.coverage.gaps if row.get("cluster") in (None, gap.cluster)]
    if not report.step:
        return not gaps
    start, end = datetime.fromisoformat(row["from"]), datetime.fromisoformat(row["to"])
    # The last step is cut short where the record ends, though the question may have reached further.
    return not any(gap.end > start and (gap.start < end or end == report.until) for gap in gaps)
