"""After a restore of etcd an object goes on from the restored state, and what came before stays on record."""

import copy
import random

import pytest
from msgspec.structs import replace

from history.journal.observations import Absence, Observation, change_id, subject_of
from history.lifecycle.facts import endings
from history.lifecycle.life import Life
from history.lifecycle.pods.facts import PodFacts
from history.lifecycle.revisions import revisions_of
from history.lifecycle.unchanged import changes_nothing, standing_of
from history.lifecycle.workload.facts.reading import workload_facts
from store.journal import codec
from tests.support.builders import Scene, moment, seconds
from tests.support.lives import intervals_of, life_of, observed, periods, ref_of, watched

RESTORED_AT = 100
SPANS = watched((0, 90), (RESTORED_AT, 400), listed_at=[RESTORED_AT])


class Restorable:
    """A scene with one object that matters. Without `bumped`, the restored etcd uses versions again."""

    def __init__(self, bumped):
        self.scene, self._bumped = Scene(), bumped

    def back_up(self, thing):
        self.thing, self._backup = thing, copy.deepcopy(thing.body)
        self._revision = len(self.scene.written)

    def restore(self):
        self._before = [observed(line) for line in self.scene.lines()]
        self.scene.written = [(-1, None)] * (10_000 if self._bumped else self._revision)
        for name in ("metadata", "spec", "status"):
            self.thing.body[name].clear()
            self.thing.body[name].update(copy.deepcopy(self._backup[name]))
        self._listed = {"type": "ADDED", "object": self._backup}

    def observations(self):
        lines = [line for at, line in self.scene.written if 0 <= at < RESTORED_AT]
        state = lines[-1] if lines else self._listed
        listed = observed(state | {"observedAt": moment(RESTORED_AT).isoformat(), "type": "ADDED"}, "list")
        later = [observed(line) for at, line in self.scene.written if at >= RESTORED_AT]
        every = self._before + [replace(each, epoch=1) for each in [listed, *later]]
        return [each for each in every if subject_of(each).uid == self.thing.uid]

    def life(self, *more):
        observations = [*self.observations(), *more]
        random.Random(len(observations)).shuffle(observations)
        return Life(observations)


@pytest.fixture(params=[False, True], ids=["reused", "bumped"])
def cluster(request):
    return Restorable(request.param)


@pytest.fixture
def workload(cluster):
    return cluster.scene.workload(None, 0, name="train", count=4)


def steps(life, *types):
    facts = workload_facts(life, None, SPANS)
    return [(fact.type, seconds(fact.at)) for fact in facts if fact.type in types]


def billed(intervals):
    return [row for row in periods(intervals.charges) if row[0] != row[1]]


def edits(life):
    return [
        (each.spec["stopPolicy"], seconds(each.started_at), seconds(each.ended_at), each.inferred)
        for each in revisions_of(life)
    ]


def test_a_rollback_is_an_inferred_edit_and_the_next_edit_is_the_newest(cluster):
    queue = cluster.scene.cluster_queue(stopPolicy="None")
    cluster.back_up(queue)
    queue.edit(10, stopPolicy="Hold").edit(11, stopPolicy="Hold")
    cluster.restore()
    queue.edit(110, stopPolicy="HoldAndDrain")
    assert edits(cluster.life()) == [
        ("None", 0, 10, False),
        ("Hold", 10, 100, False),
        ("None", 100, 110, True),
        ("HoldAndDrain", 110, None, False),
    ]


@pytest.mark.parametrize("watched_going", [True, False])
def test_a_queue_that_is_brought_back_did_not_exist_in_between(cluster, watched_going):
    queue = cluster.scene.cluster_queue(stopPolicy="None")
    cluster.back_up(queue)
    if watched_going:
        queue.delete(10)
    cluster.restore()
    life = cluster.life(*[Observation("list", moment(10), Absence(ref_of(queue)))][watched_going:])
    assert edits(life) == [("None", 0, 10, False), ("None", 100, None, True)]
    assert life.deletion is None


