"""Facts: the steps of one object's life, from which its timeline and its intervals are both made."""

from bisect import insort
from datetime import datetime
from hashlib import sha256
from itertools import pairwise
from typing import Any, NamedTuple

from msgspec import Struct

from history.kubernetes.objects import Condition, Ref, Workload
from history.lifecycle.life import Deletion, Version
from history.times import NEVER, end_of_second


class Evicted(Struct, kw_only=True):
    """What is known of one eviction, gathered from conditions, Events and logs."""

    id: str = ""
    by: str = "kueue"
    not_before: datetime | None = None
    preemption: bool = False
    preemption_reason: str | None = None
    preemptor_uid: str | None = None
    preemptor_job_uid: str | None = None
    preemptor_namespace: str | None = None
    preemptor_name: str | None = None
    preemptor_path: str | None = None
    victim_path: str | None = None
    preemptor_priority: int | None = None
    victim_priority: int | None = None
    cluster_queue: str | None = None
    attempt: int | None = None
    nodes: list[str] = []
    # The condition itself was seen True, rather than only traces of it.
    flipped: bool = False

    def name_preemptor(self, preemptor: Ref) -> None:
        self.preemptor_uid = self.preemptor_uid or preemptor.uid or None
        if preemptor.name:
            self.preemptor_namespace, self.preemptor_name = preemptor.namespace or None, preemptor.name


class Fact(Struct, eq=False, gc=False):
    """`type` is a timeline entry's, or one that only shapes intervals, such as `released` or `resized`."""

    type: str
    at: datetime
    # Sorts facts of different objects. It is later than `at` where a whole-second timestamp understates.
    order: datetime
    inferred: bool = False
    reason: str = ""
    message: str = ""
    count: int = 1
    node: str = ""
    actor: str | None = None
    # False if the cluster gave no time, so that `at` is only when it was observed.
    stamped: bool = True
    # From an Event that no condition bears out.
    hearsay: bool = False
    # For an inferred deletion, the earliest that it can have been.
    not_before: datetime | None = None
    workload: Workload | None = None
    eviction: Evicted | None = None
    # For an end of the object's life: when a restore of etcd took it back.
    undone_at: datetime | None = None


class Ending(NamedTuple):
    """How a Job or Pod ended by itself: `succeeded` or `failed`."""

    outcome: str
    at: datetime


def eviction_id(victim: str, *distinction: object) -> str:
    return sha256(repr((victim, *distinction)).encode()).hexdigest()[:20]


def fact_in(
    version: Version[Any], type_: str, stamp: datetime | None, reason: str = "", message: str = ""
) -> Fact:
    at = order = version.exact(stamp)
    if stamp is not None and at is stamp and version.watched and version.observed_at > stamp:
        order = min(end_of_second(stamp), version.observed_at)
    return Fact(type_, at, order, not version.watched, reason, message, stamped=stamp is not None)


def birth_in(first: Version[Any]) -> Fact:
    fact = fact_in(first, "queued", first.state.metadata.creation_timestamp)
    # Even with no timestamp, nothing may move it: the object's rows begin at this time.
    fact.stamped = True
    return fact


def fact_of_deletion(deletion: Deletion) -> Fact:
    at = deletion.at
    return Fact("deleted", at, at, deletion.inferred, stamped=False, not_before=deletion.not_before)


def facts_of_restore(version: Version[Any], described: str = "") -> list[Fact]:
    """`described` is the state that the object was put back to, in a word or two."""
    reason, what = ("Undeleted", "brought it back") if version.undeleted else ("RolledBack", "rolled it back")
    message = f"A restore of the cluster's etcd {what}" + (f". It is {described}" if described else "")
    restored = Fact("restored", version.observed_at, version.observed_at, True, reason, message)
    return [fact_of_deletion(version.undeleted), restored] if version.undeleted else [restored]


def undo(facts: list[Fact], types: tuple[str, ...], at: datetime) -> None:
    """Marks the facts of these types as taken back by a restore."""
    for fact in facts:
        if fact.type in types and not fact.undone_at:
            fact.undone_at = at


def endings(facts: list[Fact], as_of: datetime = NEVER) -> list[Fact]:
    """The ends of a life that no restore had taken back by then."""
    ends = (fact for fact in facts if fact.type in ("finished", "ended", "deleted"))
    return [fact for fact in ends if fact.undone_at is None or fact.undone_at > as_of]


def fact_of_flip(version: Version[Any], type_: str, condition: Condition) -> Fact:
    return fact_in(version, type_, condition.last_transition_time, condition.reason, condition.message)


def flipped(now: Condition | None, before: Condition | None) -> bool:
    """Whether the condition turned True. A new transition time shows that too, if the False was missed."""
    if now is None or now.status != "True":
        return False
    if before is None or before.status != "True":
        return True
    return before.last_transition_time != now.last_transition_time


def keep_causal(facts: list[Fact]) -> None:
    """Adjust the times of facts that are in causal order, so that they never decrease."""
    # A change observed late, as when a watch catches up, still came before the next stamped one.
    limit: datetime | None = None
    for fact in reversed(facts):
        if fact.stamped:
            limit = fact.order
        elif limit and fact.order > limit:
            fact.at = fact.order = limit
    never_decrease(facts)


def never_decrease(facts: list[Fact]) -> None:
    for earlier, fact in pairwise(facts):
        if fact.at < earlier.at:
            fact.at = earlier.at
        if fact.order < earlier.order:
            fact.order = earlier.order


def insert(facts: list[Fact], fact: Fact) -> None:
    insort(facts, fact, key=lambda each: each.order)
