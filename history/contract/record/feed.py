"""What the record means, for other programs: one CloudEvent for each step of a life."""

from datetime import datetime
from typing import Annotated, ClassVar, Literal

from history.contract.objects.timelines import Entry
from history.contract.question import ListQuery, Namespace, Question, about
from history.contract.record.journal import NOW
from history.contract.wire import Page, Reference, Wire

TYPE_PREFIX = "io.kueue-history."
RETRACTED = "retracted"
STEP_TYPES = (
    *("queued", "pending", "quota-reserved", "admitted", "unschedulable", "nominated", "scheduled"),
    *("running", "preempted", "evicted", "requeued", "deactivated", "reactivated", "pod-disrupted"),
    *("pod-failed", "finished", "deleted", "restored", "event"),
)


class FeedQuery(ListQuery, kw_only=True, frozen=True):
    after: Annotated[
        str | None, about(f"An event's cursor, or `{NOW}` for the feed's end. By default its start.")
    ] = None
    namespace: Namespace = None
    cluster_queue: Annotated[str | None, about("The ClusterQueue that the job was in.")] = None
    local_queue: Annotated[str | None, about("The LocalQueue that the job was in.")] = None
    type: Annotated[str | None, about("Types of step, with commas, such as evicted,finished.")] = None
    label_selector: Annotated[str | None, about("As for kubectl, on the job's labels.")] = None
    kind: Annotated[Literal["Workload", "Pod"] | None, about("Whose lives. By default both.")] = None
    routine: Annotated[bool, about("Whether to include the steps that are marked routine.")] = True


class Step(Entry, kw_only=True, omit_defaults=True):
    """A timeline's entry, and whose it is. Queues, labels and references are as they were then."""

    cluster: str
    namespace: str
    # The name that its user knows: the owner's for a Workload.
    job: str
    # A Workload, or a Pod that Kueue does not manage.
    subject: Reference
    labels: dict[str, str]
    cluster_queue: str | None
    local_queue: str | None
    # Its page, as a path on the server.
    link: str


class CloudEvent(Wire, kw_only=True, omit_defaults=True):
    """CloudEvents 1.0. `type` is `io.kueue-history.` and the step's type, or `retracted`.

    An event with `replaces` takes the place of the one with that id. If its type is `retracted`, nothing
    does, and `data` is the step that was withdrawn.
    """

    WORDED: ClassVar = ("source", "type", "datacontenttype")

    specversion: str
    id: str
    source: str
    type: str
    # The UID of the Workload or Pod.
    subject: str
    time: datetime
    datacontenttype: str
    replaces: str | None = None
    # For a correction, the fields of `data` that differ, with commas.
    changed: str | None = None
    # Pass it as `after` to go on from this event.
    cursor: str
    data: Step

    @property
    def retracts(self) -> bool:
        return self.type == TYPE_PREFIX + RETRACTED


class CloudEvents(Page[CloudEvent]):
    # Where to go on from later. Unlike `nextCursor`, it is there even when no more events are.
    last_cursor: str
    # How many of the journal's entries the feed has yet to take in.
    behind: int


FEED = Question(
    "readFeed",
    "/feed",
    "A CloudEvent for each step of a life; /feed/stream has them as server-sent events",
    FeedQuery,
    CloudEvents,
)