def test_what_the_restore_left_alone_shows_nothing(cluster, workload):
    cluster.back_up(workload.admit(1))
    cluster.restore()
    workload.finish(120)
    life = cluster.life()
    assert steps(life, "restored", "lost", "admitted", "finished") == [("admitted", 1), ("finished", 120)]
    assert periods(intervals_of(life, SPANS).charges, "amount") == [(4, 1, 120)]


def test_what_went_forward_unseen_keeps_its_own_times(cluster, workload):
    cluster.back_up(workload.wait(1))
    cluster.restore()
    workload.admit(95)
    assert steps(cluster.life(), "restored", "admitted") == [("admitted", 95)]


@pytest.mark.parametrize("deleted", [False, True])
def test_a_finished_workload_that_is_admitted_again_is_billed_from_the_restore(cluster, workload, deleted):
    cluster.back_up(workload.admit(1))
    workload.finish(50)
    if deleted:
        workload.delete(60)
    cluster.restore()
    life = cluster.life()
    intervals = intervals_of(life, SPANS)
    assert (intervals.outcome, intervals.last_phase.state) == (None, "admitted")
    assert periods(intervals.charges, "amount") == [(4, 1, 50), (4, 100, None)]
    assert periods(intervals.waits, "outcome") == [("admitted", 0, 1)]
    assert steps(life, "admitted", "finished", "restored") == [
        ("admitted", 1),
        ("finished", 50),
        ("restored", 100),
    ]
    facts = workload_facts(life, None, SPANS)
    assert (endings(facts), len(endings(facts, moment(70)))) == ([], 1 + deleted)

    workload.finish(130, "Failed")
    intervals = intervals_of(cluster.life(), SPANS)
    assert intervals.outcome == "failed"
    assert periods(intervals.charges, "amount") == [(4, 1, 50), (4, 100, 130)]


def test_a_finished_workload_that_comes_back_finished_ended_once(cluster, workload):
    cluster.back_up(workload.admit(1).finish(50))
    workload.delete(60)
    cluster.restore()
    life = cluster.life()
    assert steps(life, "finished", "deleted", "restored") == [
        ("finished", 50),
        ("deleted", 60),
        ("restored", 100),
    ]
    assert periods(intervals_of(life, SPANS).charges, "amount") == [(4, 1, 50)]


def test_an_admission_that_is_rolled_back_is_billed_until_the_gap(cluster, workload):
    cluster.back_up(workload.wait(1))
    workload.admit(20)
    cluster.restore()
    workload.admit(110)
    intervals = intervals_of(cluster.life(), SPANS)
    assert billed(intervals) == [(20, 90), (110, None)]
    assert periods(intervals.unknown_charges, "amount") == [(4, 90, 100)]
    assert [each.ending for each in intervals.attempts] == ["restored", None]
    assert seconds(intervals.waits[-1].started_at) == 100


def test_a_reservation_that_outlasts_the_rollback_is_one_attempt(cluster, workload):
    cluster.back_up(workload.admit(1))
    workload.preempt(80, message="Preempted")
    cluster.restore()
    intervals = intervals_of(cluster.life(), SPANS)
    assert periods(intervals.charges, "amount") == [(4, 1, None)]
    assert periods(intervals.phases, "state")[1:] == [
        ("admitted", 1, 80),
        ("evicted", 80, 100),
        ("admitted", 100, None),
    ]


