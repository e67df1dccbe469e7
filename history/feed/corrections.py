"""What must be sent to take a reader from the steps that it has been told to those that now stand."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from hashlib import blake2b

import msgspec
from msgspec import Struct

from history.contract.record.feed import Step
from history.times import EPOCH

# Better evidence moves a step by no more than this, beyond the bounds that it gave itself.
_NEAR = timedelta(minutes=1)
_ONCE_IN_A_LIFE = ("queued", "finished", "deleted")
_FIELDS = [(field.name, field.encode_name) for field in msgspec.structs.fields(Step)]


class Scope(Struct, array_like=True):
    """What filters look at, and a correction can change."""

    at: datetime
    cluster_queue: str | None
    local_queue: str | None
    labels: dict[str, str]
    routine: bool


class Notice(Struct, omit_defaults=True):
    """An event as it is kept."""

    id: str
    step: Step
    replaces: str | None = None
    retracts: bool = False
    changed: list[str] = []
    # The scope of the replaced step, if it differs.
    formerly: Scope | None = None
    position: int = 0
    # It was on record before the feed was first read, so it is no news to a reader that began at `now`.
    old: bool = False


def scope_of(step: Step) -> Scope:
    return Scope(step.at, step.cluster_queue, step.local_queue, step.labels, step.routine)


def standing(sent: Iterable[Notice]) -> list[Notice]:
    """The notices that no later one has replaced or retracted."""
    current: dict[str | None, Notice] = {}
    for notice in sent:
        current.pop(notice.replaces, None)
        if not notice.retracts:
            current[notice.id] = notice
    return list(current.values())


def notices_for(
    sent: Sequence[Notice], steps: Sequence[Step], salt: bytes, pruned_before: datetime | None = None
) -> list[Notice]:
    """`sent` is all that was said of one life, and `steps` its timeline now. A prune withdraws nothing.

    The `salt` keeps a tenant from testing guesses at a hidden name against an id.
    """
    told: dict[tuple[str, datetime], list[Notice]] = defaultdict(list)
    for notice in standing(sent):
        told[notice.step.type, notice.step.at].append(notice)
    untold = []
    for step in steps:
        alike = told[step.type, step.at]
        if same := next((each for each in alike if each.step == step), None):
            alike.remove(same)
        else:
            untold.append(step)
    outdated = [notice for alike in told.values() for notice in alike]
    corrected = _pair(outdated, untold)
    kept = {notice.id for notice in corrected.values()}
    notices = [
        Notice("", each.step, each.id, retracts=True)
        for each in outdated
        if each.id not in kept and each.step.at >= (pruned_before or EPOCH)
    ]
    for index, step in enumerate(untold):
        notices.append(_correction(corrected[index], step) if index in corrected else Notice("", step))
    # With its number, a step that is withdrawn and told again is a new event.
    for number, notice in enumerate(notices, len(sent)):
        notice.id = blake2b(msgspec.json.encode((number, notice)), digest_size=12, key=salt).hexdigest()
    return notices


def _correction(earlier: Notice, step: Step) -> Notice:
    changed = [wire for name, wire in _FIELDS if getattr(earlier.step, name) != getattr(step, name)]
    former = scope_of(earlier.step)
    return Notice(
        "", step, earlier.id, changed=changed, formerly=former if former != scope_of(step) else None
    )


def _pair(outdated: list[Notice], steps: list[Step]) -> dict[int, Notice]:
    """By the index of a step, the event that it corrects. The surest pairs go first."""
    pairs: dict[int, Notice] = {}
    taken: set[int] = set()
    for _, old, new in sorted(_likenesses([each.step for each in outdated], steps)):
        if new not in pairs and old not in taken:
            pairs[new] = outdated[old]
            taken.add(old)
    return pairs


def _likenesses(olds: list[Step], news: list[Step]) -> Iterator[tuple[tuple[object, ...], int, int]]:
    by_kind = defaultdict(list)
    for index, old in enumerate(olds):
        by_kind[_kind(old)].append((index, old))
    for new_index, new in enumerate(news):
        for index, old in by_kind[_kind(new)]:
            same_eviction = old.eviction_id is not None and old.eviction_id == new.eviction_id
            if same_eviction or new.type in _ONCE_IN_A_LIFE or _apart(old, new) <= _NEAR:
                differences = not same_eviction, abs(old.at - new.at), old.message != new.message
                yield (*differences, old.object != new.object), index, new_index


def _kind(step: Step) -> tuple[str | None, ...]:
    """A step never corrects one of another kind."""
    if step.type != "event":
        return (step.type,)
    return step.type, step.reason, step.object.kind, step.victim.namespace if step.victim else None


def _apart(one: Step, other: Step) -> timedelta:
    starts = one.not_before or one.at, other.not_before or other.at
    ends = one.last_at or one.at, other.last_at or other.at
    return max(starts) - min(ends)
