"""Turns the steps of a timeline into its entries, with repeats joined into one entry that has a count."""

import re
from collections import Counter
from collections.abc import Mapping
from datetime import datetime
from functools import lru_cache

from msgspec import Struct
from msgspec.structs import replace

from history.contract.decisions.evictions import Eviction
from history.contract.objects.timelines import Entry
from history.contract.wire import Reference
from history.kubernetes.messages.eviction import original
from history.kubernetes.messages.pending import wait_cause
from history.lifecycle.facts import Fact

PLACEMENT = ("unschedulable", "nominated", "scheduled", "running")

_POD_TROUBLE = ("pod-disrupted", "pod-failed")
_REPEATING = ("pending", "event", *PLACEMENT, *_POD_TROUBLE)
# Repeats are joined only between one of these and the next.
_MILESTONES = ("quota-reserved", "evicted", "finished", "restored")
# A job that keeps losing and replacing Pods shows this many rounds. The last stands for the rest too.
_MOST_ROUNDS = 5
_MOST_NODES = 20
_WORD_WITH_DIGITS = re.compile(r"\S*[0-9]\S*")
_NUMBER = re.compile(r"(?<![\w-])-?[0-9][\w./]*")

_Key = tuple[object, ...]


class Step(Struct, gc=False):
    fact: Fact
    reference: Reference
    order: datetime
    victim: Reference | None = None
    routine: bool = False


class _Group:
    """An entry, and the repeats that it stands for."""

    def __init__(self, entry: Entry) -> None:
        self.entry = entry
        self._by_events = self._by_conditions = 0
        self._nodes: set[str] = set()

    def add(self, fact: Fact) -> None:
        # An Event and a condition tell of the same occurrences, so they are counted apart.
        if fact.hearsay:
            self._by_events += fact.count
        else:
            self._by_conditions += fact.count
        if fact.node:
            self._nodes.add(fact.node)
        self.entry.inferred &= fact.inferred
        self.entry.last_at = max(fact.at, self.entry.last_at or self.entry.at)

    def finish(self) -> Entry:
        entry, count = self.entry, max(self._by_events, self._by_conditions)
        entry.count, entry.last_at = (count, entry.last_at) if count > 1 else (None, None)
        if len(self._nodes) > 1:
            entry.nodes, entry.node_count = sorted(self._nodes)[:_MOST_NODES], len(self._nodes)
        return entry


class _Grouper:
    def __init__(self) -> None:
        self.groups: list[_Group] = []
        # By type, the entries that can still take a repeat.
        self._open: dict[str, dict[_Key, _Group]] = {}
        self._rounds: Counter[str] = Counter()

    def add(self, step: Step, eviction: Eviction | None) -> None:
        fact, key = step.fact, _key(step, eviction)
        group = self._open.get(fact.type, {}).get(key)
        if group is None:
            group = self._begin(step, eviction)
            self._close_what_is_outdated_by(fact)
            if fact.type in _REPEATING:
                self._open.setdefault(fact.type, {})[key] = group
        group.add(fact)

    def _begin(self, step: Step, eviction: Eviction | None) -> _Group:
        fact = step.fact
        at = max(fact.at, self.groups[-1].entry.at) if self.groups else fact.at
        entry = _entry(step, at, eviction)
        if fact.type == "evicted" and fact.eviction and fact.eviction.preemption:
            reason = entry.preemption_reason or fact.reason
            self.groups.append(_Group(replace(entry, type="preempted", reason=reason)))
        self.groups.append(_Group(entry))
        return self.groups[-1]

    def _close_what_is_outdated_by(self, fact: Fact) -> None:
        """After this fact's entry, a repeat of some earlier ones is news again."""
        if fact.type in _MILESTONES:
            self._open.clear()
            self._rounds.clear()
        elif fact.type in _POD_TROUBLE:
            self._end_round(PLACEMENT)
        elif fact.type in ("scheduled", "running"):
            self._end_round(_POD_TROUBLE)
        elif fact.type in ("pending", "requeued", "reactivated") and not says_nothing(fact):
            waits = self._open.get("pending", {})
            self._open["pending"] = {key: group for key, group in waits.items() if says_nothing(group.entry)}

    def _end_round(self, types: tuple[str, ...]) -> None:
        for type_ in types:
            if type_ in self._open and self._rounds[type_] < _MOST_ROUNDS - 1:
                self._rounds[type_] += 1
                del self._open[type_]


def entries_of(steps: list[Step], evictions: Mapping[str, Eviction]) -> list[Entry]:
    """`steps` are in order, and `evictions` by id."""
    grouper = _Grouper()
    for step in steps:
        grouper.add(step, evictions.get(step.fact.eviction.id) if step.fact.eviction else None)
    return [group.finish() for group in grouper.groups]


def says_nothing(told: Fact | Entry) -> bool:
    """A pending message that tells only of a race within Kueue."""
    return told.type == "pending" and wait_cause(told.reason, told.message) is None


def _key(step: Step, eviction: Eviction | None) -> _Key:
    """Equal for steps of one type that say the same."""
    fact, kind = step.fact, step.reference.kind
    if fact.type in ("pending", "unschedulable"):
        return _causes(fact.message)
    if fact.type in PLACEMENT:
        return (kind,)
    if step.victim:
        # Each Workload that it preempted is worth a line. Pods come by the thousand.
        return (step.victim.uid, fact.at) if step.victim.kind == "Workload" else (step.victim.namespace,)
    if step.routine:
        return kind, fact.reason
    if fact.type == "event":
        return kind, fact.reason, fact.message if kind == "Workload" else _opening(fact.message)
    preemptor = eviction.preemptor if eviction else None
    # The Pods of one job count as one preemptor.
    party = preemptor and (preemptor.owner or preemptor).uid
    return kind, fact.reason, party


@lru_cache(maxsize=4096)
def _causes(message: str) -> _Key:
    """The message less its numbers. The scheduler sorts its causes by count, and an Event cuts them short."""
    head = _NUMBER.sub("", original(message)[:1000].partition(" preemption: ")[0])
    return tuple(sorted(part.strip(" .") for part in re.split(r"[,:.] ", head)[:12]))


def _opening(message: str) -> str:
    """Its first words tell what kind of trouble it is. The rest names Pods, volumes and addresses."""
    return _WORD_WITH_DIGITS.sub("", " ".join(original(message).split(maxsplit=3)[:3]))


def _entry(step: Step, at: datetime, eviction: Eviction | None) -> Entry:
    fact = step.fact
    return Entry(
        at=at,
        type=fact.type,
        reason=fact.reason,
        message=fact.message,
        object=step.reference,
        inferred=fact.inferred,
        node=fact.node or None,
        actor=fact.actor,
        not_before=fact.eviction.not_before if fact.eviction else fact.not_before,
        eviction_id=fact.eviction.id if fact.eviction else None,
        preemptor=eviction.preemptor if eviction else None,
        preemption_reason=eviction.preemption_reason if eviction else None,
        victim=step.victim,
        routine=step.routine,
    )
