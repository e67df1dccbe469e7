"""Victims, and the order of heads within a cycle."""

import pytest

from history.admission.assessment import assess
from history.admission.results import AwaitingPodsReady, KeptFor, PreemptionGated
from history.admission.scheduling import scheduler
from history.admission.scheduling.scheduler import carry_out, cycle
from tests.support.contests import FAIR, RECLAIM, WHILE_BORROWING, cohort, policy
from tests.support.model import Cluster


def victims(cluster, workload):
    return {each.uid: each.reason for each in assess(cluster.snapshot(), workload.uid).victims}


def decisions(cluster):
    return [(each.queue.name, each.decision) for each in cycle(cluster.snapshot())]


def test_the_lowest_and_latest_go_first_and_those_not_needed_are_spared():
    cluster = Cluster()
    cluster.queue(cpu=7, **policy("LowerPriority"))
    _, later, _, _ = (
        cluster.running(2, priority=2),
        cluster.running(2, priority=2),
        cluster.running(1),
        cluster.running(2, priority=9),
    )
    assert victims(cluster, cluster.pending(2, priority=5)) == {later.uid: "InClusterQueue"}


def test_nobody_is_evicted_unless_that_is_enough():
    cluster = Cluster()
    cluster.queue(**policy("LowerPriority"))
    cluster.running(2), cluster.running(2, priority=9)
    assert victims(cluster, cluster.pending(3, priority=5)) == {}


def test_a_newer_equal_may_be_preempted():
    cluster = Cluster().settings()
    cluster.queue(**policy("LowerOrNewerEqualPriority"))
    cluster.running(2)
    waiting, newer = cluster.pending(2), cluster.running(2)
    assert list(victims(cluster, waiting)) == [newer.uid]


def test_reclaiming_stops_where_a_queue_stops_borrowing():
    cluster = Cluster().settings()
    cluster.queue(cohort="all", **policy(reclaim="Any"))
    for name in "ab":
        cluster.queue(name, 2, cohort="all")
    cluster.running(2, "a"), cluster.running(2, "b", priority=9)
    borrowers = cluster.running(2, "a"), cluster.running(2, "b", priority=9)
    assert victims(cluster, cluster.pending(4)) == {each.uid: RECLAIM for each in borrowers}


@pytest.mark.parametrize(
    ("borrow", "threshold", "preempts"),
    [("Never", None, False), ("LowerPriority", 3, True), ("LowerPriority", 2, False)],
)
def test_a_borrower_preempts_only_as_far_as_its_policy_says(borrow, threshold, preempts):
    cluster = Cluster().settings()
    cluster.queue(cpu=0, cohort="all", **policy(reclaim="Any", borrow=borrow, threshold=threshold))
    cluster.queue("lender", cohort="all"), cluster.queue("other", 0, cohort="all")
    other = cluster.running(4, "other", priority=3)
    assert victims(cluster, cluster.pending(2, priority=9)) == (
        {other.uid: WHILE_BORROWING} if preempts else {}
    )


@pytest.mark.parametrize(("release", "preempts"), [("0.19.2", True), ("0.11.0", False)])
def test_the_quota_of_its_own_cohort_is_reclaimed_from_outside(release, preempts):
    cluster = Cluster().settings(release)
    cohort(cluster, "family", parentName="all")
    cluster.queue(cpu=0, cohort="family", **policy(reclaim="Any"))
    cluster.queue("sibling", cohort="family"), cluster.queue("outsider", 0, cohort="all")
    outsider = cluster.running(4, "outsider", priority=9)
    assert victims(cluster, cluster.pending(2)) == ({outsider.uid: RECLAIM} if preempts else {})


def sharing(cluster):
    cluster.queue(cpu=0, cohort="all", **policy(reclaim="Any"))
    (
        cluster.queue("lender", 9, cohort="all"),
        cluster.queue("a", 0, cohort="all"),
        cluster.queue("b", 0, cohort="all"),
    )
    cluster.running(3, "a")
    return [cluster.running(3, "b", priority=priority) for priority in (1, 2)]


@pytest.mark.parametrize(
    ("strategies", "asks", "count"),
    [([], 3, 1), ([], 6, 0), (["LessThanOrEqualToFinalShare"], 3, 1), (["LessThanInitialShare"], 3, 1)],
)
def test_fair_sharing_takes_from_the_highest_share(strategies, asks, count):
    cluster = Cluster().settings(fairSharing={"preemptionStrategies": strategies})
    hogs = sharing(cluster)
    assert victims(cluster, cluster.pending(asks)) == {each.uid: FAIR for each in hogs[:count]}


