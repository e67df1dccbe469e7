"""What can still be said of a time that nobody watched, and that it is marked as inferred."""

from itertools import permutations

import psycopg
import pytest

from history.contract.decisions.evictions import EVICTIONS
from history.contract.objects.pods import PODS
from history.contract.objects.timelines import WORKLOAD_TIMELINE
from history.contract.reports.usage import USAGE
from history.journal.observations import Absence, Observation
from history.kubernetes.objects import Ref
from store.recording.recorder import record
from tests.support.builders import Scene, moment, preemption_message, seconds
from tests.support.histories import CASES
from tests.support.snapshots import in_any_order, in_batches, observations_of, projections, record_batches


def with_gap(new_history, scene, since, until):
    return in_any_order(
        new_history, scene.lines(until=since) + scene.listed(until) + scene.lines(since=until)
    )


def told(recorded):
    return [
        (each.reason, each.preemptor and each.preemptor.label, seconds(each.not_before), seconds(each.at))
        for each in reversed(recorded.items(EVICTIONS))
    ]


def rivals(scene):
    victim = scene.workload(scene.job("victim"), 0).admit(1)
    return victim, scene.workload(scene.job("urgent", 2), 2)


def test_a_missed_preemption_is_recovered_from_the_message_that_readmission_leaves(new_history):
    scene = Scene()
    victim, preemptor = rivals(scene)
    victim.preempt(100, by=preemptor).release(110)
    del victim.status["schedulingStats"]
    victim.admit(200)
    recorded = with_gap(new_history, scene, 50, 300)
    assert told(recorded) == [("Preempted", "team/urgent", 1, 200)]
    assert [(each.type, each.inferred) for each in recorded.timeline("victim")][3:] == [
        (type_, True) for type_ in ("preempted", "evicted", "quota-reserved", "admitted")
    ]
    assert [each.ending for each in recorded.workload("victim").attempts] == ["evicted", None]


def test_where_kueue_counted_just_one_eviction_its_requeue_bounds_it(new_history):
    scene = Scene()
    victim, preemptor = rivals(scene)
    victim.preempt(100, by=preemptor).release(110).admit(200)
    recorded = with_gap(new_history, scene, 50, 300)
    assert told(recorded) == [("Preempted", "team/urgent", 1, 110)]
    types = [each.type for each in recorded.timeline("victim")]
    assert types[3:] == ["preempted", "evicted", "requeued", "quota-reserved", "admitted"]
    first, second = recorded.workload("victim").attempts
    assert (seconds(first.ended_at), second.wait_seconds) == (110, 90)


def test_evictions_that_left_only_a_count_have_a_reason_and_no_preemptor(new_history):
    scene = Scene()
    victim, preemptor = rivals(scene)
    victim.preempt(100, by=preemptor).release(101).admit(110).preempt(120, by=preemptor).release(121)
    victim.admit(130).evict(140).release(141)
    recorded = with_gap(new_history, scene, 50, 300)
    assert sorted(told(recorded)) == [
        ("PodsReadyTimeout", None, None, 140),
        ("Preempted", "an unrecorded workload", 1, 130),
        ("Preempted", "team/urgent", 1, 130),
    ]
    assert all(each.inferred for each in recorded.items(EVICTIONS))


def test_a_counted_eviction_comes_before_the_attempt_that_a_later_one_ended(new_history):
    scene = Scene()
    victim, preemptor = rivals(scene)
    victim.preempt(100, by=preemptor).release(110).admit(200).preempt(250, by=preemptor)
    recorded = with_gap(new_history, scene, 50, 300)
    assert told(recorded) == [
        ("Preempted", "an unrecorded workload", 1, 110),
        ("Preempted", "team/urgent", None, 250),
    ]


def test_an_event_that_outlived_the_gap_gives_the_eviction_its_time(new_history):
    scene = Scene()
    victim, preemptor = rivals(scene)
    victim.preempt(100, by=preemptor).release(110).admit(200)
    scene.event(victim, 100, "Preempted", preemption_message(preemptor))
    assert told(with_gap(new_history, scene, 50, 300)) == [("Preempted", "team/urgent", None, 100)]


def test_filling_the_gap_retracts_the_inference_and_keeps_the_id(new_history):
    scene = Scene()
    victim, preemptor = rivals(scene)
    victim.preempt(100, by=preemptor).release(110).admit(200)
    recorded = new_history().load_lines(scene.lines(until=50)).load_lines(scene.listed(300))
    [inferred] = recorded.items(EVICTIONS)
    assert not recorded.ask(WORKLOAD_TIMELINE, uid=victim.uid, until=moment(300)).coverage.complete
    [seen] = recorded.load_lines(scene.lines()).items(EVICTIONS)
    assert (seen.id, seen.inferred, seen.not_before, seconds(seen.at)) == (inferred.id, False, None, 100)
    assert not any(each.inferred for each in recorded.timeline("victim"))


def test_a_workload_that_ran_unseen_is_not_said_to_have_waited(new_history):
    scene = Scene()
    scene.workload(scene.job("job"), 0).wait(1).admit(100).evict(200).release(201)
    phases = with_gap(new_history, scene, 50, 300).workload("job").phases
    assert [(each.state, seconds(each.started_at)) for each in phases] == [
        ("pending", 0),
        ("unknown", 1),
        ("pending", 200),
    ]


