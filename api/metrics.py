"""/metrics: the service's own health, and what neither Kueue nor the scheduler exports."""

import asyncio
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any

from litestar import Response, get
from prometheus_client import Metric, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, SummaryMetricFamily
from prometheus_client.registry import Collector

from api.service import AnyRequest, WatcherStats, history_for, service_of
from history.contract.record.status import STATUS, Status
from history.errors import UnavailableError
from store.queries.feed.forwarders import forwarder_lags
from store.queries.metrics import Metrics, read_metrics

_PREFIX = "kueue_history_"
_MEDIA_TYPE = "text/plain; version=0.0.4"


class _Collected(Collector):
    def __init__(self, families: list[Metric]) -> None:
        self._families = families

    def collect(self) -> list[Metric]:
        return self._families


@get("/metrics")
async def metrics(request: AnyRequest) -> Response[bytes]:
    return await _scrape_in_thread(request, of_workloads=True)


@get("/metrics")
async def health_metrics(request: AnyRequest) -> Response[bytes]:
    """For a watcher alone, which says nothing about tenants."""
    return await _scrape_in_thread(request, of_workloads=False)


async def _scrape_in_thread(request: AnyRequest, *, of_workloads: bool) -> Response[bytes]:
    scrape = partial(_scrape, request, of_workloads=of_workloads)
    return await asyncio.get_running_loop().run_in_executor(service_of(request).probing.scrapes, scrape)


def _scrape(request: AnyRequest, *, of_workloads: bool) -> Response[bytes]:
    history, watcher = history_for(request), service_of(request).watcher
    families = list(_of_watcher(watcher.stats)) if watcher else []
    try:
        families += _of_record(history.ask(STATUS, STATUS.query()))
        families += _of_workloads(read_metrics(history)) if of_workloads else ()
        text = "Since a forwarder had last delivered everything."
        lags = forwarder_lags(history.database, history.time_limit)
        families.append(_gauge("forwarder_lag_seconds", text, ("forwarder",), lags))
        database_up = True
    except UnavailableError:
        database_up = False
    families.append(_gauge("database_up", "Whether Postgres answered this scrape.", (), [(database_up,)]))
    of_process = ProcessCollector(registry=None).collect()
    return Response(generate_latest(_Collected([*of_process, *families])), media_type=_MEDIA_TYPE)


def _gauge(name: str, text: str, labels: Sequence[str], rows: Iterable[Sequence[Any]]) -> Metric:
    """Each row is the labels' values, then the gauge's."""
    family = GaugeMetricFamily(_PREFIX + name, text, labels=labels)
    for *values, value in rows:
        family.add_metric(values, value)
    return family


def _of_watcher(stats: WatcherStats) -> Iterator[Metric]:
    yield _gauge("watcher_leader", "1 if this watcher records, 0 if it stands by.", (), [(stats.leader,)])
    yield _gauge(
        "watcher_buffered_changes", "Changes in hand that are not yet committed.", (), [(stats.buffered,)]
    )
    yield SummaryMetricFamily(
        f"{_PREFIX}watcher_batch_seconds", "Time to commit a batch.", stats.batches, stats.batch_seconds
    )
    for name, text, count in (
        ("changes", "Changes recorded.", stats.changes_recorded),
        ("malformed_objects", "Objects that could not be read or stored.", stats.malformed_objects),
        ("relists", "Watches that could not resume, and were listed anew.", stats.relists),
    ):
        yield CounterMetricFamily(f"{_PREFIX}watcher_{name}", text, count)
    errors = CounterMetricFamily(
        f"{_PREFIX}watcher_errors", "Failed requests and writes.", labels=("kind", "reason")
    )
    for labels, count in dict(stats.errors).items():
        errors.add_metric(labels, count)
    yield errors


def _of_record(status: Status) -> Iterator[Metric]:
    lengths = [(each.cluster, each.entries) for each in status.clusters]
    yield _gauge(
        "journal_entries", "The length of the chain, pruned entries included.", ("cluster",), lengths
    )
    lacking = [(each.cluster, each.unprojected) for each in status.clusters]
    yield _gauge("unprojected_entries", "Entries of the journal that answers lack.", ("cluster",), lacking)
    kinds = [(cluster.cluster, kind) for cluster in status.clusters for kind in cluster.kinds]
    labels = "cluster", "kind"
    states = [(cluster, each.kind, each.state, 1) for cluster, each in kinds]
    yield _gauge("kind_state", "1 for the state that each kind is in.", (*labels, "state"), states)
    lags = [
        (cluster, each.kind, each.lag_seconds)
        for cluster, each in kinds
        if each.lag_seconds is not None and each.state != "absent"
    ]
    yield _gauge("lag_seconds", "How far behind the record of a watched kind is.", labels, lags)
    gaps = {
        (cluster, each.kind): [gap for gap in each.gaps if gap.reason == "unwatched"]
        for cluster, each in kinds
    }
    yield _gauge("gaps", "Gaps on record.", labels, [(*key, len(own)) for key, own in gaps.items()])
    ends = [(*key, max(gap.end for gap in own).timestamp()) for key, own in gaps.items() if own]
    yield _gauge("last_gap_end_timestamp_seconds", "When the newest gap ended.", labels, ends)


def _of_workloads(found: Metrics) -> Iterator[Metric]:
    # Gauges, since pruning lowers them and Prometheus would take that for a counter's reset.
    labels = "cluster", "preemptor_queue", "victim_queue", "reason"
    recorded = [(*each[:4], each.recorded) for each in found.preemptions]
    yield _gauge("preemptions", "Kueue's preemptions on record.", labels, recorded)
    recent = [(*each[:4], each.recent) for each in found.preemptions]
    yield _gauge("preemptions_last_hour", "Kueue's preemptions in the last recorded hour.", labels, recent)
    yield _gauge(
        "most_preemptions_of_one_workload_last_hour",
        "How often a queue's most preempted Workload was preempted in the last recorded hour.",
        ("cluster", "victim_queue"),
        found.repeats,
    )
    text = "Present while a queue waits for its own nominal quota and others borrow it."
    starved = [(*each, 1) for each in dict.fromkeys(found.starved)]
    yield _gauge("queue_starved", text, ("cluster", "cluster_queue", "flavor", "resource"), starved)
    labels_of_pods = "cluster", "pod_namespace"
    counts = [(*each[:2], each.pods) for each in found.unschedulable]
    yield _gauge("unschedulable_pods", "Pods that the scheduler cannot place.", labels_of_pods, counts)
    ages = [(*each[:2], each.oldest_seconds) for each in found.unschedulable]
    yield _gauge(
        "oldest_unschedulable_pod_age_seconds", "How long the oldest has been so.", labels_of_pods, ages
    )
