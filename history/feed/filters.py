"""Which events a reader has asked for."""

from history.contract.question import several
from history.contract.record.feed import RETRACTED, STEP_TYPES, TYPE_PREFIX, FeedQuery
from history.errors import UsageError
from history.feed.corrections import Notice, Scope, scope_of
from history.kubernetes.selectors import Requirement, parse_selector
from history.times import EPOCH, NEVER


class Filter:
    """Whoever was sent a step is also sent its correction or retraction, even one that no longer matches."""

    def __init__(self, query: FeedQuery) -> None:
        self._query = query
        self._types = _types(query.type) if query.type else set(STEP_TYPES)
        self._requirements = parse_selector(query.label_selector or "")

    def passes(self, notice: Notice) -> bool:
        query, step = self._query, notice.step
        if query.type and step.type not in self._types and not (notice.retracts and RETRACTED in self._types):
            return False
        if query.namespace not in (None, step.namespace) or query.kind not in (None, step.subject.kind):
            return False
        return self._covers(scope_of(step)) or (notice.formerly is not None and self._covers(notice.formerly))

    def has_type(self, type_: str) -> bool:
        return type_ in self._types

    def _covers(self, scope: Scope) -> bool:
        query = self._query
        return (
            (query.since or EPOCH) <= scope.at < (query.until or NEVER)
            and query.cluster_queue in (None, scope.cluster_queue)
            and query.local_queue in (None, scope.local_queue)
            and (query.routine or not scope.routine)
            and all(_meets(each, scope.labels) for each in self._requirements)
        )


def _types(text: str) -> set[str]:
    types = {each.lower().removeprefix(TYPE_PREFIX) for each in several(text)}
    if unknown := sorted(types - {*STEP_TYPES, RETRACTED}):
        raise UsageError(f"type: {unknown[0][:80]!r} is not one of {', '.join(STEP_TYPES)}, {RETRACTED}")
    return types


def _meets(requirement: Requirement, labels: dict[str, str]) -> bool:
    value = labels.get(requirement.key)
    if requirement.numbers is not None:
        return value is not None and value.isdecimal() and int(value) in requirement.numbers
    met = value is not None and (requirement.values is None or value in requirement.values)
    return met != requirement.negated
