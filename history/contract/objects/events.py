"""Kubernetes Events."""

from datetime import datetime
from typing import Annotated

from history.contract.question import REASONS, ListQuery, Namespace, Node, Question, about
from history.contract.wire import Page, Reference, Wire


class EventsQuery(ListQuery, kw_only=True, frozen=True):
    namespace: Namespace = None
    name: Annotated[str | None, about("The name or namespace/name of the object that it is about.")] = None
    kind: Annotated[str | None, about("The kind of the object that it is about.")] = None
    node: Node = None
    reason: Annotated[str | None, about(f"Such as FailedScheduling. {REASONS}")] = None


class EventSummary(Wire):
    cluster: str
    uid: str
    at: datetime
    last_at: datetime
    count: int
    type: str
    reason: str
    message: str
    reporter: str
    object: Reference
    related: Reference | None
    node: str | None
    # "event", or "log" for a line of Kueue's log.
    source: str


EVENTS = Question("listEvents", "/events", "Events, newest first", EventsQuery, Page[EventSummary])
