"""The starvation report, and the queues that are starved now."""

from collections.abc import Sequence
from typing import NamedTuple

from history.contract.reports.starvation import Episode, Starvation, StarvationQuery
from history.contract.reports.steps import check_rows
from history.reports.ledger.cluster import Ledger
from history.reports.ledger.episodes import EpisodeTurns
from history.reports.starvation import describe_episodes
from history.reports.window import recorded_window
from history.times import TICK
from store.queries.reading.reader import Reader
from store.queries.reading.references import references
from store.queries.reporting.accounts import RIGHTS, kinds_that_matter
from store.queries.reporting.ledgers import read_ledger, read_ledgers


class StarvedQueue(NamedTuple):
    cluster: str
    cluster_queue: str
    flavor: str
    resource: str


def report_starvation(reader: Reader, query: StarvationQuery) -> Starvation:
    reader.require(*RIGHTS)
    window = recorded_window(reader.records.values(), query.since, query.until)
    found = (
        [(ledger, each) for ledger, episodes in read_ledgers(reader, window, query) for each in episodes]
        if window
        else []
    )
    check_rows(len(found))
    since, until = window or (query.since, query.until)
    coverage = reader.coverage(kinds_that_matter(reader), query.since, query.until)
    return Starvation(since=since, until=until, items=describe(reader, found), coverage=coverage)


def starved_now(reader: Reader) -> list[StarvedQueue]:
    """At the end of each cluster's record. It reads only what is held and what is waiting then."""
    reader.require(*RIGHTS)
    starved = []
    for cluster in reader.clusters:
        horizon = reader.horizon(cluster)
        _, episodes = read_ledger(reader, cluster, [horizon - TICK, horizon], StarvationQuery())
        starved += [StarvedQueue(cluster, each.account.place.name, *each.account.slot) for each in episodes]
    return sorted(starved)


def describe(reader: Reader, found: Sequence[tuple[Ledger, EpisodeTurns]]) -> list[Episode]:
    """Oldest first."""
    described = describe_episodes(found)
    named = [each for episode in described for each in episode.workloads]
    known = references(reader, {(each.workload.cluster, each.workload.uid or "") for each in named})
    for each in named:
        each.workload = known.get((each.workload.cluster, each.workload.uid or ""), each.workload)
    return described
