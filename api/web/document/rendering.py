"""Lays an audit out for print. The document loads nothing, and runs no script."""

import json
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import jinja2

from api.web.wording import clock
from history.contract.caveats import Caveats
from history.contract.reports.audit import Audit, ChangeAndWaits, Objective, Result
from history.contract.reports.report import Row
from history.journal.chain import Head
from history.journal.checkpoints import write_checkpoint
from history.kubernetes.quantities import format_quantity
from history.reports.audit import wording
from history.reports.audit.totals import queue_totals
from history.reports.wording import amounts, money
from history.times import format_duration, parse_zone
from history.words import counted

POLICY = "default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'"
HEADLINES = {"met": "Objectives met", "breached": "Objectives breached", "inconclusive": "Inconclusive"}

_templates = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters |= {
    "duration": lambda seconds: "" if seconds is None else format_duration(seconds),
    "json": lambda value: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False),
    "counted": counted,
    "measure_name": wording.measure_name,
    "number": lambda count: f"{count:,}",
    "numeric": lambda header: f"{header}#",
    "setting": wording.setting_name,
    "percent": wording.percent,
}
_templates.globals |= {"amounts": amounts, "money": money, "wording": wording, "quantity": format_quantity}


class Score(NamedTuple):
    objective: Objective
    # The number of queues with each conclusion.
    queues: Counter[str]


def render_document(audit: Audit) -> str:
    zone = parse_zone(audit.timezone)
    local_clock = partial(clock, zone=zone)
    heads = {each.cluster: Head(each.seq, bytes.fromhex(each.link)) for each in audit.records}
    return _templates.get_template("audit.html").render(
        audit=audit,
        policy=POLICY,
        clock=local_clock,
        several=len(audit.records) > 1,
        caveats=Caveats([audit.coverage], local_clock),
        checkpoint=write_checkpoint(heads, audit.made_at).decode().strip(),
        scores=_scores(audit),
        results=_by_queue(audit.results),
        totals=queue_totals(audit.fairness.items, audit),
        by_resource=_by_resource,
        hours_table=hours_table,
        headline=HEADLINES[audit.conclusion],
        lost_by_cause=_lost_by_cause,
        makers=_makers(audit.changes),
    )


def _scores(audit: Audit) -> list[Score]:
    return [
        Score(objective, Counter(each.conclusion for each in audit.results if each.objective == objective))
        for objective in audit.objectives.items
    ]


def _by_queue(results: Sequence[Result]) -> dict[tuple[str, str], dict[str, Result]]:
    """Each queue's results, by the measure's name. The queues with a breach come first."""
    found: dict[tuple[str, str], dict[str, Result]] = defaultdict(dict)
    for each in results:
        found[each.cluster, each.cluster_queue][wording.measure_name(each.objective)] = each
    return dict(sorted(found.items(), key=lambda each: min(one.conclusion for one in each[1].values())))


def _by_resource(rows: Sequence[Row]) -> list[tuple[str, str, list[Row]]]:
    """Each resource with the name of its hours, the scarcest first."""
    resources = amounts.scarcest_first(row["resource"] for row in rows)
    return [
        (name, amounts.hours_name(name, resources), [row for row in rows if row["resource"] == name])
        for name in resources
    ]


def hours_table(rows: Sequence[Row], *names: str) -> list[list[str]]:
    """These figures of each row and then of their total, all with the same decimals."""
    table = [[row[name] for name in names] for row in rows]
    table.append([None if None in column else sum(column) for column in zip(*table, strict=True)])
    texts = iter(amounts.format_hours(rows[0]["resource"], [each for line in table for each in line]))
    return [[next(texts) for _ in names] for _ in table]


def _lost_by_cause(rows: Sequence[Row]) -> list[tuple[str, str]]:
    lost = sum((Counter(row["lostByCause"]) for row in rows), Counter[str]()).most_common()
    hours = amounts.format_hours(
        rows[0]["resource"], [sum(row["resourceSeconds"] for row in rows), *(seconds for _, seconds in lost)]
    )[1:]
    return [(cause, text) for (cause, _), text in zip(lost, hours, strict=True)]


def _makers(changes: Sequence[ChangeAndWaits]) -> list[list[ChangeAndWaits]]:
    """Objects that were made by one hand within a minute share a line."""
    found = defaultdict(list)
    for each in changes:
        if (change := each.change).type == "created":
            minute = change.at.replace(second=0, microsecond=0)
            found[minute, change.cluster, change.kind, change.actor, change.manager].append(each)
    return list(found.values())
