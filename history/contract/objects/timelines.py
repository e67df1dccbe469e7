"""The life of a Workload, a Pod or a job, step by step."""

from datetime import datetime

from history.contract.question import MOST_ITEMS, Limit, ListQuery, Question
from history.contract.wire import Page, Reference, Wire


class TimelineQuery(ListQuery, kw_only=True, frozen=True):
    uid: str
    limit: Limit = MOST_ITEMS


class Entry(Wire, kw_only=True, omit_defaults=True):
    at: datetime
    type: str
    reason: str
    message: str
    # The first of them, where several fold into one entry.
    object: Reference
    inferred: bool
    count: int | None = None
    last_at: datetime | None = None
    not_before: datetime | None = None
    node: str | None = None
    # Where folded Pods were on several nodes: the first 20, and how many there were.
    nodes: list[str] | None = None
    node_count: int | None = None
    actor: str | None = None
    eviction_id: str | None = None
    preemptor: Reference | None = None
    preemption_reason: str | None = None
    # On the preemptor's timeline.
    victim: Reference | None = None
    # Bookkeeping that the other entries already tell.
    routine: bool = False

    def is_of_the_job(self, subject: Reference) -> bool:
        """Whether its object needs no naming: the subject, or a slice or a copy of it."""
        own, variant = self.object, self.object.owner and self.object.owner.kind == "Workload"
        return own.uid == subject.uid or (own.kind == subject.kind == "Workload" and not variant)


class Timeline(Page[Entry]):
    """For a Workload it is that of its whole job, and `subject` is the Workload that stands for the job."""

    subject: Reference
    # Sentences on the sides of a MultiKueue job that are missing.
    unknowns: list[str] = []


WORKLOAD_TIMELINE = Question(
    "getWorkloadTimeline",
    "/workloads/{uid}/timeline",
    "A Workload's life, oldest first",
    TimelineQuery,
    Timeline,
)
POD_TIMELINE = Question(
    "getPodTimeline", "/pods/{uid}/timeline", "A Pod's life, oldest first", TimelineQuery, Timeline
)
OWNER_TIMELINE = Question(
    "getOwnerTimeline",
    "/owners/{uid}/timeline",
    "The life of a job that has no Workload",
    TimelineQuery,
    Timeline,
)


def timeline_question(kind: str) -> Question[TimelineQuery, Timeline]:
    return {"Workload": WORKLOAD_TIMELINE, "Pod": POD_TIMELINE}.get(kind, OWNER_TIMELINE)
