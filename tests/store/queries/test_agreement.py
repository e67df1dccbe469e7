"""Every surface gives the same figures for a window, and adjoining windows add up."""

import csv
import io
import random
import re
from datetime import datetime, timedelta
from itertools import pairwise

import psycopg
import pytest

from history.contract.decisions.evictions import PREEMPTIONS
from history.contract.reports.fairness import FAIRNESS
from history.contract.reports.preemptions import PREEMPTION_REPORT
from history.contract.reports.series import CLUSTER_QUEUE_USAGE
from history.contract.reports.usage import USAGE
from history.contract.reports.waits import WAITS
from store.maintenance.prune import prune
from tests.support.accounts import GPU
from tests.support.histories import RECORDINGS
from tests.support.pages import read, reader_of

PRUNED_BEFORE = datetime.fromisoformat("2026-12-25T10:52:00Z")
QUEUE = "robotics"
HELD = """
    SELECT sum(amount * date_part('epoch', least(ended_at, recorded_until, %(until)s)
                                           - greatest(started_at, %(since)s)))
    FROM reporting.usage JOIN reporting.clusters USING (cluster)
    WHERE period && tstzrange(%(since)s, least(%(until)s, recorded_until))
        AND resource = %(resource)s AND cluster_queue = %(queue)s"""
PREEMPTED = """
    SELECT count(*) FROM reporting.evictions
    WHERE preemption AND by = 'kueue' AND victim_queue = %(queue)s
        AND tstzrange(%(since)s, %(until)s) @> at"""
ADMITTED = """
    SELECT count(*), max(wait_seconds) FROM reporting.attempts JOIN reporting.clusters USING (cluster)
    WHERE cluster_queue = %(queue)s AND tstzrange(%(since)s, %(until)s) @> admitted_at
        AND admitted_at >= coalesce(pruned_before, '-infinity')"""


def total(rows, field):
    return sum(float(row[field]) for row in rows)


def figures(recorded, client, connection, since, until):
    """Of one queue. Each is first checked against every other surface that has it."""
    window = {"since": since, "until": until}
    scope = window | {"cluster_queue": QUEUE}
    given = window | {"queue": QUEUE, "resource": GPU}
    address = f"since={since:%FT%T.%fZ}&until={until:%FT%T.%fZ}&clusterQueue={QUEUE}"

    def lines(report, more=""):
        return csv.DictReader(
            io.StringIO(client.get(f"/api/v1/reports/{report}?{address}{more}&format=csv").text)
        )

    held = total(recorded.ask(USAGE, resource=GPU, **scope).items, "resourceSeconds")
    chart = recorded.ask(CLUSTER_QUEUE_USAGE, name=QUEUE, resource=GPU, points=7, **window)
    lengths = [(end - start).total_seconds() for start, end in pairwise(chart.times)]
    assert [
        total(lines("usage", f"&resource={GPU}&groupBy=workload"), "resourceSeconds"),
        total(recorded.ask(FAIRNESS, resource=GPU, **scope).items, "usedSeconds"),
        sum(used * length for each in chart.series for used, length in zip(each.used, lengths, strict=True)),
        connection.execute(HELD, given).fetchone()[0] or 0,
    ] == pytest.approx([held] * 4, abs=1e-3)

    preempted = recorded.ask(PREEMPTION_REPORT, **scope).totals.preemptions
    assert [
        len(recorded.items(PREEMPTIONS, by="kueue", **scope)),
        total(lines("preemptions"), "preemptions"),
        connection.execute(PREEMPTED, given).fetchone()[0],
        int(re.search(r"Preemptions[a-zA-Z ]* (\d+)", read(client, f"/audit?{address}").text)[1]),
    ] == [preempted] * 4

    waits = recorded.ask(WAITS, **scope).items
    admitted, longest = connection.execute(ADMITTED, given).fetchone()
    assert [total(waits, "admitted"), total(lines("waits"), "admitted")] == [admitted] * 2
    assert (waits[0]["toAdmissionMaxSeconds"] if waits else None) == pytest.approx(longest)
    return held, preempted, admitted


@pytest.mark.parametrize("pruned", [False, True])
@pytest.mark.thorough("False")
def test_surfaces_agree_on_random_windows(recording, new_history, pruned):
    recorded = (
        new_history().load(RECORDINGS / "busy-0.19/watch.jsonl.xz") if pruned else recording("busy-0.19")
    )
    if pruned:
        prune(recorded.database, "default", PRUNED_BEFORE)
    with reader_of(recorded) as client, psycopg.connect(recorded.url) as connection:
        # Edges that fall exactly on what is counted are where definitions differ.
        sql = "SELECT at FROM reporting.evictions WHERE victim_queue = %s ORDER BY 1"
        evictions = [at for (at,) in connection.execute(sql, [QUEUE])]
        sql = "SELECT admitted_at FROM reporting.attempts WHERE cluster_queue = %s ORDER BY 1"
        admissions = [at for (at,) in connection.execute(sql, [QUEUE])]
        chance, seen = random.Random(7), []
        for _ in range(2):
            anywhere = PRUNED_BEFORE + timedelta(seconds=chance.uniform(-200, 80))
            first, middle, last = sorted([chance.choice(evictions), chance.choice(admissions), anywhere])
            earlier, later, both = (
                figures(recorded, client, connection, *window)
                for window in ((first, middle), (middle, last), (first, last))
            )
            assert [sum(pair) for pair in zip(earlier, later, strict=True)] == pytest.approx(both)
            seen.append(both)
    assert all(map(any, zip(*seen, strict=True)))
    if pruned:
        check_the_whole_record(recorded)


def check_the_whole_record(recorded):
    report = recorded.ask(PREEMPTION_REPORT)
    assert (report.since, report.totals.preemptions) == (PRUNED_BEFORE, 16)
    manual = (RECORDINGS.parents[1] / "docs/reference/sql.md").read_text()
    with psycopg.connect(recorded.url) as connection:
        hours = dict(connection.execute(re.search(r"-- GPU-hours by namespace\n(.*?;)", manual, re.S)[1]))
    reported = recorded.ask(USAGE, resource=GPU, group_by="namespace").items
    assert hours == pytest.approx({row["namespace"]: row["resourceSeconds"] / 3600 for row in reported})
    assert round(sum(hours.values()), 3) == 0.743
