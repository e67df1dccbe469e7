"""Where a gap in the record leaves an object's state unknown."""

from datetime import datetime
from typing import Any

from history.journal.spans import Spans
from history.lifecycle.facts import Fact
from history.lifecycle.life import Life

# From a fact of this type up to the next fact, the state is not known.
LOST = "lost"


def known_until(life: Life[Any], spans: Spans, fact: Fact) -> datetime | None:
    """If a gap hid this change, which has no time of its own: until when the state before it is sure."""
    spans, seen_at = spans.of_namespace(life.ref.namespace), life.last_seen(before=fact.at)
    if seen_at is None or not (fact.inferred or spans.resumed_blindly(seen_at, fact.at)):
        return None
    sure_until = spans.watched_until(seen_at)
    if fact.type == "deleted" and life.deletion and life.deletion.listed:
        sure_until = max(sure_until, life.deletion.not_before or sure_until)
    return sure_until if sure_until < fact.at else None


def lost_for_good(life: Life[Any], spans: Spans) -> datetime | None:
    """If the object was never seen after some gap, and no list says that it lasted: when that gap began."""
    seen_at = life.last_seen()
    if life.deletion or seen_at is None:
        return None
    spans = spans.of_namespace(life.ref.namespace)
    return spans.watched_until(seen_at) if spans.resumed_blindly(seen_at) else spans.lapsed_since(seen_at)


def fact_of_loss(at: datetime, *, for_good: bool) -> Fact:
    if for_good:
        message = "Not seen again after a gap in the record. It may have ended at any time since"
        return Fact(LOST, at, at, True, "NotSeenAgain", message)
    return Fact(LOST, at, at, True)
