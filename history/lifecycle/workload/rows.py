"""The intervals of a Workload's life, each as a row of its table."""

from datetime import datetime

from msgspec import Struct


class Attempt(Struct):
    number: int
    cluster_queue: str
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


class Phase(Struct):
    state: str
    cause: str
    cluster_queue: str
    started_at: datetime
    ended_at: datetime | None = None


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
