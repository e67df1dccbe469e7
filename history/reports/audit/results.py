"""Holds each queue to its objectives.

A limit is breached only if what is sure exceeds it, and met only if the worst that the record could be
hiding does not.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from math import inf
from typing import NamedTuple

import numpy as np

from history.contract.reports.audit import (
    LOST,
    STARVED,
    VIOLATIONS,
    WAIT,
    Conclusion,
    Objective,
    Objectives,
    Result,
)
from history.kubernetes.quantities import is_bytes
from history.reports.audit.evidence import ClusterEvidence, QueueEvidence, Spell
from history.reports.ledger.episodes import SHORTEST_IF_RECLAIMING
from history.reports.step_functions import Values
from history.reports.wording.amounts import hours_name, scarcest_first
from history.times import format_duration

PREEMPTED = "Preempted"
_ORDER = (STARVED, WAIT, LOST, VIOLATIONS)


class _Bounds(NamedTuple):
    measured: float | None
    least: float
    most: float
    remark: str = ""


def results_of(cluster: ClusterEvidence, objectives: Objectives) -> Iterator[Result]:
    measures = _Measures(cluster, objectives.min_coverage)
    for name, queue in sorted(cluster.queues.items()):
        for objective in applicable(objectives.items, name, queue.cohorts) if name else ():
            measured, least, most, remark = measures.of(objective, queue)
            conclusion: Conclusion = "met" if most <= objective.limit else "inconclusive"
            yield Result(
                cluster=cluster.cluster,
                cluster_queue=name,
                objective=objective,
                conclusion="breached" if least > objective.limit else conclusion,
                measured=measured,
                at_most=None if most == inf else most,
                remark=remark,
            )


def applicable(objectives: Sequence[Objective], queue: str, cohorts: Sequence[str]) -> list[Objective]:
    """For each measure the most particular: the queue's own, then its nearest cohort's, then everyone's."""
    scopes = [(None, None), *((None, name) for name in reversed(cohorts)), (queue, None)]
    chosen = {
        (each.measure, each.percentile): each
        for scope in scopes
        for each in objectives
        if (each.cluster_queue, each.cohort) == scope
    }
    return [chosen[key] for key in sorted(chosen, key=lambda key: (_ORDER.index(key[0]), key[1]))]


class _Measures:
    def __init__(self, cluster: ClusterEvidence, min_coverage: float) -> None:
        self._cluster = cluster
        # A sum can only grow by what was missed. A percentile or a share could also fall.
        self._trusts_ratios = cluster.watched_share >= min_coverage

    def of(self, objective: Objective, queue: QueueEvidence) -> _Bounds:
        measures: dict[str, Callable[[Objective, QueueEvidence], _Bounds]] = {
            STARVED: self._starved,
            WAIT: self._wait,
            LOST: self._lost,
            VIOLATIONS: self._violations,
        }
        bounds = measures[objective.measure](objective, queue)
        if objective.measure in (WAIT, LOST) and not self._trusts_ratios:
            return bounds._replace(least=0, most=inf)
        return bounds

    @cached_property
    def _doubts(self) -> list[Spell]:
        """A Workload that was lost from sight may have held anyone's quota."""
        return [
            *self._cluster.gaps,
            *(each for queue in self._cluster.queues.values() for each in queue.unknown),
        ]

    def _starved(self, objective: Objective, queue: QueueEvidence) -> _Bounds:
        cluster = self._cluster
        own_doubts = [*cluster.gaps, *queue.unknown]
        # What a gap leaves of an episode on either side can be too brief to count.
        wider = [
            (start - SHORTEST_IF_RECLAIMING, end + SHORTEST_IF_RECLAIMING) for start, end in self._doubts
        ]
        seconds = (
            cluster.seconds_in(queue.starved),
            cluster.seconds_in([*queue.starved, *own_doubts]) - cluster.seconds_in(own_doubts),
            cluster.seconds_in([*queue.starved, *wider]),
        )
        whole = (cluster.window_seconds or 1) if objective.unit == "share" else 1
        measured, least, most = (round(each / whole, 9) for each in seconds)
        remark = (
            f"of the period, or {format_duration(seconds[0])}"
            if objective.unit == "share" and measured
            else ""
        )
        return _Bounds(measured, least, most, remark)

    def _wait(self, objective: Objective, queue: QueueEvidence) -> _Bounds:
        """A wait that passed the limit counts whether or not it ended in admission."""
        waits, longest_gap = (
            queue.waits,
            max(self._cluster.lengths([*self._cluster.gaps, *queue.unknown]), default=0),
        )
        overdue = ~waits.admitted & (waits.seconds > objective.limit)
        counted = waits.admitted | overdue
        measured = percentile(waits.seconds[counted], objective.percentile or 0)
        # A gap can hide one end of a wait, or all of one that is no longer than the gap.
        longer = waits.seconds + 2 * longest_gap * waits.unknown
        perhaps = counted | (longer > objective.limit)
        most = percentile(longer[perhaps], objective.percentile or 0) or 0.0
        count = int(overdue.sum())
        remark = f"(counting {count:,} that passed the limit with no admission)"
        return _Bounds(measured, measured or 0, max(most, longest_gap), remark if count else "")

    def _lost(self, objective: Objective, queue: QueueEvidence) -> _Bounds:
        """Of the resource of which it lost the largest share. Memory only goes along with the work."""
        unwatched = self._cluster.unwatched_seconds
        rows = {row["resource"]: row for row in queue.goodput}
        found = []
        resources = scarcest_first([*rows, *queue.capacity])
        for resource in [each for each in resources if not is_bytes(each)] or resources:
            row = rows.get(resource)
            held, lost = (row["resourceSeconds"], row["lostByCause"].get(PREEMPTED, 0.0)) if row else (0, 0)
            unknown = row["unknownResourceSeconds"] if row else 0
            unseen = unknown + unwatched * queue.capacity.get(resource, 0)
            # An attempt that ended in a gap may have been preempted.
            fateless = row["openResourceSeconds"] if row and (unwatched or unknown) else 0
            least, most = lost / (held + unknown or 1), (lost + fateless + unseen) / (held + unseen or 1)
            remark = f"of its {hours_name(resource, rows)}" if lost else ""
            found.append(_Bounds(round(lost / held, 9) if held else None, least, most, remark))
        if not found:
            return _Bounds(None, 0, inf if unwatched else 0)
        worst = max(found, key=lambda each: -1 if each.measured is None else each.measured)
        least, most = max(each.least for each in found), max(each.most for each in found)
        return worst._replace(least=round(least, 9), most=round(most, 9))

    def _violations(self, objective: Objective, queue: QueueEvidence) -> _Bounds:
        found = queue.admissions.violations + queue.preemptions.violations
        open_ = queue.admissions.undetermined + queue.preemptions.undetermined
        most = inf if self._cluster.unwatched_seconds else found + open_
        return _Bounds(found, found, most, f"and {open_:,} undetermined" if open_ else "")


def percentile(seconds: Values, rank: float) -> float | None:
    """Interpolated, as in the waits report."""
    return round(float(np.percentile(seconds, rank)), 6) if len(seconds) else None
