"""What is on record, and whether it is current."""

from collections import defaultdict
from datetime import datetime
from typing import NamedTuple

from litestar import Response

from api.web.charts.axis import Axis
from api.web.rendering import page, render
from api.web.visit import Visit
from history.contract.record.status import ClusterStatus
from history.contract.wire import Gap


class _Section(NamedTuple):
    cluster: ClusterStatus
    axis: Axis | None
    # Newest first.
    gaps: list[Gap]


@page("/status")
def status(visit: Visit) -> Response[str]:
    sections = []
    for each in visit.chosen_clusters:
        axis = Axis(each.first_at, each.last_at, visit.zone) if each.first_at and each.last_at else None
        sections.append(_Section(each, axis, _gaps(each)))
    return render(visit, "status.html", sections=sections)


def _gaps(cluster: ClusterStatus) -> list[Gap]:
    """An outage hits each kind a moment apart, and is one row."""
    alike: dict[tuple[datetime, datetime, str, str], list[str]] = defaultdict(list)
    for kind in cluster.kinds:
        for gap in kind.gaps:
            start, end = gap.start.replace(microsecond=0), gap.end.replace(microsecond=0)
            alike[start, end, gap.reason, gap.namespace or ""].append(kind.kind)
    return [
        Gap(cluster.cluster, kinds, *key[:3], key[3] or None)
        for key, kinds in sorted(alike.items(), reverse=True)
    ]
