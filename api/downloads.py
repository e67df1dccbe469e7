"""What an answer is called as a file, and its units there."""

import csv
import io
import re
from datetime import UTC, datetime
from typing import Any

from history.contract.question import Query, Question
from history.contract.reports.preemptions import UNTIL_EVICTION
from history.reports.wording.amounts import hours_name, in_hours

# Of the fairness report. Its `starvedSeconds` are those of a clock.
_ALSO_OF_A_RESOURCE = ("nominalSeconds", "usedSeconds", "borrowedSeconds", "lentSeconds")
_LONGEST_SCOPE = 120


def disposition(how: str, question: Question[Any, Any], query: Query, answer: object, extension: str) -> str:
    """Such as fairness_east_20261101T000000Z_20261201T000000Z.csv, with the window as it was counted."""
    coverage = getattr(answer, "coverage", None)
    scope = ["+".join(coverage.clusters) if coverage else query.cluster]
    scope += [
        getattr(query, name, None) for name in ("namespace", "cluster_queue", *question.path_parameters)
    ]
    for word, name in (("made-by", "preemptor_cluster_queue"), ("by", "group_by")):
        scope += [f"{word}-{value}"] if (value := getattr(query, name, None)) else []
    since, until, at = (
        _stamp(getattr(answer, name, None) or getattr(query, name, None)) for name in ("since", "until", "at")
    )
    times = (
        [since, until] if since and until else [since and f"since-{since}", until and f"until-{until}", at]
    )
    parts = [question.path.rpartition("/")[2], "_".join(filter(None, scope))[:_LONGEST_SCOPE], *times]
    safe = re.sub(r"[^A-Za-z0-9._+-]", "-", "_".join(filter(None, parts)))
    return f'{how}; filename="{safe}.{extension}"'


def _stamp(moment: datetime | None) -> str:
    return f"{moment.astimezone(UTC):%Y%m%dT%H%M%SZ}" if moment else ""


def csv_in_hours(text: str) -> str:
    """A report's CSV, with resource-seconds in the hours that pages and tables show."""
    header, *rows = csv.reader(io.StringIO(text, newline=""))
    by_row = header.index("resource") if "resource" in header else None
    resources = [row[by_row] for row in rows] if by_row is not None else []
    own = {name: name.partition("ResourceSeconds.")[2] for name in header if not _is_group(name)}
    names = {each: hours_name(each, {*resources, *own.values()}) for each in {*resources, *own.values()}}
    for column, name in enumerate(header):
        if _is_group(name) or not (
            re.search(r"[rR]esourceSeconds|ByCause\.", name) or name in _ALSO_OF_A_RESOURCE
        ):
            continue
        header[column] = _in_hours(name, names[own[name]])
        for number, row in enumerate(rows):
            row[column] = (
                row[column] and f"{in_hours(own[name] or resources[number], float(row[column])):.9g}"
            )
    if by_row is not None:
        for row, unit in zip([header, *rows], ["unit", *map(names.get, resources)], strict=True):
            row.insert(by_row + 1, unit or "")
    written = io.StringIO()
    csv.writer(written).writerows([header, *rows])
    return written.getvalue()


def _is_group(column: str) -> bool:
    return column.startswith(("label:", "annotation:"))


def _in_hours(column: str, unit: str) -> str:
    figure, _, resource = column.partition("ResourceSeconds.")
    if resource:
        return f"{'heldUntilEviction' if column.startswith(UNTIL_EVICTION) else figure} ({unit})"
    return (
        re.sub("(?:Resource)?Seconds$", "ResourceHours", column)
        .replace("resourceR", "r")
        .replace("ByCause.", "ResourceHours.")
    )