@pytest.mark.parametrize("taken_after", range(4))
def test_no_eviction_is_told_twice_and_a_later_one_counts(cluster, workload, taken_after):
    workload.admit(1)
    first = [lambda: workload.evict(10), lambda: workload.release(11).requeue(12), lambda: workload.admit(20)]
    for step in first[:taken_after]:
        step()
    cluster.back_up(workload)
    for step in first[taken_after:]:
        step()
    workload.evict(30).release(31)
    cluster.restore()
    if taken_after == 1:
        workload.release(101).requeue(102)
    if taken_after in (1, 2):
        workload.admit(105)
    workload.evict(120).release(121)
    life = cluster.life()
    assert steps(life, "evicted") == [("evicted", 10), ("evicted", 30), ("evicted", 120)]
    facts = workload_facts(life, None, SPANS)
    assert len({fact.eviction.id for fact in facts if fact.eviction}) == 3
    charges = billed(intervals_of(life, SPANS))
    assert charges[:2] == [(1, 11), (20, 31)]
    assert all(start >= RESTORED_AT for start, _ in charges[2:])
    assert charges[-1][1] == 121


def test_a_state_that_was_written_again_before_the_list_is_a_rollback_too(cluster, workload):
    cluster.back_up(workload.admit(1))
    workload.finish(50)
    cluster.restore()
    workload.set(95, "PodsReady", True).write(95)
    assert periods(intervals_of(cluster.life(), SPANS).charges, "amount") == [(4, 1, 50), (4, 100, None)]


def test_a_wait_does_not_run_through_the_time_in_which_it_was_deleted(cluster, workload):
    cluster.back_up(workload.wait(1))
    workload.delete(40)
    cluster.restore()
    waits = intervals_of(cluster.life(), SPANS).waits
    assert periods(waits, "outcome") == [("withdrawn", 0, 40), ("waiting", 100, None)]


def test_a_pod_that_is_brought_back_runs_on_and_can_be_disrupted_again(cluster):
    pod = cluster.scene.pod("worker").schedule(1).run(2)
    cluster.back_up(pod)
    pod.disrupt(30, "PreemptionByScheduler").terminate(30).exit(31, 137).delete(32)
    cluster.scene.event(pod, 30, "Preempted", "Preempted by pod 1 on node node-1")
    [first] = [fact.eviction.id for fact in PodFacts(life_of(pod), SPANS).facts if fact.eviction]
    cluster.restore()
    facts = PodFacts(cluster.life(), SPANS)
    assert (facts.state, facts.ended_at, seconds(facts.time_of("running"))) == ("running", None, 2)
    assert [fact.type for fact in facts.facts][-4:] == ["pod-disrupted", "ended", "deleted", "restored"]

    pod.disrupt(120, "PreemptionByScheduler").terminate(120).delete(121)
    facts = PodFacts(cluster.life(), SPANS)
    old, new = (fact.eviction.id for fact in facts.facts if fact.eviction)
    assert (facts.state, seconds(facts.ended_at)) == ("disrupted", 121)
    assert old == first != new


def test_a_pod_that_is_put_back_before_its_binding_is_scheduled_anew(cluster):
    pod = cluster.scene.pod("worker").refuse(1)
    cluster.back_up(pod)
    pod.schedule(10).run(11)
    cluster.restore()
    assert PodFacts(cluster.life(), SPANS).state == "unschedulable"
    pod.schedule(110, "node-2")
    facts = PodFacts(cluster.life(), SPANS)
    assert (facts.state, facts.node) == ("scheduled", "node-2")


def test_a_state_of_another_epoch_is_never_taken_to_change_nothing(workload):
    first, second, third = map(observed, workload.admit(1).write(2).scene.lines())
    standing = standing_of(Life([first, second]))
    assert changes_nothing(third, "Workload", standing._replace(cause_since=moment(0)))
    assert not changes_nothing(replace(third, epoch=1), "Workload", standing)
    assert not changes_nothing(
        third, "Workload", standing_of(Life([first, second, replace(second, epoch=1)]))
    )


def test_epoch_0_is_in_neither_the_entry_nor_its_change_id(workload):
    [seen] = map(observed, workload.scene.lines())
    assert b"epoch" not in codec.to_json(seen)
    assert change_id(seen) == "1 False" != change_id(replace(seen, epoch=1))
