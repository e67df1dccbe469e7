"""The two archives that most parts work on. Each is imported once, and a part gets its own copy."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import NamedTuple

from bench.baseline import baseline, kb_on_disk
from bench.rig import Rig, command, query, report
from bench.traffic import traffic
from tests.support.postgres import scratch_database

SMALL, LARGE = 10_000, 100_000


class Archive(NamedTuple):
    url: str
    # Of the recording.
    copies: int

    @property
    def workloads(self) -> int:
        return self.copies * traffic().workloads


@contextmanager
def archive(rig: Rig, workloads: int) -> Iterator[Archive]:
    original = imported(rig, workloads)
    with scratch_database(rig.server_url, copy_of=original.url) as url:
        yield original._replace(url=url)


@cache
def imported(rig: Rig, workloads: int) -> Archive:
    base = baseline(rig.server_url)
    made = Archive(
        rig.until_the_end.enter_context(rig.database()), traffic().copies_for(rig.scaled(workloads))
    )
    lines = map(traffic().lines, range(made.copies))
    cost = command("import", "-", "--database-url", made.url, feed=lines)
    judging = command("judge", "--database-url", made.url)
    rate, kb = made.copies * traffic().changes / cost.seconds, kb_on_disk(made.url) / made.workloads
    report(
        f"`import` from a pipe, {made.workloads:,} Workloads",
        f"{rate:,.0f} changes/s, {rate / base.changes_per_second:.1f} times the baseline; "
        f"{cost.peak_mib:.0f} MiB; {kb:.1f} KB a Workload, {kb / base.kb_per_workload:.1%} of the baseline",
    )
    report(
        f"`judge` of all that, {made.workloads:,} Workloads",
        f"{judging.seconds:,.0f} s, {judging.peak_mib:.0f} MiB",
    )
    # Autovacuum would get here within a minute, and meanwhile compete for the cores.
    query(made.url, "VACUUM ANALYZE")
    return made


def measure(rig: Rig) -> None:
    imported(rig, SMALL)
    imported(rig, LARGE)
