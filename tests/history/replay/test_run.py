import json
from math import inf

import numpy as np
import pytest
from msgspec.structs import replace

from history.admission.scheduling.loop import LiveSnapshot
from history.replay.arrivals import Pause, RecordedCharge
from history.replay.proposals.proposal import Proposal
from history.replay.timings import Stopwatch
from tests.support.arrivals import ORIGIN, Month, manifest, queue_spec, ran, random_month
from tests.support.builders import moment

PREEMPTS = {"withinClusterQueue": "LowerPriority"}
PENDING, FINISHED, USED = ("main", "pendingSeconds"), ("main", "finished"), ("main", "resourceSeconds")


def proposing(month, *manifests, edits=None):
    proposal = Proposal(json.dumps(manifests) if manifests else None, edits)
    return proposal.applied_to(month.revisions, [], moment(0), moment(1000)).revisions


def test_a_job_waits_for_the_one_before_it_unless_there_is_quota_for_both():
    month = Month().queue()
    month.job(0, ran(0, 100, start=10))
    month.job(20, ran(100, 150))
    assert month.replay() == {PENDING: 80, FINISHED: 2, USED: 4 * 150}
    assert month.replay(wake_delay=1)[PENDING] == 81
    assert month.replay(until=60) == {PENDING: 40, USED: 4 * 60}
    assert month.replay(proposing(month, edits="main:cpu=+4")) == {FINISHED: 2, USED: 4 * 150}


def test_a_victim_takes_its_time_to_stop_and_starts_again():
    month = Month().queue(preemption=PREEMPTS)
    month.job(0, ran(0, 45, start=2, evicted=40, reason="Preempted"), ran(65, 170, start=5))
    month.job(40, ran(45, 65), priority=1)
    assert month.replay() == {
        PENDING: 5 + 20,
        ("main", "preemptions"): 1,
        FINISHED: 2,
        USED: 4 * 170,
        ("main", "lostResourceSeconds"): 4 * 45,
    }
    spared = month.replay(proposing(month, edits="main:withinClusterQueue=Never"))
    assert spared == {PENDING: 102 - 40, FINISHED: 2, USED: 4 * 122}


@pytest.mark.parametrize(
    ("plain", "again", "expected"),
    [("pod", False, (0, 1)), ("group", False, (960, 1)), ("group", True, (20, 2))],
)
def test_plain_pods_do_not_come_back_unless_somebody_made_them_again(plain, again, expected):
    month = Month().queue(preemption=PREEMPTS)
    first = ran(0, 40, evicted=40, reason="Preempted")
    month.job(0, first, *[ran(60, 160)] * again, plain=plain, end=None if again else (inf, None))
    month.job(40, ran(40, 60), priority=1)
    totals = month.replay()
    assert (round(totals.get(PENDING, 0)), totals[FINISHED]) == expected


def test_it_starts_from_what_was_held_and_pending():
    month = Month().queue()
    month.job(0, ran(0, 100), charges=[RecordedCharge("a", "cpu", 4, ORIGIN, ORIGIN + 100)])
    month.job(10, ran(100, 130))
    assert month.replay(since=60) == {PENDING: 40, FINISHED: 2, USED: 4 * 70}
    # Kueue evicts nobody for a lower quota.
    assert month.replay(proposing(month, edits="main:cpu=0"), since=60) == {
        PENDING: 940,
        FINISHED: 1,
        USED: 160,
    }


def test_a_withdrawal_happens_when_it_did_and_a_job_that_never_ran_takes_as_long_as_others():
    month = Month().queue()
    month.job(0, ran(0, 100))
    month.job(10, end=(30, "withdrawn"))
    month.job(20, cpu=8, end=(inf, None))
    assert month.replay() == {PENDING: 20 + 980, FINISHED: 1, USED: 400}
    assert month.replay(proposing(month, edits="main:cpu=16")) == {FINISHED: 2, USED: 400 + 4 * 20 + 8 * 100}
    assert month.experiment().counts.never_ran == 2


