"""Which accounts make up each row of the fairness report, and what is listed beside the rows."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from heapq import nlargest
from itertools import pairwise

from history.contract.reports.fairness import QuotaChange
from history.contract.reports.report import Row
from history.contract.reports.steps import check_rows
from history.reports.groups import in_order
from history.reports.ledger.accounts import Account
from history.reports.ledger.cluster import Ledger
from history.reports.ledger.episodes import EpisodeTurns
from history.reports.ledger.figures import Member, figures_by_step
from history.reports.step_functions import Times, moment_of

_EPISODES_SHOWN = 100

Key = tuple[str | None, ...]
Ledgers = Sequence[tuple[Ledger, list[EpisodeTurns]]]


def fairness_cells(
    ledgers: Ledgers, columns: Sequence[str], edges: Times, *, whole_cohorts: bool
) -> list[tuple[int, Key, Row]]:
    """By step, and then by group. With `whole_cohorts`, a row is a cohort's account, not a sum of queues."""
    groups: dict[Key, list[Member]] = defaultdict(list)
    for ledger, episodes in ledgers:
        starved = defaultdict(list)
        for episode in episodes:
            starved[episode.account].append(episode)
        accounts = dict.fromkeys((each.parent or each) if whole_cohorts else each for each in ledger.accounts)
        for account in accounts:
            own = [episode for each in account.subtree for episode in starved[each]]
            values = _group_values(ledger.cluster, account)
            groups[tuple(values[name] for name in columns)].append(Member(account, ledger.steps, own))
    cells = []
    for key in sorted(groups, key=in_order):
        cells += [(step, key, figures) for step, figures in figures_by_step(groups[key], edges)]
        check_rows(len(cells))
    return sorted(cells, key=lambda cell: cell[0])


def _group_values(cluster: str, account: Account) -> dict[str, str | None]:
    place = account.place
    return {
        "cluster": cluster,
        "cohort": place.name if account.children else place.cohorts[-1] if place.cohorts else None,
        "clusterQueue": place.name,
        "flavor": account.slot[0],
        "resource": account.slot[1],
    }


def longest_episodes(ledgers: Ledgers) -> list[tuple[Ledger, EpisodeTurns]]:
    every = ((ledger, episode) for ledger, episodes in ledgers for episode in episodes)
    return nlargest(_EPISODES_SHOWN, every, key=lambda each: _length(*each))


def quota_changes(ledgers: Ledgers) -> list[QuotaChange]:
    changes = (each for ledger, _ in ledgers for each in _quota_changes(ledger))
    return sorted(changes, key=lambda each: (each.at, each.cluster_queue, each.flavor, each.resource))


def _length(ledger: Ledger, episode: EpisodeTurns) -> int:
    return min(episode.end, int(ledger.edges[-1])) - max(episode.start, int(ledger.edges[0]))


def _quota_changes(ledger: Ledger) -> Iterator[QuotaChange]:
    """Making or deleting a queue is not one."""
    shown = {(account.place.name, account.slot) for account in ledger.accounts}
    for queue, slot in shown:
        for earlier, later in pairwise(ledger.revisions[queue]):
            before, after = earlier.node.quotas.get(slot), later.node.quotas.get(slot)
            amounts = before.nominal if before else None, after.nominal if after else None
            edited = amounts[0] != amounts[1] and not (earlier.node.implicit or later.node.implicit)
            if edited and ledger.edges[0] <= later.start < ledger.edges[-1]:
                yield QuotaChange(
                    at=moment_of(later.start),
                    cluster=ledger.cluster,
                    cluster_queue=queue,
                    flavor=slot[0],
                    resource=slot[1],
                    before=amounts[0],
                    after=amounts[1],
                )
