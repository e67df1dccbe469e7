"""Parts that many answers share."""

from datetime import datetime
from typing import Generic, TypeVar

from msgspec import Struct, field

from history.times import SECOND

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
    def job(self) -> JobOwner | None:
        """What a Workload stands for. A variant goes by the job of its parent Workload."""
        if self.kind != "Workload" or not self.owner or not self.owner.name:
            return None
        return self.root_owner if self.owner.kind == "Workload" and self.root_owner else self.owner

    @property
    def label(self) -> str:
        """What its user calls it: a Workload goes by the name of its job."""
        thing = "workload" if self.kind == "Workload" else self.kind
        if self.resolution == "hidden":
            return f"a {thing} in another namespace"
        job = self.job or self
        if not job.name:
            return f"an unrecorded {thing}" + (f" (UID {self.uid})" if self.uid else "")
        return f"{self.namespace}/{job.name}" if self.namespace else job.name


class Gap(Wire):
    """A time whose changes may have been missed. `reason` is `unwatched`, `before-recording`,
    `after-recording`, `pruned`, `unprojected` (in the journal, but not yet in answers) or `excluded` (a
    filter left the namespace out). Among `filters` it is `filtered` or `excluded`."""

    cluster: str
    kinds: list[str]
    start: datetime = field(name="from")
    end: datetime = field(name="to")
    reason: str
    # Set if only this namespace has the gap.
    namespace: str | None = None


class Coverage(Wire):
    complete: bool
    gaps: list[Gap]
    # Whatever is still open is counted up to here.
    recorded_until: datetime | None = None
    # The clusters that the answer covers, and those on record that it leaves out.
    clusters: list[str] = []
    other_clusters: list[str] = []
    # The times in which only some namespaces were recorded.
    filters: list[Gap] = []

    def is_whole_before(self, until: datetime | None) -> bool:
        """Whether nothing is missing but what came after the record's end, where a report stops."""
        if self.recorded_until is None or until is None:
            return self.complete
        return all(gap.reason == "after-recording" and until - gap.start < SECOND for gap in self.gaps)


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