def test_a_job_that_has_outlasted_all_others_runs_on():
    month = Month().queue(flavors=8)
    month.job(0, ran(0, 100))
    month.job(0, ran(0, inf), end=(inf, None))
    assert month.replay() == {FINISHED: 1, USED: 4 * 1100}
    assert month.experiment().counts.never_finished == 1


def test_a_job_that_failed_while_pending_finishes_when_it_did():
    month = Month().queue(flavors=0)
    month.job(0, end=(30, "failed"))
    assert month.replay() == {PENDING: 30, FINISHED: 1}


def test_an_outside_eviction_and_its_backoff_happen_when_they_did():
    month = Month().queue()
    backoff = Pause("pending", ORIGIN + 300, ORIGIN + 360)
    month.job(0, ran(0, 300, None, evicted=299, reason="PodsReadyTimeout"), ran(360, 370), pauses=[backoff])
    assert month.replay() == {PENDING: 60, FINISHED: 1, USED: 4 * 310}


def test_a_deactivated_job_neither_holds_quota_nor_is_pending():
    month = Month().queue()
    away = Pause("deactivated", ORIGIN + 10, ORIGIN + 50)
    month.job(0, ran(0, 12, evicted=10, reason="Deactivated"), ran(50, 80), pauses=[away])
    assert month.replay() == {FINISHED: 1, USED: 4 * 40}


def test_quota_is_given_back_as_pods_finish():
    month = Month().queue()
    held = [
        RecordedCharge("a", "cpu", 4, ORIGIN, ORIGIN + 30),
        RecordedCharge("a", "cpu", 1, ORIGIN + 30, ORIGIN + 100),
    ]
    month.job(0, ran(0, 100), charges=held)
    month.job(0, ran(30, 40), cpu=3)
    assert month.replay() == {PENDING: 30, FINISHED: 2, USED: 4 * 30 + 70 + 3 * 10}


def test_a_priority_is_raised_when_it_was():
    month = Month().queue(preemption=PREEMPTS)
    month.job(0, ran(0, 100))
    late = month.job(10, ran(50, 60))
    month.experiment()
    late.requests.append((ORIGIN + 50, replace(late.requests[0][1], priority=5)))
    assert month.replay()["main", "lostResourceSeconds"] == pytest.approx(4 * 50, abs=0.5)


def test_a_drain_follows_the_queues_spec_and_not_the_record():
    month = Month().queue().queue(at=40, stopPolicy="HoldAndDrain").queue(at=70)
    month.job(0, ran(0, 42, evicted=40, reason="ClusterQueueStopped"), ran(70, 170))
    assert month.replay() == {PENDING: 28, FINISHED: 1, USED: 4 * 142}
    assert month.replay(proposing(month, edits="main:stopPolicy=none")) == {FINISHED: 1, USED: 400}


def test_block_admission_lasts_until_the_pods_run():
    month = Month(waitForPodsReady={"blockAdmission": True}).queue().queue("other")
    month.job(0, ran(0, 100, start=30), queue="other")
    month.job(10, ran(30, 40))
    assert month.replay()[PENDING] == 20


def test_a_manifest_overrules_later_edits_and_an_edit_keeps_them():
    month = Month().queue(flavors=8).queue(flavors=0, at=100)
    month.job(200, ran(200, 210))
    month.job(0, ran(0, 10), cpu=12)
    assert FINISHED not in month.replay()
    assert month.replay(proposing(month, manifest("ClusterQueue", "main", queue_spec({"a": 8}))))[USED] == 40
    assert month.replay(proposing(month, edits="main:cpu=+4"))[USED] == 120 + 40


def test_a_loop_of_preemptions_is_cut_short(monkeypatch):
    # No rule of Kueue's may be needed for it: here every Workload may preempt every other.
    monkeypatch.setattr("history.admission.scheduling.preemption.policy_allows", lambda *_: True)
    monkeypatch.setattr("history.admission.scheduling.reach.policy_allows", lambda *_: True)
    month = Month().queue(preemption=PREEMPTS)
    month.job(0, ran(0, 10**7))
    month.job(1, ran(1, 10**7))
    result = month.experiment(until=30 * 86400).run(month.setups(), 0)
    assert result.loops == {"main"}
    assert 200 < result.curves["main", "preemptions", ""][-1] < 1000


