"""Starvation: a Workload waits for quota that is its queue's own, because other queues have borrowed it.

Every doubt counts against the finding. docs/reports.md lists the rules.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from heapq import heappop, heappush
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from history.quota.specs import NEVER_PREEMPT
from history.reports.ledger import Account
from history.reports.levels import PER_SECOND, Flags, Indices, Level, Times, spread, stacked, union

# Kueue needs a moment to act, and kinds arrive on separate streams. Anything briefer is not counted.
SHORTEST = 2 * PER_SECOND
# Time for the victims of a Workload's own preemption to stop: twice a Pod's usual grace period.
RECLAIM_ALLOWANCE = 60 * PER_SECOND
# With any other cause a Workload is in its ClusterQueue's line, and may hold up a StrictFIFO queue.
CAUSES_OUT_OF_LINE = ("backoff", "admission-check", "gated", "missing-queue", "stopped-queue")

_STARVING_CAUSES = ("quota", "unevaluated", "preemption")
# Bounds the memory that a long backlog takes.
_PAIRS_AT_A_TIME = 1_000_000


class Need(NamedTuple):
    """What a Workload asks for, in Kueue's units, and the flavors that it is known to be able to use."""

    units: Mapping[str, int]
    flavors: frozenset[str]


class Waiter(NamedTuple):
    """A pending phase. It may begin before the window."""

    start: int
    end: int
    cause: str
    uid: str
    priority: int
    created_at: int
    need: Need


@dataclass
class Episode:
    account: Account
    start: int
    end: int
    # Each with the start and end of a time when it was starved.
    waiters: list[tuple[Waiter, int, int]] = field(default_factory=list)


def find_episodes(accounts: Sequence[Account], waiters: Sequence[Waiter], watched: Level) -> list[Episode]:
    """`accounts` are all those of one queue in one place. `watched` is 0 where changes may be missing."""
    contested = [account for account in accounts if account.root.has_borrowers]
    eligible = list(_eligible(accounts[0], waiters)) if contested else []
    if not eligible:
        return []
    line = _Line(accounts, contested, eligible, watched)
    found: dict[Account, list[tuple[Indices, Indices, Indices]]] = defaultdict(list)
    for who, parts in line.pairs():
        for account, starved in line.starved(who, parts):
            found[account].append(line.runs(who[starved], parts[starved]))
    return [
        episode
        for account, runs in found.items()
        for episode in _join(account, eligible, *map(np.concatenate, zip(*runs, strict=True)))
    ]


def _eligible(queue: Account, waiters: Sequence[Waiter]) -> Iterator[Waiter]:
    """Cut to the times when Kueue would have admitted them, had the quota been there."""
    window = int(queue.times[0]), int(queue.times[-1])
    strict = queue.level(queue.setting(lambda each: each.node.queueing_strategy == "StrictFIFO"))
    turns = [(waiter, waiter.start, waiter.end) for waiter in waiters]
    if strict.values.any():
        lenient = Level(strict.times, 1 - strict.values)
        turns = [*_during(turns, lenient), *_during(list(_heads(waiters)), strict)]
    for waiter, start, end in turns:
        if waiter.cause == "preemption":
            start = max(start, waiter.start + RECLAIM_ALLOWANCE)
        start, end = max(start, window[0]), min(end, window[1])
        if start < end and waiter.cause in _STARVING_CAUSES and waiter.need.flavors:
            yield Waiter(start, end, *waiter[2:])


def _during(turns: list[tuple[Waiter, int, int]], level: Level) -> Iterator[tuple[Waiter, int, int]]:
    starts, ends = level.spells()
    for since, until in zip(starts.tolist(), ends.tolist(), strict=True):
        yield from ((waiter, max(start, since), min(end, until)) for waiter, start, end in turns)


