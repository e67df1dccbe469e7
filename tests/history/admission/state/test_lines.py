"""The order of a queue, and who is not in it."""

import pytest

from history.admission.assessment import assess
from history.admission.results import (
    BehindHead,
    Held,
    MissingQueue,
    NamespaceMismatch,
    SetAsideWith,
    StoppedQueue,
    TakenByThoseAhead,
)
from history.admission.state.snapshot import line, place_of
from tests.support.builders import KUEUE, NO_QUOTA, moment, stamp
from tests.support.contests import policy
from tests.support.model import Cluster, sweep_of

BY_USAGE = {"admissionScope": {"admissionMode": "UsageBasedAdmissionFairSharing"}}


def order(cluster, *workloads):
    return line(cluster.snapshot(), "main") == [each.uid for each in workloads]


def test_a_line_goes_by_priority_then_age_then_uid():
    cluster = Cluster()
    cluster.queue()
    old, high = cluster.pending(), cluster.pending(priority=5)
    tied = sorted(
        (cluster.workload(None, 7 + n / 10, name=f"t{n}") for n in range(4)), key=lambda each: each.uid
    )
    assert order(cluster, high, old, *tied)
    assert place_of(cluster.snapshot(), old.uid) == (2, 6, [high.uid])


@pytest.mark.parametrize("on", [True, False])
def test_a_boost_counts_only_with_its_gate(on):
    cluster = Cluster().settings(gates={"PriorityBoost": on})
    cluster.queue()
    plain, boosted = cluster.pending(priority=5), cluster.pending(annotations={f"{KUEUE}priority-boost": "9"})
    assert order(cluster, *((boosted, plain) if on else (plain, boosted)))


def test_with_no_settings_on_record_either_is_allowed_and_the_answer_says_so():
    cluster = Cluster()
    cluster.queue(queueingStrategy="StrictFIFO")
    cluster.pending(9, priority=5)
    boosted = cluster.pending(annotations={f"{KUEUE}priority-boost": "9"})
    found = assess(cluster.snapshot(), boosted.uid)
    assert (found.outcome, found.assumed) == ("not-now", {"PriorityBoost": False})
    assert assess(cluster.snapshot().assuming({"PriorityBoost": True}), boosted.uid).outcome == "fits"


@pytest.mark.parametrize(
    ("reason", "timestamp", "goes_back"),
    [
        ("Preempted", "Eviction", False),
        ("PodsReadyTimeout", "Eviction", True),
        ("PodsReadyTimeout", "Creation", False),
        ("AdmissionCheck", "Creation", True),
    ],
)
def test_some_evictions_send_a_workload_to_the_back(reason, timestamp, goes_back):
    cluster = Cluster().settings(waitForPodsReady={"requeuingStrategy": {"timestamp": timestamp}})
    cluster.queue()
    evicted, later = cluster.running().evict(50, reason).release(51).requeue(52), cluster.pending()
    assert order(cluster, *((later, evicted) if goes_back else (evicted, later)))


@pytest.mark.parametrize(
    ("release", "strategy", "sticks"),
    [
        ("0.19.2", "BestEffortFIFO", True),
        ("0.19.2", "StrictFIFO", False),
        ("0.12.0", "BestEffortFIFO", False),
    ],
)
def test_a_head_that_preempts_stays_ahead_of_higher_priorities(release, strategy, sticks):
    cluster = Cluster().settings(release)
    cluster.queue(queueingStrategy=strategy)
    head = cluster.pending().wait(10, f"{NO_QUOTA}. Pending the preemption of 1 workload(s)").wait(11)
    high = cluster.pending(priority=9)
    assert order(cluster, *((head, high) if sticks else (high, head)))


@pytest.mark.parametrize(("weight", "heavy_first"), [(1, False), (10, True)])
def test_the_local_queue_that_used_less_by_weight_goes_first(weight, heavy_first):
    cluster = Cluster().settings(admissionFairSharing={"usageHalfLifeTime": "5m"})
    cluster.queue(**BY_USAGE)
    for name, used, own_weight in (("heavy", "3", weight), ("light", "1", 1)):
        usage = {"admissionFairSharingStatus": {"consumedResources": {"cpu": used}, "lastUpdate": stamp(0)}}
        spec = {"clusterQueue": "main", "fairSharing": {"weight": own_weight}}
        cluster.thing("LocalQueue", name, 0, spec, {"fairSharing": usage})
    heavy, light = cluster.pending(queue="heavy", priority=9), cluster.pending(queue="light")
    assert order(cluster, *((heavy, light) if heavy_first else (light, heavy)))


