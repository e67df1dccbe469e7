"""What the reports' tables share."""

import re
from datetime import datetime
from typing import Any

from cli.output.terminal import say
from cli.wiring.session import Session
from history.contract.reports.report import Report, Row
from history.contract.reports.starvation import Starvation

NO_USE = "No use of quota that matches is on record in this window."

_STEP_FORMATS = {"hour": "%Y-%m-%d %H:%M %Z", "day": "%Y-%m-%d", "month": "%Y-%m"}
# The other columns of a group are too much for a table.
_NOT_IN_TABLES = ("from", "to", "resource", "workloadUid", "ownerKind", "ownerName")


def say_window(session: Session, title: str, answer: Report | Starvation) -> None:
    """The line above a table, so that a printed report says what it covers."""
    caveats, whole = session.caveats(answer.coverage), answer.coverage.is_whole_before(answer.until)
    where = f" in {caveats.scope}" if caveats.has_several_clusters else ""
    window = f"{session.time(answer.since)} to {session.time(answer.until)} ({session.zone})"
    watched = "fully watched" if whole else "NOT fully watched"
    if caveats.filters:
        watched = "watched only in some namespaces" if whole else f"{watched}, and only in some namespaces"
    if whole and not answer.coverage.complete:
        watched += ", but the record ends there"
    say(f"{title}{where}, {window}, {watched}")
    say()


def step_name(session: Session, answer: Report, row: Row) -> str | None:
    if not answer.step:
        return None
    start = datetime.fromisoformat(row["from"]).astimezone(session.zone)
    return (start.replace(minute=0) if answer.step == "hour" else start).strftime(_STEP_FORMATS[answer.step])


class GroupColumns:
    """The columns that a table begins with: the step, and whatever precedes the report's first figure."""

    def __init__(self, session: Session, answer: Report, first_figure: str) -> None:
        self._session, self._answer = session, answer
        self._fields = [
            name for name in answer.columns[: answer.columns.index(first_figure)] if name != "resource"
        ]
        cluster_is_known = session.cluster and len(answer.group_by) > 1
        hidden = (*_NOT_IN_TABLES, "cluster") if cluster_is_known else _NOT_IN_TABLES
        self._shown = [name for name in self._fields if name not in hidden]
        self.headers = [(answer.step or "").upper(), *map(column_header, self._shown)]
        # An empty column is left out, so the word goes in the first that is shown.
        lead: list[str | None] = [] if answer.step else [None]
        self.total = [*lead, "TOTAL", *[" "] * len(self.headers)][: len(self.headers)]

    def key(self, row: Row) -> tuple[Any, ...]:
        return tuple(row[name] for name in self._fields)

    def cells(self, row: Row) -> list[str | None]:
        named = row | {"workload": row.get("ownerName") or row.get("workload")}
        return [
            step_name(self._session, self._answer, row),
            *(named[name] or "(none)" for name in self._shown),
        ]


def column_header(name: str) -> str:
    return name if ":" in name else re.sub("(?=[A-Z])", " ", name).upper()
