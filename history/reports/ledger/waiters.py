"""A queue's pending Workloads, and when each would have been admitted had the quota been there."""

from collections.abc import Iterator, Mapping, Sequence
from heapq import heappop, heappush
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np

from history.admission.state.lines import line_order
from history.kubernetes.specs import NEVER_PREEMPT
from history.reports.ledger.places import PlacedRevision
from history.reports.step_functions import PER_SECOND, Flags, Indices, Times, Values, union

# Time for Kueue to take quota back, and for the victims to stop: twice a Pod's usual grace period.
RECLAIM_ALLOWANCE = 60 * PER_SECOND


class Request(NamedTuple):
    """Why Workloads wait, what they ask for in Kueue's units, and the flavors they are known to suit."""

    cause: str
    units: Mapping[str, int]
    flavors: frozenset[str]


class Waiters(NamedTuple):
    """Pending phases, in columns. They may begin before the window."""

    needs: Sequence[Request]
    need_of: Indices
    uids: Sequence[str]
    starts: Times
    ends: Times
    # Its creation, or the eviction that sent it to the back.
    queued_at: Times
    priorities: Values

    def have_cause(self, *causes: str) -> Flags:
        return np.array([need.cause in causes for need in self.needs], np.bool_)[self.need_of]


class Turns(NamedTuple):
    """Periods, each of one of the waiters."""

    who: Indices
    starts: Times
    ends: Times

    def where(self, chosen: Flags | Indices | slice) -> "Turns":
        return Turns(self.who[chosen], self.starts[chosen], self.ends[chosen])

    @classmethod
    def joined(cls, parts: Sequence["Turns"]) -> "Turns":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


def reclaims(revision: PlacedRevision) -> bool:
    return revision.node.policy.reclaim_within_cohort != NEVER_PREEMPT


def eligible_turns(waiters: Waiters, revisions: Sequence[PlacedRevision]) -> Turns:
    everyone = Turns(np.arange(len(waiters.uids)), waiters.starts, waiters.ends)
    heads = _heads(waiters) if any(map(_is_strict, revisions)) else everyone
    short_of_quota = waiters.have_cause("quota", "unevaluated", "preemption")
    parts = []
    for since, until, revision in _regimes(revisions):
        who, starts, ends = heads if _is_strict(revision) else everyone
        in_hand = waiters.have_cause("preemption", *(["unevaluated"] if reclaims(revision) else []))
        overdue = waiters.starts + RECLAIM_ALLOWANCE * in_hand
        turns = Turns(who, np.maximum(starts, overdue[who]).clip(min=since), ends.clip(max=until))
        parts.append(turns.where(short_of_quota[who] & (turns.starts < turns.ends)))
    return Turns.joined(parts)


def _is_strict(revision: PlacedRevision) -> bool:
    return revision.node.queueing_strategy == "StrictFIFO"


def _regimes(revisions: Sequence[PlacedRevision]) -> Iterator[tuple[int, int, PlacedRevision]]:
    for _, run in groupby(revisions, lambda each: (_is_strict(each), reclaims(each))):
        alike = list(run)
        yield alike[0].start, alike[-1].end, alike[0]


def _heads(waiters: Waiters) -> Turns:
    """Who was first in line, and when."""
    # Kueue's timestamps have whole seconds. Older releases broke no ties, so its word comes before the UID.
    priority, queued_at, uid = line_order(
        waiters.priorities, waiters.queued_at // PER_SECOND, np.array(waiters.uids)
    )
    ranked = np.lexsort((uid, waiters.have_cause("unevaluated"), queued_at, priority))
    starts, ends = waiters.starts[ranked].tolist(), waiters.ends[ranked].tolist()
    arrivals = np.argsort(starts)[::-1].tolist()
    line: list[int] = []
    turns = []
    for start, end in pairwise(union(waiters.starts, waiters.ends).tolist()):
        while arrivals and starts[arrivals[-1]] <= start:
            heappush(line, arrivals.pop())
        while line and ends[line[0]] <= start:
            heappop(line)
        if line:
            turns.append((line[0], start, end))
    ranks, firsts, lasts = np.array(turns, np.int64).reshape(-1, 3).T
    return Turns(ranked[ranks], firsts, lasts)