def test_an_admission_counts_against_its_local_queue_before_the_next_sample():
    cluster = Cluster().settings(admissionFairSharing={"usageHalfLifeTime": "5m"})
    cluster.queue(**BY_USAGE)
    cluster.local_queue("other")
    cluster.running()
    first, second = cluster.pending(), cluster.pending(queue="other")
    assert order(cluster, second, first)


def test_who_is_in_no_line():
    cluster = Cluster()
    cluster.queue(namespaceSelector={"matchLabels": {"tier": "gold"}})
    cluster.thing("Namespace", "team", namespace="", labels={"tier": "gold"})
    cluster.thing("Namespace", "guest", namespace="")
    cluster.local_queue(namespace="guest")
    cluster.local_queue("stopped").edit(1, stopPolicy="Hold")
    expected = {
        cluster.pending().edit(20, active=False): Held("deactivated"),
        cluster.pending(annotations={f"{KUEUE}admission-gated-by": "a/b"}): Held("gated", "a/b"),
        cluster.running().evict(20).release(21): Held("backoff", "PodsReadyTimeout"),
        cluster.pending(queue="typo"): MissingQueue("LocalQueue", "typo"),
        cluster.pending(queue="stopped"): StoppedQueue("LocalQueue", "stopped", "Hold"),
        cluster.pending(namespace="guest"): NamespaceMismatch("main"),
    }
    assert order(cluster, cluster.pending())
    snapshot = cluster.snapshot()
    assert {each: assess(snapshot, each.uid).obstacles[0] for each in expected} == expected


@pytest.mark.parametrize("strategy", ["StrictFIFO", "BestEffortFIFO"])
def test_only_strict_fifo_waits_behind_a_head_that_does_not_fit(strategy):
    cluster = Cluster()
    cluster.queue(queueingStrategy=strategy)
    head, small = cluster.pending(9), cluster.pending()
    blocked = (BehindHead(head.uid, "strict-fifo"),) if strategy == "StrictFIFO" else ()
    assert assess(cluster.snapshot(), small.uid).obstacles == blocked


def test_any_queue_waits_behind_a_head_that_awaits_its_victims():
    cluster = Cluster()
    cluster.queue(**policy("LowerPriority"))
    cluster.running(3)
    head, small = cluster.pending(4, priority=9), cluster.pending()
    assert assess(cluster.snapshot(), small.uid).obstacles == (BehindHead(head.uid, "preempting"),)


def test_those_ahead_take_free_quota_first():
    cluster = Cluster()
    cluster.queue()
    first, second = cluster.pending(3), cluster.pending(2)
    assert assess(cluster.snapshot(), second.uid).obstacles[0] == TakenByThoseAhead((first.uid,))


@pytest.mark.parametrize(
    ("release", "priority", "twins"), [("0.19.2", 0, True), ("0.19.2", -1, False), ("0.16.0", 0, False)]
)
def test_a_twin_of_a_refused_workload_is_set_aside(release, priority, twins):
    cluster = Cluster().settings(release)
    cluster.queue()
    cluster.running(4)
    refused = cluster.pending()
    refused.status["resourceRequests"] = [{"name": "main", "resources": {"cpu": "1"}}]
    refused.wait(5)
    silent = cluster.pending(priority=priority)
    assert (SetAsideWith(refused.uid) in assess(cluster.snapshot(), silent.uid).obstacles) == twins


def test_a_workload_that_was_found_later_waited_until_its_reservation():
    cluster = Cluster()
    cluster.queue()
    workload = cluster.pending().admit(50).finish(70)
    sweep = sweep_of(cluster.listed(100))
    waiting, holding, finished = (dict(sweep.advance(moment(at)).workloads) for at in (30, 60, 80))
    assert waiting[workload.uid].reservation is None
    assert holding[workload.uid].reservation
    assert not finished
