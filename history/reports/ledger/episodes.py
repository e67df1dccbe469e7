"""Starvation: a Workload waits for quota that is its queue's own, because other queues have borrowed it.

Every doubt counts against the finding. docs/reference/reports.md lists the rules.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from history.kubernetes.specs import NEVER_PREEMPT
from history.reports.ledger.accounts import Account
from history.reports.ledger.waiters import Request, Turns, Waiters, eligible_turns, reclaims
from history.reports.step_functions import PER_SECOND, Flags, Indices, StepFunction, spread, stacked, union

# Kinds arrive on separate streams, and Kueue needs a moment to act. Anything briefer is not counted.
SHORTEST = 2 * PER_SECOND
# A busy Kueue takes seconds to come back to a Workload that it may preempt for.
SHORTEST_IF_RECLAIMING = 10 * PER_SECOND

# Bounds the memory that a long backlog takes.
_PAIRS_AT_A_TIME = 1_000_000


class EpisodeTurns(NamedTuple):
    account: Account
    start: int
    end: int
    waiters: Waiters
    # The times when one of the waiters was starved in this account, and which of them make this episode.
    turns: Turns
    own: slice

    def starved(self) -> Iterator[tuple[str, Request, int, int]]:
        """Each with the Workload's UID, and a start and an end."""
        for who, start, end in zip(*(each[self.own].tolist() for each in self.turns), strict=True):
            yield self.waiters.uids[who], self.waiters.needs[self.waiters.need_of[who]], start, end


def find_episodes(accounts: Sequence[Account], waiters: Waiters, watched: StepFunction) -> list[EpisodeTurns]:
    """`accounts` are all those of one queue in one place. `watched` is 0 where changes may be missing."""
    contested = [account for account in accounts if account.root.has_borrowers]
    turns = eligible_turns(waiters, accounts[0].revisions)
    if not contested or not len(turns.who):
        return []
    deprivation = _Deprivation(accounts, contested, waiters, turns, watched)
    found: dict[Account, list[Turns]] = defaultdict(list)
    for who, parts in deprivation.pairs():
        for account, starved in deprivation.starved(who, parts):
            found[account].append(deprivation.runs(who[starved], parts[starved]))
    return [each for account, runs in found.items() for each in _join(account, waiters, Turns.joined(runs))]


class _Deprivation:
    """A queue's eligible Workloads, against the parts of the window in which some of its quota was away."""

    def __init__(
        self,
        accounts: Sequence[Account],
        contested: Sequence[Account],
        waiters: Waiters,
        turns: Turns,
        watched: StepFunction,
    ) -> None:
        """Parts are cut wherever a turn, the queue's quota or what its cohort has left changes."""
        queue, (self._who, starts, ends) = accounts[0], turns
        self._need_of = waiters.need_of
        unused = {each: np.maximum(0, each.nominal - each.used) for each in accounts}
        admits = queue.level(queue.setting(lambda each: each.admits)).plain()
        changes = [admits.times, watched.times, *(grid.times for grid in {each.grid for each in contested})]
        changes += [each.level(left).plain().times for each, left in unused.items() if each not in contested]
        changes += [each.parent.available_level.times for each in contested if each.parent]
        grid = union(starts, ends, *changes)
        parts = np.flatnonzero(stacked(grid, starts, ends))
        parts = parts[admits.at(grid[parts]) * watched.at(grid[parts]) > 0]
        moments = grid[parts]
        available = {account: account.available(moments) for account in contested}
        unused = {each: left[each.grid.parts_at(moments)] for each, left in unused.items()}
        away = [np.maximum(0, left) < unused[each] for each, left in available.items()]
        deprived = np.logical_or.reduce(away)

        self._starts, self._ends = grid[parts[deprived]], grid[parts[deprived] + 1]
        self._available = {account: left[deprived] for account, left in available.items()}
        self._unused = {account.slot: left[deprived] for account, left in unused.items()}
        self._firsts = np.searchsorted(self._starts, starts)
        self._counts = np.searchsorted(self._starts, ends) - self._firsts
        self._wants = {
            resource: np.array([need.units.get(resource, 0) for need in waiters.needs], np.float64)
            for resource in {resource for _, resource in self._unused}
        }
        self._can_use = {
            flavor: np.array([flavor in need.flavors for need in waiters.needs])
            for flavor in {flavor for flavor, _ in self._unused}
        }

    def pairs(self) -> Iterator[tuple[Indices, Indices]]:
        """Each Workload with each part that it waited through, in batches."""
        batch_of = np.cumsum(self._counts) // _PAIRS_AT_A_TIME
        for batch in np.split(np.arange(len(batch_of)), np.flatnonzero(np.diff(batch_of)) + 1):
            counts = self._counts[batch]
            yield np.repeat(self._who[batch], counts), spread(self._firsts[batch], counts)

    def starved(self, who: Indices, parts: Indices) -> Iterator[tuple[Account, Flags]]:
        """For each account, the pairs in which a request fits the queue's unused quota and is denied it."""
        needs = self._need_of[who]
        wants = {resource: units[needs] for resource, units in self._wants.items()}
        can_use = {flavor: flags[needs] for flavor, flags in self._can_use.items()}
        fits = {flavor: np.ones(len(who), np.bool_) for flavor in can_use}
        for (flavor, resource), unused in self._unused.items():
            fits[flavor] &= wants[resource] <= unused[parts]
        entitled = np.ones(len(who), np.bool_)
        for resource, units in wants.items():
            flavors = [flavor for flavor in fits if (flavor, resource) in self._unused]
            known = np.logical_or.reduce([can_use[flavor] for flavor in flavors])
            fits_known = np.logical_or.reduce([can_use[flavor] & fits[flavor] for flavor in flavors])
            # Kueue names only the flavors of the resources that it is short of. Any other must do.
            fits_all = np.logical_and.reduce([fits[flavor] for flavor in flavors])
            entitled &= (units == 0) | np.where(known, fits_known, fits_all)
        for account, available in self._available.items():
            flavor, resource = account.slot
            denied = wants[resource] > np.maximum(0, available[parts])
            yield account, entitled & can_use[flavor] & fits[flavor] & denied

    def runs(self, who: Indices, parts: Indices) -> Turns:
        """Joins each Workload's adjoining parts."""
        starts, ends = self._starts[parts], self._ends[parts]
        breaks = np.ones(len(who) + 1, np.bool_)
        breaks[1:-1] = (who[1:] != who[:-1]) | (starts[1:] != ends[:-1])
        return Turns(who[breaks[:-1]], starts[breaks[:-1]], ends[breaks[1:]])


