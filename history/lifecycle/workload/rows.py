"""The intervals of a Workload's life, each as a row of its table."""

from datetime import datetime

from msgspec import Struct


class Attempt(Struct):
    number: int
    cluster_queue: str
    # The start of the wait in which it reserved quota.
    queued_at: datetime
    reserved_at: datetime
    inferred: bool
    flavors: list[str]
    nodes: list[str] = []
    admitted_at: datetime | None = None
    running_at: datetime | None = None
    ended_at: datetime | None = None
    # "evicted", or the Workload's outcome.
    ending: str | None = None
    reason: str = ""
    # Of the wait that ended with it. It is 0 if the wait outlasted it, and None while both go on.
    wait_seconds: float | None = None


class Phase(Struct):
    state: str
    cause: str
    cluster_queue: str
    started_at: datetime
    ended_at: datetime | None = None
    # When Kueue gave the cause, if that was a moment after the start. Until then it was `unevaluated`.
    explained_at: datetime | None = None


class Wait(Struct):
    cluster_queue: str
    started_at: datetime
    ended_at: datetime | None
    running_at: datetime | None
    # "admitted", "waiting", "withdrawn", "deactivated" or "unknown".
    outcome: str
    # The cause that it spent longest on.
    cause: str


class Charge(Struct):
    cluster_queue: str
    flavor: str
    resource: str
    amount: float
    started_at: datetime
    ended_at: datetime | None
    running_from: datetime | None
    running_to: datetime | None
