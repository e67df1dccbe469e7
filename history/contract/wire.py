"""Parts that many answers share."""

from datetime import datetime
from typing import Generic, TypeVar

from msgspec import Struct, field

T = TypeVar("T")


class Wire(Struct, rename="camel"):
    """Base of everything that is sent."""


class JobOwner(Wire):
    api_version: str
    kind: str
    name: str
    uid: str


class Reference(Wire, kw_only=True):
    """An object. `resolution` is `resolved`, `named` (known only from an Event or a log), `unknown`
    (only a UID, if that) or `hidden` (not yours to see)."""

    cluster: str
    uid: str | None = None
    kind: str
    namespace: str | None = None
    name: str | None = None
    owner: JobOwner | None = None
    # The top of the chain of owners, where that is not `owner`: a Pod's Deployment, a Job's CronJob.
    root_owner: JobOwner | None = None
    cluster_queue: str | None = None
    priority: int | None = None
    resolution: str
    deleted_at: datetime | None = None

    @property
    def label(self) -> str:
        """What its user calls it: a Workload goes by the name of its job."""
        thing = "workload" if self.kind == "Workload" else self.kind
        if self.resolution == "hidden":
            return f"a {thing} in another namespace"
        job = self.owner if self.kind == "Workload" and self.owner and self.owner.name else self
        if not job.name:
            return f"an unrecorded {thing}" + (f" (UID {self.uid})" if self.uid else "")
        return f"{self.namespace}/{job.name}" if self.namespace else job.name


class Gap(Wire):
    """A time whose changes may have been missed. `reason` is `unwatched`, `before-recording`,
    `after-recording` or `pruned`."""

    cluster: str
    kinds: list[str]
    start: datetime = field(name="from")
    end: datetime = field(name="to")
    reason: str


class Coverage(Wire):
    complete: bool
    gaps: list[Gap]
    # Whatever is still open is counted up to here.
    recorded_until: datetime | None = None


class Page(Wire, Generic[T]):
    items: list[T]
    next_cursor: str | None
    coverage: Coverage


class Problem(Wire):
    """An error, as RFC 9457 describes."""

    type: str
    title: str
    status: int
    detail: str


class ConditionSummary(Wire):
    type: str
    status: str
    reason: str
    message: str
    last_transition_time: datetime | None