def _heads(waiters: Sequence[Waiter]) -> Iterator[tuple[Waiter, int, int]]:
    """Who was first in line, and when: the highest priority, then the oldest."""
    arrivals = sorted(range(len(waiters)), key=lambda index: -waiters[index].start)
    line: list[tuple[int, int, bool, int]] = []
    for start, end in pairwise(sorted({time for waiter in waiters for time in waiter[:2]})):
        while arrivals and waiters[arrivals[-1]].start <= start:
            waiter = waiters[index := arrivals.pop()]
            # Kueue orders by whole seconds. Of equals, the head is one that it has spoken of.
            heappush(
                line,
                (-waiter.priority, waiter.created_at // PER_SECOND, waiter.cause == "unevaluated", index),
            )
        while line and waiters[line[0][-1]].end <= start:
            heappop(line)
        if line:
            yield waiters[line[0][-1]], start, end


class _Line:
    """A queue's eligible Workloads, against the parts of the window in which some of its quota was away."""

    def __init__(
        self, accounts: Sequence[Account], contested: Sequence[Account], waiters: list[Waiter], watched: Level
    ) -> None:
        queue = accounts[0]
        starts = np.array([waiter.start for waiter in waiters], np.int64)
        ends = np.array([waiter.end for waiter in waiters], np.int64)
        unused = {each.slot: each.level(np.maximum(0, each.nominal - each.used)).plain() for each in accounts}
        admits = queue.level(queue.setting(lambda each: each.admits)).plain()
        changes = [level.times for level in (*unused.values(), admits, watched)]
        for account in contested:
            assert account.parent
            changes += [account.times, account.parent.available_level.times]
        grid = union(starts, ends, *changes)
        parts = np.flatnonzero(stacked(grid, starts, ends))
        parts = parts[admits.at(grid[parts]) * watched.at(grid[parts]) > 0]
        available = {account: account.available(grid[parts]) for account in contested}
        away = [np.maximum(0, left) < unused[each.slot].at(grid[parts]) for each, left in available.items()]
        deprived = np.logical_or.reduce(away)

        self._starts, self._ends = grid[parts[deprived]], grid[parts[deprived] + 1]
        self._available = {account: left[deprived] for account, left in available.items()}
        self._unused = {slot: level.at(self._starts) for slot, level in unused.items()}
        self._firsts = np.searchsorted(self._starts, starts)
        self._counts = np.searchsorted(self._starts, ends) - self._firsts
        self._wants = {
            resource: np.array([waiter.need.units.get(resource, 0) for waiter in waiters], np.float64)
            for resource in {resource for _, resource in unused}
        }
        self._can_use = {
            flavor: np.array([flavor in waiter.need.flavors for waiter in waiters])
            for flavor in {flavor for flavor, _ in unused}
        }

    def pairs(self) -> Iterator[tuple[Indices, Indices]]:
        """Each Workload with each part that it waited through, in batches."""
        batch_of = np.cumsum(self._counts) // _PAIRS_AT_A_TIME
        for batch in np.split(np.arange(len(batch_of)), np.flatnonzero(np.diff(batch_of)) + 1):
            yield np.repeat(batch, self._counts[batch]), spread(self._firsts[batch], self._counts[batch])

    def starved(self, who: Indices, parts: Indices) -> Iterator[tuple[Account, Flags]]:
        wants = {resource: units[who] for resource, units in self._wants.items()}
        can_use = {flavor: flags[who] for flavor, flags in self._can_use.items()}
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

    def runs(self, who: Indices, parts: Indices) -> tuple[Indices, Times, Times]:
        """Joins each Workload's adjoining parts."""
        starts, ends = self._starts[parts], self._ends[parts]
        breaks = np.ones(len(who) + 1, np.bool_)
        breaks[1:-1] = (who[1:] != who[:-1]) | (starts[1:] != ends[:-1])
        return who[breaks[:-1]], starts[breaks[:-1]], ends[breaks[1:]]


def _join(account: Account, waiters: list[Waiter], who: Indices, starts: Times, ends: Times) -> list[Episode]:
    episodes: list[Episode] = []
    for start, end, index in sorted(zip(starts.tolist(), ends.tolist(), who.tolist(), strict=True)):
        if not episodes or start > episodes[-1].end:
            episodes.append(Episode(account, start, end))
        episodes[-1].end = max(end, episodes[-1].end)
        episodes[-1].waiters.append((waiters[index], start, end))
    return [episode for episode in episodes if episode.end - episode.start >= SHORTEST]


def explain(policy: str, episode: Episode) -> str:
    """`policy` is the starved queue's reclaimWithinCohort."""
    if policy == NEVER_PREEMPT:
        return "The queue never takes its quota back: reclaimWithinCohort is Never."
    if all(waiter.cause == "preemption" for waiter, _, _ in episode.waiters):
        return "Kueue was preempting for the queue, but the victims took over a minute to stop."
    if policy == "LowerPriority":
        return (
            "The queue takes its quota back only from lower priorities: reclaimWithinCohort is LowerPriority."
        )
    return (
        f"The queue may take its quota back (reclaimWithinCohort is {policy}), but Kueue had not yet done so."
    )


def borrowing_from(starved: Account) -> Iterator[tuple[Account, Level]]:
    """The other queues whose borrowing reaches a cohort that they share with this one, and how much does."""
    shared = starved
    while shared.parent:
        for sibling in shared.parent.children:
            if sibling is not shared:
                yield from _borrowers(sibling, [])
        shared = shared.parent


def _borrowers(account: Account, cohorts: list[Account]) -> Iterator[tuple[Account, Level]]:
    if not account.borrowed.any():
        return
    for child in account.children:
        yield from _borrowers(child, [*cohorts, account])
    if not account.children:
        times = (cohorts or [account])[0].times
        amounts = [each.level(each.borrowed).at(times[:-1]) for each in (*cohorts, account)]
        yield account, Level(times, np.minimum.reduce(amounts)).plain()