def test_fair_sharing_is_guessed_off_unless_kueue_reports_shares():
    cluster = Cluster()
    sharing(cluster)
    workload = cluster.pending(3)
    found = assess(cluster.snapshot(), workload.uid)
    assert (found.outcome, found.assumed["fairSharing"]) == ("not-now", False)
    cluster.thing("ClusterQueue", "any", status={"fairSharing": {"weightedShare": 0}}, namespace="")
    found = assess(cluster.snapshot(), workload.uid)
    assert (found.outcome, "fairSharing" in found.assumed) == ("preempts", False)


def test_a_closed_gate_stops_a_preemptor():
    cluster = Cluster()
    cluster.queue(**policy("LowerPriority"))
    cluster.running(4)
    gated = cluster.pending(priority=1).edit(5, preemptionGates=[{"name": "wait"}])
    assert assess(cluster.snapshot(), gated.uid).obstacles[0] == PreemptionGated(("wait",))


def test_a_head_that_does_not_borrow_goes_before_a_higher_priority():
    cluster = Cluster().settings()
    cluster.queue("guest", 0, cohort="all"), cluster.queue(cohort="all")
    cluster.pending(3, "guest", priority=9), cluster.pending(3)
    assert decisions(cluster) == [("main", "reserve"), ("guest", "skipped")]


@pytest.mark.parametrize(("settings", "first"), [({}, "a"), ({"fairSharing": {}}, "b")])
def test_under_fair_sharing_the_lower_share_goes_first(settings, first):
    cluster = Cluster().settings(**settings)
    cluster.queue(cohort="all"), cluster.queue("a", 0, cohort="all"), cluster.queue("b", 0, cohort="all")
    cluster.running(2, "a"), cluster.pending(2, "a", priority=9), cluster.pending(2, "b")
    assert decisions(cluster)[0] == (first, "reserve")


@pytest.mark.parametrize(
    ("strategy", "reclaim", "kept"),
    [("StrictFIFO", "Never", True), ("StrictFIFO", "Any", False), ("BestEffortFIFO", "Never", False)],
)
def test_capacity_is_kept_for_the_blocked_head_of_another_queue(strategy, reclaim, kept):
    cluster = Cluster().settings()
    cluster.queue("owner", cohort="all", queueingStrategy=strategy, **policy(reclaim=reclaim))
    cluster.queue(cpu=0, cohort="all")
    cluster.running(2, "owner")
    head, guest = cluster.pending(4, "owner", priority=1), cluster.pending(2)
    expected = (KeptFor(head.uid, "owner", "blocked", {"default": {"cpu": 4}}),) if kept else ()
    assert assess(cluster.snapshot(), guest.uid).obstacles == expected


@pytest.mark.parametrize("blocks", [True, False])
def test_block_admission_halts_every_queue_until_pods_are_ready(blocks):
    cluster = Cluster().settings(waitForPodsReady={"blockAdmission": blocks})
    cluster.queue(), cluster.queue("elsewhere")
    starting = cluster.running(1, "elsewhere").set(2, "PodsReady", False).write(2)
    expected = (AwaitingPodsReady((starting.uid,)),) if blocks else ()
    workload = cluster.pending()
    assert assess(cluster.snapshot(), workload.uid).obstacles == expected


def settle(snapshot):
    reserved = []
    while entries := cycle(snapshot):
        carry_out(snapshot, entries)
        reserved += [each.workload.uid for each in entries if each.decision == "reserve"]
    return reserved


def test_cycles_admit_past_a_refused_head_and_try_it_again_once_quota_is_freed():
    cluster = Cluster()
    cluster.queue()
    holder, large, small = cluster.running(2), cluster.pending(3), cluster.pending(1)
    snapshot = cluster.snapshot()
    assert settle(snapshot) == [small.uid]
    snapshot.remove(holder.uid)
    assert settle(snapshot) == [large.uid]


def test_twins_cost_one_nomination_between_them(monkeypatch):
    cluster = Cluster()
    cluster.queue()
    cluster.running(4)
    for number in range(60):
        cluster.pending(1 + number % 3)
    nominated, nominate = [], scheduler.nominate
    monkeypatch.setattr(scheduler, "nominate", lambda *given: nominated.append(given) or nominate(*given))
    assert (settle(cluster.snapshot()), len(nominated)) == ([], 3)
