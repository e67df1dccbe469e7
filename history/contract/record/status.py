"""What is on record, and whether it is current."""

from datetime import datetime

from history.contract.question import (
    Query,
    Question,
)
from history.contract.wire import Gap, Wire


class NamespaceStatus(Wire):
    namespace: str
    state: str
    detail: str
    covered_to: datetime | None


class KindStatus(Wire):
    """`state` is `listing`, `watching`, `absent`, `forbidden`, `failing`, `stopped` or `imported`."""

    kind: str
    state: str
    detail: str
    api_version: str
    covered_from: datetime | None
    covered_to: datetime | None
    # Null unless a watcher has recorded this kind.
    lag_seconds: float | None
    gaps: list[Gap]
    # If it is watched namespace by namespace, those that you may see.
    namespaces: list[NamespaceStatus] = []


class ClusterStatus(Wire):
    cluster: str
    entries: int
    first_at: datetime | None
    last_at: datetime | None
    pruned_before: datetime | None
    kinds: list[KindStatus]
    # Entries that no answer uses, as they were dated later than they were recorded, and the latest such date.
    set_aside: int = 0
    set_aside_until: datetime | None = None
    # The projections' version and position in the journal, and how many of its entries they lack.
    projections_version: int = 0
    projected_to: int = 0
    unprojected: int = 0


class Status(Wire):
    clusters: list[ClusterStatus]


STATUS = Question("getStatus", "/status", "Coverage, lag and gaps for each cluster and kind", Query, Status)
