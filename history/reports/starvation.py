"""Describes episodes of starvation: who waited, and who had borrowed."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from history.contract.reports.starvation import Borrower, Episode, StarvedWorkload
from history.contract.wire import Reference
from history.kubernetes.specs import to_units
from history.reports.ledger.accounts import Account
from history.reports.ledger.cluster import Ledger
from history.reports.ledger.episodes import EpisodeTurns, borrowing_from, explain
from history.reports.step_functions import PER_SECOND, moment_of, union

_MOST_NAMED = 10


def describe_episodes(found: Sequence[tuple[Ledger, EpisodeTurns]]) -> list[Episode]:
    """Oldest first. Their Workloads have only a UID."""
    by_account: dict[tuple[Ledger, Account], list[EpisodeTurns]] = defaultdict(list)
    for ledger, episode in found:
        by_account[ledger, episode.account].append(episode)
    described = [each for key, episodes in by_account.items() for each in _describe(*key, episodes)]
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
        policy = account.grid.revision_at(start).node.policy.reclaim_within_cohort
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
                ongoing=episode.end > end or moment_of(end) == ledger.horizon,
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
