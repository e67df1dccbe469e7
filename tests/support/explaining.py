"""Shorthand for asking why."""

from datetime import datetime

import msgspec

from history.contract.access import Access
from history.contract.decisions.why import WhyQuery, why_question
from store.queries.catalog import History
from tests.support.builders import moment


class Tenant(Access):
    """May list `kinds` in one namespace, and others `everywhere`."""

    def __init__(self, namespace, kinds=("Workload", "Pod", "Event"), everywhere=()):
        self.namespace, self.kinds, self.cluster_wide = namespace, kinds, everywhere

    def namespaces(self, cluster, kind):
        if kind in self.cluster_wide:
            return None
        return frozenset([self.namespace] if kind in self.kinds else [])


def why(recorded, subject, at=None, access=None):
    """`subject` is a name, or anything with a kind and a UID. `at` is a time, or seconds into a scene."""
    subject = recorded.find(subject) if isinstance(subject, str) else subject
    at = at if at is None or isinstance(at, datetime) else moment(at)
    query = WhyQuery(uid=subject.uid, at=at)
    return History(recorded.database, access).ask(why_question(subject.kind), query)


def kinds(explanation):
    return [each.kind for each in explanation.causes]


def cause(explanation, kind):
    """The first of this kind."""
    assert kind in kinds(explanation), explanation.summary
    return explanation.causes[kinds(explanation).index(kind)]


def holders(cause):
    return {each.workload.label: each.amount for each in cause.holders}


def as_text(answer):
    return msgspec.json.encode(answer).decode()


def during(recorded, name, state, cause=None):
    """The middle of a Workload's longest phase in this state."""
    phases = [
        each
        for each in recorded.workload(name).phases
        if each.state == state and cause in (None, each.cause) and each.ended_at
    ]
    longest = max(phases, key=lambda each: each.ended_at - each.started_at)
    return longest.started_at + (longest.ended_at - longest.started_at) / 2