@pytest.mark.parametrize(("lag", "gap", "pace"), [(0, 0, (0, 0)), (1.1, 0.125, (1, 0.125)), (30, 10, (0, 0))])
def test_kueues_pace_is_taken_from_the_record(lag, gap, pace):
    month, stopwatch = Month(), Stopwatch()
    for attempt in (ran(0, 100), ran(100 + lag, 200), ran(100 + lag + gap, 200)):
        stopwatch.add(month.job(0, attempt))
    assert stopwatch.pace == pace


def test_each_refusal_ahead_of_a_job_takes_a_cycle():
    month = Month().queue()
    month.job(0, ran(0, 100))
    month.job(1, cpu=5, end=(200, "withdrawn")), month.job(1, cpu=6, end=(200, "withdrawn"))
    month.job(2, ran(100, 110))
    assert month.replay(wake_delay=1, cycle_seconds=0.25)[PENDING] == 2 * 199 + 98 + 1 + 2 * 0.25


SEEDS = range(100, 112)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_unchanged_manifests_change_nothing(seed):
    month = random_month(seed)
    same = [
        manifest(each.kind, each.name, each.spec)
        for each in month.revisions
        if each.kind in ("ClusterQueue", "Cohort", "ResourceFlavor")
    ]
    experiment = month.experiment(until=200, wake_delay=0.5, cycle_seconds=0.1)
    before, after = (
        experiment.run(month.setups(each), seed).curves for each in (None, proposing(month, *same))
    )
    assert before.keys() == after.keys() != set()
    assert all(np.array_equal(before[key], after[key]) for key in before)


def excess(node, slot, held):
    """What it takes from its parent. This is worked out apart from the model's arithmetic."""
    below = [excess(each, slot, held) for each in node.children]
    quota = node.quota(slot)
    total = quota.nominal + sum(lent for _, lent in below)
    used = held.get((node.name, slot), 0) + sum(taken for taken, _ in below)
    limit = quota.borrowing_limit if node.parent else 0
    assert limit is None or used <= total + limit, (node, slot)
    kept = 0 if quota.lending_limit is None else max(0, total - quota.lending_limit)
    return max(0, used - kept), total - kept


@pytest.mark.parametrize("seed", SEEDS)
def test_no_replay_exceeds_a_quota(seed, monkeypatch):
    settle, reservations = LiveSnapshot.settle, []

    def checked(snapshot, *when):
        for entry in settle(snapshot, *when):
            held = {}
            for each in (each.reservation for each in snapshot.workloads.values() if each.reservation):
                for slot, units in each.usage.items():
                    amount = units / 1000 if slot[1] == "cpu" else units
                    held[each.queue, slot] = held.get((each.queue, slot), 0) + amount
            for slot in {slot for _, slot in held}:
                excess(entry.queue.root, slot, held)
            reservations.append(entry)
            yield entry

    monkeypatch.setattr(LiveSnapshot, "settle", checked)
    month = random_month(seed)
    # An edit in the middle of a wait for a wake-up.
    month.put("ResourceFlavor", "a", {"nodeLabels": {"zone": "x"}}, at=50)
    month.replay(until=200, wake_delay=20, cycle_seconds=0.1)
    assert reservations


@pytest.mark.parametrize("seed", SEEDS)
def test_with_unlimited_quota_nothing_waits(seed):
    month = random_month(seed)
    edits = [
        f"{each.name}:{flavor['name']}:{resource}=1M"
        for each in month.revisions
        if each.kind == "ClusterQueue"
        for flavor in each.spec["resourceGroups"][0]["flavors"]
        for resource in ("cpu", "memory")
    ]
    assert any(figure == "pendingSeconds" for _, figure in month.replay(wake_delay=1))
    found = month.replay(proposing(month, edits=",".join(edits)), wake_delay=1, cycle_seconds=0.1)
    assert {figure for _, figure in found} == {"finished", "resourceSeconds"}
    assert sum(value for (_, figure), value in found.items() if figure == "finished") == len(month.jobs)
