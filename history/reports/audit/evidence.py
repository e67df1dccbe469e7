"""What the audit knows of each queue, and what the record may be hiding from it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from history.contract.reports.audit import VerdictCounts
from history.contract.reports.report import Row
from history.kubernetes.specs import to_units
from history.reports.ledger.cluster import Ledger
from history.reports.ledger.episodes import EpisodeTurns
from history.reports.step_functions import PER_SECOND, Flags, StepFunction, Times, Values, micros
from history.times import Period

# In microseconds since 1970.
Spell = tuple[int, int]


class Waits(NamedTuple):
    """Those of the waits report, in order of their ends. One that outlasts the window ends with it."""

    ends: Times
    seconds: Values
    admitted: Flags
    # It began or ended in a gap, so it may have been longer.
    unknown: Flags


NO_WAITS = Waits(np.empty(0, np.int64), np.empty(0), np.empty(0, bool), np.empty(0, bool))


@dataclass
class QueueEvidence:
    # Those that it was in or below at some time in the window, the nearest first.
    cohorts: list[str] = field(default_factory=list)
    starved: list[Spell] = field(default_factory=list)
    # When the state of one of its Workloads was not known.
    unknown: list[Spell] = field(default_factory=list)
    waits: Waits = NO_WAITS
    goodput: list[Row] = field(default_factory=list)
    # By resource, the most that its whole cohort tree had.
    capacity: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    admissions: VerdictCounts = field(default_factory=VerdictCounts)
    preemptions: VerdictCounts = field(default_factory=VerdictCounts)


class ClusterEvidence:
    def __init__(self, cluster: str, window: Period, gaps: Iterable[Period]) -> None:
        """`gaps` include the times in which only some namespaces were recorded."""
        self.cluster = cluster
        self._edges = np.array(list(map(micros, window)))
        self.gaps = [
            (micros(start), micros(end)) for start, end in gaps if max(start, window[0]) < min(end, window[1])
        ]
        self.window_seconds = (window[1] - window[0]).total_seconds()
        self.unwatched_seconds = self.seconds_in(self.gaps)
        self.watched_share = 1 - self.unwatched_seconds / self.window_seconds if self.window_seconds else 0.0
        # By name. Those whose queue is not on record are under the empty one.
        self.queues: dict[str, QueueEvidence] = defaultdict(QueueEvidence)

    def add_ledger(self, ledger: Ledger, episodes: Sequence[EpisodeTurns]) -> None:
        since, until = self._edges.tolist()
        for account in ledger.accounts:
            if any(
                each.start < until and each.end > since and not each.node.implicit
                for each in account.revisions
            ):
                queue, resource = self.queues[account.place.name], account.slot[1]
                queue.cohorts += [name for name in account.place.cohorts[::-1] if name not in queue.cohorts]
                most = max(float(account.root.total.max()), float(account.total.max()))
                queue.capacity[resource] += most / to_units(resource, 1)
        for each in episodes:
            self.queues[each.account.place.name].starved.append((each.start, each.end))

    def seconds_in(self, spells: Sequence[Spell]) -> float:
        """Within the window, each moment once."""
        return sum(self.lengths(spells), 0.0)

    def lengths(self, spells: Sequence[Spell]) -> list[float]:
        """In seconds, of each unbroken run of them within the window."""
        if not spells or not self.window_seconds:
            return []
        starts, ends = np.array(spells, np.int64).T
        since, until = StepFunction.of_periods(self._edges, starts, np.maximum(starts, ends)).spells()
        return list(map(float, (until - since) / PER_SECOND))
