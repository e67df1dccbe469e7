"""What happened in a place: on a Node, or in a ClusterQueue."""

from typing import Any

from history.contract.decisions.evictions import LostTime
from history.contract.objects.changes import FieldChange
from history.contract.objects.timelines import Entry
from history.contract.question import MOST_ITEMS, Limit, ListQuery, Question
from history.contract.wire import Page, Reference, Wire

MOST_HIT = 100


class PlaceQuery(ListQuery, kw_only=True, frozen=True):
    name: str
    limit: Limit = MOST_ITEMS


class PlaceEntry(Entry, kw_only=True, omit_defaults=True):
    """Besides a life's types there are `present` (here as the window began), `unknown` (lost in a gap), and
    for the place itself `created`, `edited` and `condition`."""

    # For a Pod, its Workload.
    workload: Reference | None = None
    changes: list[FieldChange] | None = None
    lost: LostTime | None = None


class Hit(Wire):
    """A Workload, or a Pod that has none, which was evicted or failed here."""

    victim: Reference
    eviction_count: int
    reasons: list[str]
    # Null if it was not evicted, or what it held is not on record.
    lost: LostTime | None
    # What its last attempt held, if that failed.
    failed: LostTime | None


class PlaceSummary(Wire):
    """Of the whole window. An attempt's time counts in full, also what it held earlier or on other nodes."""

    # The Workloads, and the Pods that have none, which held quota or a place on the Node.
    ran_count: int
    eviction_count: int
    # The evictions whose lost time is not on record, and so not in `lost`.
    unmeasured_count: int
    # A Pod's time is left out where that of its whole attempt is in.
    lost: LostTime
    failed: LostTime
    hit_count: int
    # The 100 that lost most.
    hit: list[Hit]


class PlaceState(Wire):
    spec: dict[str, Any]
    labels: dict[str, str]
    # By type: status, reason and message.
    conditions: dict[str, dict[str, str]]


class PlaceTimeline(Page[PlaceEntry]):
    subject: Reference
    # On the first page only.
    summary: PlaceSummary | None
    # As the window ended. Null if it did not exist then, or is not yours to see.
    state: PlaceState | None
    # The kinds of which you may see only some or none. Entries and figures leave the rest out.
    withheld: list[str]


NODE_TIMELINE = Question(
    "getNodeTimeline",
    "/nodes/{name}/timeline",
    "What happened on a Node, oldest first",
    PlaceQuery,
    PlaceTimeline,
)
CLUSTER_QUEUE_TIMELINE = Question(
    "getClusterQueueTimeline",
    "/cluster-queues/{name}/timeline",
    "What happened in a ClusterQueue, oldest first",
    PlaceQuery,
    PlaceTimeline,
)
PLACE_TIMELINES = {"Node": NODE_TIMELINE, "ClusterQueue": CLUSTER_QUEUE_TIMELINE}


def withheld(place: PlaceTimeline) -> str | None:
    kinds = ", ".join(f"{each}s" for each in place.withheld)
    return (
        f"This leaves out the {kinds} that you may not see, so more may have happened here."
        if kinds
        else None
    )
