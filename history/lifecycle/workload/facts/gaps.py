"""Marks, among a Workload's facts, the times in which its state is not known."""

from collections.abc import Iterator

from history.journal.spans import Spans
from history.kubernetes.objects import Workload
from history.kubernetes.workloads import holds_quota, is_true
from history.lifecycle.facts import Fact
from history.lifecycle.gaps import fact_of_loss, known_until, lost_for_good
from history.lifecycle.life import Life
from history.lifecycle.workload.facts.restores import keeps_reservation

_CHANGES_OF_STATE = ("released", "deactivated", "reactivated", "finished")


def with_losses(life: Life[Workload], facts: list[Fact], spans: Spans) -> Iterator[Fact]:
    """The facts, which are in order, with one of the type `lost` wherever a gap hid a change."""
    previous: Fact | None = None
    reservation: Fact | None = None
    ended = False
    for fact, following in zip(facts, [*facts[1:], None], strict=True):
        if previous and not ended and (_is_untimed(fact, following, reservation) or fact.type == "resized"):
            since = known_until(life, spans, fact)
            if since and (since := max(since, previous.at)) < fact.at:
                if fact.type == "resized":
                    # It held quota throughout. Only the amount is in doubt.
                    fact.not_before = since
                else:
                    yield fact_of_loss(since, for_good=False)
        yield fact
        previous = fact
        if fact.type == "restored" and fact.workload:
            reservation = fact if holds_quota(fact.workload) else None
            ended &= is_true(fact.workload, "Finished")
        elif fact.type in ("quota-reserved", "released"):
            reservation = fact if fact.type == "quota-reserved" else None
        ended |= fact.type in ("finished", "deleted")
    if previous and not ended and (since := lost_for_good(life, spans)):
        yield fact_of_loss(max(since, previous.at), for_good=True)


def _is_untimed(fact: Fact, following: Fact | None, reservation: Fact | None) -> bool:
    """Whether the state changed at some unknown time before this fact."""
    if fact.eviction:
        # With no reservation on record, it was admitted unseen. A deactivation needs none.
        unseen_attempt = not reservation and fact.workload is not None and fact.workload.spec.active
        return fact.eviction.not_before is not None or unseen_attempt
    if fact.type == "restored" and fact.workload:
        if reservation:
            return not keeps_reservation(reservation.workload, fact.workload)
        return holds_quota(fact.workload)
    if fact.type == "deleted":
        return fact.not_before is not None
    if fact.type == "released" and fact.inferred and following and following.type == "quota-reserved":
        return following.at == fact.at
    return fact.type in _CHANGES_OF_STATE and not fact.stamped
