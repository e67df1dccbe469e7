"""Recognises observations that cannot change an object's rows, so that nothing is read or folded for them.

A Workload that waits for hours, or a Pod that crashes all week, changes thousands of times in ways that
only its timeline shows. The essence of a state is a hash of all that projections read of it. A state changes
nothing if it has the essence that the object has had since an earlier version.
"""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from history.journal.observations import Observation, fingerprint, version_of
from history.kubernetes.containers import reasons_shown
from history.kubernetes.events import Event
from history.kubernetes.messages.pending import wait_cause
from history.kubernetes.objects import STATES, Owner, Pod, State, Workload
from history.lifecycle.life import Life
from history.lifecycle.pods.disruptions import COMPLETE_A_DISRUPTION, disruption_told_by
from history.lifecycle.workload.facts.conditions import ON_HOLD
from history.lifecycle.workload.facts.evictions import tells_of_eviction
from history.lifecycle.workload.facts.reading import ADMISSION_EVENTS, is_pending_event
from history.lifecycle.workload.flavors import tells_nothing_new

_encode = msgspec.json.Encoder().encode


class Standing(NamedTuple):
    """An object as it was last projected."""

    essence: int
    essence_version: int
    # For a Workload that is pending: why, since when, and the flavors that it can use.
    cause: str | None = None
    cause_since: datetime | None = None
    usable_flavors: Sequence[str] = ()
    # For a Pod: the reasons for trouble that its status has shown so far.
    reasons: Sequence[str] = ()


# No state has this essence, so any may be a change.
UNSETTLED = Standing(0, 0)


def essence(state: State, epoch: int) -> int:
    metadata = replace(state.metadata, resource_version="")
    read: Any
    if isinstance(state, Workload):
        conditions = [
            replace(each, reason="", message="") if each.type == "QuotaReserved" else each
            for each in state.status.conditions
        ]
        read = state.spec, replace(state.status, conditions=conditions)
    elif isinstance(state, Pod):
        status = state.status
        types = ("PodScheduled", "DisruptionTarget", "TerminationTarget")
        signs = [(each.type, each.status, each.reason) for each in status.conditions if each.type in types]
        read = state.spec, status.phase, status.reason, signs
    elif isinstance(state, Owner):
        ends = [each.type for each in state.conditions if each.holds and each.type != "Suspended"]
        metadata.generation = 0
        read = state.state, state.reason, ends
    else:
        read = state.spec, state.conditions, state.written_at
    return fingerprint(_encode((metadata, read, epoch) if epoch else (metadata, read)))


def standing_of(life: Life[Any]) -> Standing:
    """The newest essence, and the version from which an unbroken watch has seen no other."""
    if not life.versions or life.deletion or life.versions[-1].epoch != life.epoch:
        return UNSETTLED
    since = life.versions[-1]
    newest = essence(since.state, since.epoch)
    for version in reversed(life.versions[:-1]):
        if not since.watched or essence(version.state, version.epoch) != newest:
            break
        since = version
    return Standing(newest, version_of(since.state))


def changes_nothing(observation: Observation, kind: str, standing: Standing) -> bool:
    seen = observation.object
    if isinstance(seen, Event):
        if kind == "Workload" and is_pending_event(seen):
            repeat = observation.type == "MODIFIED" and seen.count > 1
            at = seen.last_at if repeat else seen.first_at
            # The repeats of a series have no text of their own.
            return (repeat and seen.series) or _same_cause(seen.reason, seen.message, at, standing)
        if kind == "Workload":
            return not tells_of_eviction(seen) and seen.reason not in ADMISSION_EVENTS
        completes_one = standing.essence == UNSETTLED.essence and seen.reason in COMPLETE_A_DISRUPTION
        return kind != "Pod" or (disruption_told_by(seen) is None and not completes_one)
    if not isinstance(seen, STATES) or observation.source != "watch" or observation.type != "MODIFIED":
        return False
    if version_of(seen) <= standing.essence_version or essence(seen, observation.epoch) != standing.essence:
        return False
    if isinstance(seen, Workload):
        waiting = [each for each in seen.status.conditions if each.type == "QuotaReserved" and not each.holds]
        at = observation.observed_at
        return all(_same_cause(each.reason, each.message, at, standing) for each in waiting)
    return not isinstance(seen, Pod) or reasons_shown(seen).issubset(standing.reasons)


def _same_cause(reason: str, message: str, at: datetime, standing: Standing) -> bool:
    if reason == ON_HOLD or standing.cause_since is None or at < standing.cause_since:
        return False
    if wait_cause(reason, message) not in (None, standing.cause):
        return False
    return tells_nothing_new(message, standing.usable_flavors)
