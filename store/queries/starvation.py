"""The starvation report, and the queues that are starved now."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from history.contract.starvation import Borrower, Episode, Starvation, StarvationQuery, StarvedWorkload
from history.contract.steps import check_rows
from history.contract.wire import Reference
from history.kubernetes.specs import to_units
from history.reports.ledger import Account
from history.reports.starvation import EpisodeTurns, borrowing_from, explain
from history.reports.step_functions import PER_SECOND, moment_of, union
from history.times import TICK
from store.queries.reading.reader import Reader
from store.queries.reading.references import references
from store.queries.reporting.accounts import RIGHTS, kinds_that_matter
from store.queries.reporting.frame import recorded_window
from store.queries.reporting.ledgers import Ledger, ledgers

_MOST_NAMED = 10


class StarvedQueue(NamedTuple):
    cluster: str
    cluster_queue: str
    flavor: str
    resource: str


def report_starvation(reader: Reader, query: StarvationQuery) -> Starvation:
    reader.require(*RIGHTS)
    window = recorded_window(reader, query.since, query.until)
    found = (
        [(ledger, each) for ledger in ledgers(reader, window, query) for each in ledger.episodes()]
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
        ledger = Ledger(reader, cluster, [horizon - TICK, horizon], StarvationQuery())
        starved += [
            StarvedQueue(cluster, each.account.place.name, *each.account.slot) for each in ledger.episodes()
        ]
    return sorted(starved)


def describe(reader: Reader, found: Sequence[tuple[Ledger, EpisodeTurns]]) -> list[Episode]:
    """Oldest first."""
    by_account: dict[tuple[Ledger, Account], list[EpisodeTurns]] = defaultdict(list)
    for ledger, episode in found:
        by_account[ledger, episode.account].append(episode)
    described = [each for key, episodes in by_account.items() for each in _describe(*key, episodes)]
    named = [each for episode in described for each in episode.workloads]
    known = references(reader, {(each.workload.cluster, each.workload.uid or "") for each in named})
    for each in named:
        each.workload = known.get((each.workload.cluster, each.workload.uid or ""), each.workload)
    return sorted(described, key=lambda each: (each.start, each.cluster, each.cluster_queue, each.flavor))


def _describe(ledger: Ledger, account: Account, episodes: list[EpisodeTurns]) -> list[Episode]:
    (flavor, resource), scale = account.slot, to_units(account.slot[1], 1)
    starts, ends = np.array([(each.start, each.end) for each in episodes]).clip(*ledger.edges[[0, -1]]).T
    edges = union(starts, ends)
    positions = np.searchsorted(edges, starts)
    borrowing = [
        (other.place.name, level.peaks(edges)[positions] / scale, level.integrals(edges)[positions] / scale)
        for other, level in borrowing_from(account)
    ]
    nominal, used = (account.level(each).at(starts) / scale for each in (account.nominal, account.used))
    described = []
    for index, (episode, start, end) in enumerate(zip(episodes, starts.tolist(), ends.tolist(), strict=True)):
        borrowers = [
            Borrower(name, float(peaks[index]), round(float(totals[index]), 9))
            for name, peaks, totals in borrowing
            if peaks[index]
        ]
        workloads = _workloads(ledger.cluster, episode, start, end)
        policy = account.revision_at(start).node.policy.reclaim_within_cohort
        described.append(
            Episode(
                cluster=ledger.cluster,
                cohort=account.place.cohorts[-1],
                cluster_queue=account.place.name,
                flavor=flavor,
                resource=resource,
                start=moment_of(start),
                end=moment_of(end),
                seconds=(end - start) / PER_SECOND,
                ongoing=episode.end > end or moment_of(end) == ledger.reader.horizon(ledger.cluster),
                nominal=float(nominal[index]),
                used=float(used[index]),
                reclaim_within_cohort=policy,
                explanation=explain(policy, episode),
                workload_count=len(workloads),
                workloads=workloads[:_MOST_NAMED],
                borrowers=sorted(borrowers, key=lambda each: -each.resource_seconds)[:_MOST_NAMED],
            )
        )
    return described


def _workloads(cluster: str, episode: EpisodeTurns, since: int, until: int) -> list[StarvedWorkload]:
    resource = episode.account.slot[1]
    lengths: Counter[tuple[str, int]] = Counter()
    for uid, need, start, end in episode.starved():
        if start < until and end > since:
            lengths[uid, need.units[resource]] += min(end, until) - max(start, since)
    return [
        StarvedWorkload(
            Reference(cluster=cluster, uid=uid, kind="Workload", resolution="unknown"),
            units / to_units(resource, 1),
            length / PER_SECOND,
        )
        for (uid, units), length in sorted(lengths.items(), key=lambda each: (-each[1], each[0]))
    ]
