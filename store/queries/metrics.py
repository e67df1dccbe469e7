"""The few figures about workloads that are worth an alert, as of the end of the record."""

from dataclasses import dataclass, field
from datetime import timedelta
from typing import NamedTuple

from history.kubernetes.multikueue import ORIGIN
from store.postgres import bulk
from store.projections.preemption_counts import GROUPED
from store.queries.catalog import History
from store.queries.reading.reader import Reader
from store.queries.reports.starvation import StarvedQueue, starved_now

_RECENT = timedelta(hours=1)

_LATELY = GROUPED.format(rows="SELECT * FROM evictions WHERE at > %(since)s")
_PREEMPTIONS = f"""
    SELECT cluster, preemptor_queue, victim_queue, reason, recorded.count AS recorded,
           coalesce(lately.count, 0) AS recent
    FROM preemption_counts recorded LEFT JOIN ({_LATELY}) lately USING (preemptor_queue, victim_queue, reason)
    WHERE cluster = %(cluster)s"""
# A job gets a new copy or variant after a preemption.
_REPEATS = f"""
    SELECT cluster, queue, max(times) AS times FROM (
        SELECT cluster, coalesce(cluster_queue, '') AS queue, count(*) AS times
        FROM evictions
        JOIN (SELECT cluster, uid AS victim_uid, name, labels, owner_kind, owner_uid FROM objects) victim
            USING (cluster, victim_uid)
        WHERE cluster = %(cluster)s AND at > %(since)s AND preemption AND by = 'kueue'
        GROUP BY 1, 2, namespace, CASE
            WHEN labels ? '{ORIGIN}' THEN name WHEN owner_kind = 'Workload' THEN owner_uid ELSE victim_uid END
    ) AS victims GROUP BY 1, 2"""
_UNSCHEDULABLE = """
    SELECT cluster, namespace, count(*) AS pods,
           extract(epoch FROM %(until)s - min(unschedulable_at))::float8 AS oldest_seconds
    FROM pods WHERE state = 'unschedulable' AND unschedulable_at <= %(until)s AND cluster = %(cluster)s
    GROUP BY 1, 2"""


class PreemptionCount(NamedTuple):
    cluster: str
    preemptor_queue: str
    victim_queue: str
    reason: str
    recorded: int
    recent: int


class UnschedulablePods(NamedTuple):
    cluster: str
    namespace: str
    pods: int
    oldest_seconds: float


@dataclass
class Metrics:
    preemptions: list[PreemptionCount] = field(default_factory=list)
    # By cluster and victim's queue: how often its most preempted Workload was, recently.
    repeats: list[tuple[str, str, int]] = field(default_factory=list)
    starved: list[StarvedQueue] = field(default_factory=list)
    unschedulable: list[UnschedulablePods] = field(default_factory=list)


def read_metrics(history: History) -> Metrics:
    metrics = Metrics()
    with history.database.reading(history.time_limit) as connection:
        reader = Reader(connection, history.access, None)
        reader.require("Workload", "Pod", "ClusterQueue")
        metrics.starved = starved_now(reader)
        for cluster in reader.clusters:
            until = reader.horizon(cluster)
            scope = {"cluster": cluster, "since": until - _RECENT, "until": until}
            metrics.preemptions += map(PreemptionCount._make, bulk.execute(connection, _PREEMPTIONS, **scope))
            metrics.repeats += bulk.execute(connection, _REPEATS, **scope)
            metrics.unschedulable += map(
                UnschedulablePods._make, bulk.execute(connection, _UNSCHEDULABLE, **scope)
            )
    return metrics