def _join(account: Account, waiters: Waiters, turns: Turns) -> Iterator[EpisodeTurns]:
    """Turns that overlap or adjoin make one episode, which counts if it is long enough."""
    if not len(turns.who):
        return
    turns = turns.where(np.argsort(turns.starts))
    furthest = np.maximum.accumulate(turns.ends)
    firsts = np.flatnonzero(np.append(True, turns.starts[1:] > furthest[:-1]))
    pasts = np.append(firsts[1:], len(furthest))
    starts, ends = turns.starts[firsts], furthest[pasts - 1]
    shortest = account.setting(lambda each: SHORTEST_IF_RECLAIMING if reclaims(each) else SHORTEST)
    counted = ends - starts >= account.level(shortest).at(starts)
    for start, end, first, past in np.array([starts, ends, firsts, pasts]).T[counted].tolist():
        yield EpisodeTurns(account, start, end, waiters, turns, slice(first, past))


def explain(policy: str, episode: EpisodeTurns) -> str:
    """`policy` is the starved queue's reclaimWithinCohort."""
    if policy == NEVER_PREEMPT:
        return "The queue never takes its quota back: reclaimWithinCohort is Never."
    if all(need.cause == "preemption" for _, need, _, _ in episode.starved()):
        return "Kueue was preempting for the queue, but the victims took over a minute to stop."
    if policy == "LowerPriority":
        return (
            "The queue takes its quota back only from lower priorities: reclaimWithinCohort is LowerPriority."
        )
    return (
        f"The queue may take its quota back (reclaimWithinCohort is {policy}), but Kueue had not yet done so."
    )


def borrowing_from(starved: Account) -> Iterator[tuple[Account, StepFunction]]:
    """The other queues whose borrowing reaches a cohort that they share with this one, and how much does."""
    shared = starved
    while shared.parent:
        for sibling in shared.parent.children:
            if sibling is not shared:
                yield from _borrowers(sibling, [])
        shared = shared.parent


def _borrowers(account: Account, cohorts: list[Account]) -> Iterator[tuple[Account, StepFunction]]:
    if not account.borrowed.any():
        return
    for child in account.children:
        yield from _borrowers(child, [*cohorts, account])
    if not account.children:
        top = (cohorts or [account])[0]
        amounts = [each.borrowed[each.grid.parts_at(top.grid.moments)] for each in (*cohorts, account)]
        yield account, top.level(np.minimum.reduce(amounts)).plain()
