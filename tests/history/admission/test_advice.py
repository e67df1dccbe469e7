"""Advice is tried here as a user would follow it: by editing the cluster's objects."""

import random
from collections import Counter
from typing import get_args

import pytest

from history.admission.advice import (
    AskForFewerPods,
    AskForLess,
    Change,
    LiftStop,
    RaisePriority,
    RaiseQuota,
    Reactivate,
    SetPolicy,
    advise,
)
from history.admission.assessment import assess
from tests.support.contests import policy
from tests.support.model import Cluster


def changes(cluster, workload):
    return [each.changes for each in advise(cluster.snapshot(), workload.uid)]


def raised(name, field, before, after):
    return RaiseQuota("ClusterQueue", name, field, "default", "cpu", before, after)


def test_it_names_the_lender_and_the_least_that_it_must_lend():
    cluster = Cluster().settings()
    cluster.queue(cpu=2, cohort="all"), cluster.queue("ranking", (10, None, 4), cohort="all")
    assert changes(cluster, cluster.pending(2, count=4)) == [
        (raised("ranking", "lendingLimit", 4, 6),),
        (raised("main", "nominalQuota", 2, 4),),
        (AskForFewerPods("main", 4, 3),),
    ]


def test_two_limits_that_both_bind_are_raised_together():
    cluster = Cluster().settings()
    cluster.queue(cpu=(0, 1), cohort="all"), cluster.queue("lender", (10, None, 2), cohort="all")
    both = {raised("main", "borrowingLimit", 1, 3), raised("lender", "lendingLimit", 2, 3)}
    assert set(changes(cluster, cluster.pending(3))[0]) == both


@pytest.mark.parametrize(("asks", "helps"), [(2, True), (3, False)])
def test_no_priority_helps_above_the_nominal_quota(asks, helps):
    cluster = Cluster().settings()
    cluster.queue(cpu=2, cohort="all", **policy("LowerPriority")), cluster.queue("lender", 2, cohort="all")
    cluster.running(4, priority=7)
    assert ((RaisePriority(0, 8),) in changes(cluster, cluster.pending(asks))) == helps


def test_more_quota_must_also_cover_those_ahead():
    cluster = Cluster().settings()
    cluster.queue()
    cluster.running(4), cluster.pending(1)
    assert changes(cluster, cluster.pending(2)) == [(raised("main", "nominalQuota", 4, 7),)]


def test_the_mildest_policy_that_helps():
    cluster = Cluster().settings()
    cluster.queue(cohort="all"), cluster.queue("hog", 0, cohort="all")
    cluster.running(4, "hog", priority=3)
    for priority, after in ((3, "Any"), (9, "LowerPriority")):
        found = changes(cluster, cluster.pending(4, priority=priority))
        assert (SetPolicy("main", "reclaimWithinCohort", "Never", after),) in found


def test_a_stop_is_lifted_with_whatever_else_it_takes():
    cluster = Cluster().settings()
    cluster.queue(stopPolicy="Hold")
    lift = LiftStop("ClusterQueue", "main", "Hold")
    assert changes(cluster, cluster.pending(5)) == [
        (lift, raised("main", "nominalQuota", 4, 5)),
        (lift, AskForLess("main", "cpu", 5, 4)),
    ]


def test_nothing_helps_where_no_flavor_suits():
    cluster = Cluster().settings()
    cluster.flavor("default", nodeLabels={"zone": "east"})
    cluster.queue()
    assert changes(cluster, cluster.pending(pod={"nodeSelector": {"zone": "west"}})) == []


def random_cluster(seed):
    draw = random.Random(seed)
    cluster = Cluster().settings(**draw.choice([{}, {"fairSharing": {}}]))
    cluster.thing("Cohort", "inner", 0, {"parentName": "all"}, namespace="")
    queues = {}
    for name in "abc":
        quotas = {flavor: draw.randint(0, 5) for flavor in ("one", "two")[: draw.randint(1, 2)]}
        queues[name] = cluster.queue(
            name,
            flavors={
                key: (n, draw.choice([None, 1]), draw.choice([None, n // 2])) for key, n in quotas.items()
            },
            cohort=draw.choice(["all", "inner"]),
            queueingStrategy=draw.choice(["StrictFIFO", "BestEffortFIFO"]),
            stopPolicy=draw.choice(["Hold", *["None"] * 7]),
            **policy(draw.choice(["Never", "LowerPriority"]), draw.choice(["Never", "LowerPriority", "Any"])),
        )
    for _ in range(5):
        cluster.running(draw.randint(1, 2), draw.choice("abc"), "one", priority=draw.randint(0, 3))
    waiting = [
        cluster.pending(
            draw.randint(1, 3), draw.choice("abc"), count=draw.randint(1, 2), priority=draw.randint(0, 3)
        )
        for _ in range(3)
    ]
    workload = draw.choice(waiting)
    queues["local"] = cluster.local_queue("own", 0, workload.spec["queueName"])
    queues["local"].edit(1, stopPolicy=draw.choice(["Hold", *["None"] * 7]))
    workload.edit(400, queueName="own", active=draw.random() > 1 / 8)
    return cluster, queues, workload


def follow(change, queues, workload):
    pod_set = workload.spec["podSets"][0]
    match change:
        case RaiseQuota():
            flavors = queues[change.name].spec["resourceGroups"][0]["flavors"]
            [quota] = next(each for each in flavors if each["name"] == change.flavor)["resources"]
            assert float(quota[change.field]) == change.before
            quota[change.field] = str(change.after)
        case SetPolicy(field="borrowWithinCohort"):
            queues[change.queue].spec["preemption"][change.field] = {"policy": change.after}
        case SetPolicy():
            queues[change.queue].spec["preemption"][change.field] = change.after
        case LiftStop():
            queues["local" if change.kind == "LocalQueue" else change.name].spec["stopPolicy"] = "None"
        case Reactivate():
            workload.spec["active"] = True
        case RaisePriority():
            workload.spec["priority"] = change.after
        case AskForFewerPods():
            pod_set["count"] = change.after
        case AskForLess():
            workload.requests[change.resource] = change.after
    for each in (*queues.values(), workload):
        each.write(500)


def test_each_piece_of_advice_gets_the_workload_its_quota():
    given = Counter()
    for seed in range(40):
        cluster, _, workload = random_cluster(seed)
        for each in advise(cluster.snapshot(), workload.uid):
            cluster, queues, workload = random_cluster(seed)
            for change in each.changes:
                follow(change, queues, workload)
                given[type(change), getattr(change, "field", getattr(change, "kind", ""))] += 1
            found = assess(cluster.snapshot(), workload.uid)
            assert found.outcome == each.then.outcome in ("fits", "preempts"), (seed, each.changes)
    assert {each for each, _ in given} == set(get_args(Change))
    assert len(given) >= 11, given