def test_a_workload_that_vanished_has_an_inferred_deletion_and_no_known_outcome(new_history):
    scene = Scene()
    workload = scene.workload(scene.job("job"), 0).admit(1)
    recorded = new_history().load_lines(scene.lines())
    absence = Absence(Ref("Workload", "team", workload.name, workload.uid), moment(50))
    record(recorded.database, "default", [Observation("list", moment(300), absence)])
    last = recorded.timeline("job")[-1]
    assert (last.type, last.inferred, seconds(last.not_before), seconds(last.at)) == (
        "deleted",
        True,
        50,
        300,
    )
    detail = recorded.workload("job")
    assert (detail.state, detail.outcome, detail.attempts[0].ending) == ("unknown", "unknown", "unknown")

    workload.finish(100).delete(120)
    recorded.load_lines(scene.lines())
    detail = recorded.workload("job")
    assert (detail.outcome, seconds(detail.deleted_at)) == ("succeeded", 120)


def test_a_workload_that_only_events_tell_of_is_named(new_history):
    scene, unseen = Scene(), Scene()
    victim, preemptor = rivals(unseen)
    scene.event(unseen.job("victim"), 0, "CreatedWorkload", f"Created Workload: team/{victim.name}")
    scene.event(
        victim, 1, "QuotaReserved", "Quota reserved in ClusterQueue main, wait time since queued was 1s"
    )
    scene.event(victim, 9, "Preempted", preemption_message(preemptor))
    scene.event(
        preemptor, 9, "PreemptedWorkload", f"Preempted workload team/{victim.name} (UID: {victim.uid})"
    )
    [found] = in_any_order(new_history, scene.lines()).items(EVICTIONS)
    assert (found.victim.label, found.victim.resolution) == ("team/victim", "named")
    assert (found.preemptor.name, found.preemptor.resolution) == (preemptor.name, "named")


def usage(recorded):
    [row] = recorded.ask(USAGE).items
    return round(row["resourceSeconds"]), round(row["unknownResourceSeconds"])


@pytest.fixture
def ended_in_a_hole():
    """The lines before the hole, and those after it."""
    scene = Scene()
    job = scene.job("job")
    scene.workload(job).admit(0).finish(100).delete(101)
    scene.pod("job-0", owner=job).schedule(1).run(2).exit(99).delete(101)
    for at in (50, 1000, 1100):
        scene.workload(None, at, name=f"other-{at}")
        scene.pod(f"other-{at}", at)
    return scene, scene.lines(until=51), scene.lines(since=1000)


def test_what_ended_in_a_hole_of_a_file_is_unknown_and_not_billed_in_any_order(new_history, ended_in_a_hole):
    scene, before, after = ended_in_a_hole
    recorded = new_history().load_lines(before).load_lines(after)
    workload, [pod] = recorded.workload("job"), recorded.items(PODS, name="job-0")
    assert (workload.state, seconds(workload.state_since), workload.outcome) == ("unknown", 50, None)
    assert (pod.state, seconds(pod.unknown_since)) == ("unknown", 50)
    assert recorded.timeline("job")[-1].reason == "NotSeenAgain"
    assert usage(recorded) == (50, 1050)
    one_by_one = in_batches(observations_of(recorded), 1)
    for batches in (one_by_one, one_by_one[::-1], [observations_of(recorded)]):
        assert projections(record_batches(new_history(), batches)) == projections(recorded)

    recorded.load_lines(scene.lines())
    assert (recorded.workload("job").outcome, usage(recorded)) == ("succeeded", (100, 0))


def test_a_job_that_the_next_files_list_has_is_billed_through_the_hole(new_history):
    scene = Scene()
    scene.workload(scene.job("job")).admit(0)
    scene.workload(None, 50, name="other")
    for files in permutations((scene.lines(), scene.listed(1000))):
        recorded = new_history().load_lines(files[0]).load_lines(files[1])
        assert (recorded.workload("job").state, usage(recorded)) == ("admitted", (1000, 0))


def test_a_deletion_that_only_an_audit_log_tells_of_leaves_the_outcome_unknown(new_history):
    files = (CASES / f"gap-deletion{part}.jsonl" for part in ("", "-audit", "-later"))
    ledger = new_history().load(*files).workload("ledger")
    last = ledger.phases[-1]
    assert (ledger.state, ledger.outcome, last.state) == ("unknown", "unknown", "unknown")
    assert (f"{last.started_at:%T}", f"{last.ended_at:%T}") == ("09:05:00", "10:30:00")


def test_a_later_event_does_not_bill_a_job_beyond_the_watch(new_history):
    scene, later = Scene(), Scene()
    scene.workload(scene.job("job")).admit(0)
    scene.node("last", 100)
    later.event(later.node("other"), 90_000, "Rebooted", "a day later")
    recorded = new_history().load_lines(scene.lines()).load_lines([later.lines()[-1]["object"]])
    assert (seconds(recorded.ask(USAGE).coverage.recorded_until), usage(recorded)) == (90_000, (100, 0))
    with psycopg.connect(recorded.url) as connection:
        for view in ("usage", "phases"):
            ends = connection.execute(f"SELECT ended_at FROM reporting.{view}").fetchall()
            assert ends == [(moment(100),)]
