"""The fairness report."""

from collections import defaultdict
from collections.abc import Iterator
from heapq import nlargest
from itertools import pairwise

from msgspec.structs import asdict

from history.contract.fairness import Fairness, FairnessQuery, QuotaChange
from history.contract.steps import check_rows
from history.reports.fairness import FIGURES, Member, figures_by_step
from history.reports.starvation import EpisodeTurns
from history.reports.step_functions import moment_of, times_of
from store.queries.reading.reader import Reader
from store.queries.reporting.accounts import RIGHTS, kinds_that_matter
from store.queries.reporting.frame import Frame
from store.queries.reporting.groups import columns_of, in_order
from store.queries.reporting.ledgers import Ledger, ledgers
from store.queries.starvation import describe

_EPISODES_SHOWN = 100


def report_fairness(reader: Reader, query: FairnessQuery) -> Fairness:
    reader.require(*RIGHTS)
    frame = Frame(reader, query)
    columns = [*columns_of(query.groups), "resource"]
    groups: dict[tuple[str | None, ...], list[Member]] = defaultdict(list)
    episodes: list[tuple[Ledger, EpisodeTurns]] = []
    changes: list[QuotaChange] = []
    for ledger in ledgers(reader, frame.steps.edges, query):
        starved = defaultdict(list)
        for episode in ledger.episodes():
            starved[episode.account].append(episode)
            episodes.append((ledger, episode))
        for account in ledger.accounts:
            keys = {
                "cluster": ledger.cluster,
                "cohort": account.place.cohorts[-1] if account.place.cohorts else None,
                "clusterQueue": account.place.name,
                "flavor": account.slot[0],
                "resource": account.slot[1],
            }
            groups[tuple(keys[name] for name in columns)].append(
                Member(account, ledger.steps, starved[account])
            )
        changes += _quota_changes(ledger)
    rows, edges = [], times_of(frame.steps.edges)
    for key in sorted(groups, key=in_order):
        for step, figures in figures_by_step(groups[key], edges):
            rows.append((step, frame.period(step) | dict(zip(columns, key, strict=True)) | figures))
        check_rows(len(rows))
    items = [row for _, row in sorted(rows, key=lambda each: each[0])]
    report = frame.report([*columns, *FIGURES], items, kinds_that_matter(reader))
    longest = nlargest(_EPISODES_SHOWN, episodes, key=lambda each: _length(*each))
    return Fairness(
        **asdict(report),
        episode_count=len(episodes),
        episodes=describe(reader, longest),
        quota_changes=sorted(
            changes, key=lambda each: (each.at, each.cluster_queue, each.flavor, each.resource)
        ),
    )


def _length(ledger: Ledger, episode: EpisodeTurns) -> int:
    return min(episode.end, int(ledger.edges[-1])) - max(episode.start, int(ledger.edges[0]))


def _quota_changes(ledger: Ledger) -> Iterator[QuotaChange]:
    """Making or deleting a queue is not one."""
    shown = {(account.place.name, account.slot) for account in ledger.accounts}
    for queue, (flavor, resource) in shown:
        for earlier, later in pairwise(ledger.revisions[queue]):
            before, after = (each.node.quotas.get((flavor, resource)) for each in (earlier, later))
            amounts = before.nominal if before else None, after.nominal if after else None
            edited = amounts[0] != amounts[1] and not (earlier.node.implicit or later.node.implicit)
            if edited and ledger.edges[0] <= later.start < ledger.edges[-1]:
                yield QuotaChange(
                    at=moment_of(later.start),
                    cluster=ledger.cluster,
                    cluster_queue=queue,
                    flavor=flavor,
                    resource=resource,
                    before=amounts[0],
                    after=amounts[1],
                )
