"""A request for each filter of each list. Most match little or only old rows, which is what costs."""

from datetime import timedelta
from typing import Any

from bench.rig import query

Request = tuple[str, dict[str, Any]]


def filtered_lists(url: str) -> list[Request]:
    [(uid, job, owner, queue, namespace, created)] = query(
        url,
        """SELECT uid, owner_name, owner_uid, cluster_queue, w.namespace, w.created_at
           FROM (SELECT * FROM workloads WHERE attempt_count > 1 ORDER BY created_at LIMIT 1) w
           JOIN objects USING (uid)""",
    )
    [(pod, node)] = query(
        url,
        "SELECT name, node FROM pods JOIN objects USING (uid) WHERE workload_uid = %s ORDER BY node LIMIT 1",
        uid,
    )
    day = {"since": created.isoformat(), "until": (created + timedelta(days=1)).isoformat()}
    shared: list[dict[str, Any]] = [{}, day, {"namespace": namespace}, {"node": node}]
    of_evictions = [
        *shared,
        {"clusterQueue": queue},
        {"preemptorClusterQueue": queue},
        {"victim": job},
        {"preemptor": job},
        {"reason": "InCohortReclamation"},
        {"labelSelector": f"kueue.x-k8s.io/job-uid={owner}"},
        {"verdict": "consistent"},
        {"verdict": "violation"},
        {"verdict": "violation", **day},
    ]
    filters = {
        "/workloads": [
            *shared,
            {"name": job},
            {"search": job[1:]},
            {"ownerUid": owner},
            {"clusterQueue": queue},
            {"clusterQueue": queue, **day},
            {"localQueue": "main", **day},
            {"state": "pending"},
            {"state": "evicted"},
            {"state": "pending", "at": (created + timedelta(minutes=1)).isoformat()},
            {"labelSelector": f"kueue.x-k8s.io/job-uid={owner}"},
            {"labelSelector": "kueue.x-k8s.io/job-uid"},
            {"labelSelector": "!kueue.x-k8s.io/job-uid"},
        ],
        "/pods": [
            *shared,
            {"name": pod},
            {"workloadUid": uid},
            {"reason": "Scheduled"},
            {"reason": "OOMKilled"},
        ],
        "/events": [*shared, {"name": job}, {"kind": "Job"}, {"reason": "Preempted"}, {"reason": "BackOff"}],
        "/evictions": [*of_evictions, {"by": "kubelet"}, {"reason": "PodsReadyTimeout"}],
        "/preemptions": of_evictions,
        "/admissions": [
            *shared,
            {"clusterQueue": queue},
            {"flavor": "a100"},
            {"workload": job},
            {"verdict": "consistent"},
            {"verdict": "violation"},
        ],
        "/config-changes": [{}, day, {"kind": "ClusterQueue"}, {"name": queue}],
    }
    return [(path, each) for path, own in filters.items() for each in own]


def label_of(request: Request) -> str:
    """Without the values that differ from one archive to the next."""
    path, parameters = request
    plain = ("state", "reason", "by", "verdict", "kind")
    words = [f"{name}={value}" if name in plain else name for name, value in parameters.items()]
    if selector := parameters.get("labelSelector"):
        words = [
            "labelSelector=" + ("key=value" if "=" in selector else "!key" if "!" in selector else "key")
        ]
    return f"`{path}?{'&'.join(words)}`" if words else f"`{path}`"
