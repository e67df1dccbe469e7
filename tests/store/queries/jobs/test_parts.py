"""Slices, variants and copies as one job, where the recordings have no example."""

import pytest

from history.contract.decisions.evictions import EVICTIONS
from history.contract.objects.timelines import WORKLOAD_TIMELINE, TimelineQuery
from history.contract.objects.workloads import WORKLOAD_PHASES, WORKLOADS
from history.contract.reports.preemptions import PREEMPTION_REPORT
from history.contract.reports.usage import USAGE
from history.contract.reports.waits import WAITS
from history.kubernetes.multikueue import ORIGIN
from history.times import SECOND
from store.queries.catalog import History
from tests.support.accounts import totals
from tests.support.builders import KUEUE, Scene, moment
from tests.support.explaining import Tenant, as_text, cause, why
from tests.support.histories import CASES
from tests.support.snapshots import in_any_order

ELASTIC = {f"{KUEUE}elastic-job": "true"}


def used(recorded, key, **parameters):
    return totals(
        recorded.ask(USAGE, group_by=key, merge_clusters=True, **parameters), "resourceSeconds", key
    )


def test_slices_are_one_job_that_is_charged_once_while_they_overlap(new_history):
    scene = Scene()
    job = scene.job("grow")
    small = scene.workload(job, 0, name="grow-1", count=2, annotations=ELASTIC).admit(1)
    small.preempt(3, by=scene.workload(None, 2, name="urgent").delete(4)).release(3).admit(5)
    replaces = {f"{KUEUE}workload-slice-replacement-for": "team/grow-1"}
    large = scene.workload(job, 10, name="grow-2", count=5, annotations=ELASTIC | replaces).wait(10)
    large.admit(20).finish(40)
    small.finish(30, "WorkloadSliceReplaced", "Replaced to accommodate a workload")
    recorded = in_any_order(new_history, scene.lines())

    assert used(recorded, "workload") == {"grow-1": 2 * (2 + 15) + 5 * 20}
    [row] = recorded.items(WORKLOADS, name="grow", jobs=True)
    assert (row.uid, row.outcome, row.attempt_count, row.eviction_count) == (large.uid, "succeeded", 3, 1)
    [then] = recorded.items(WORKLOADS, name="grow", jobs=True, at=moment(15))
    assert (then.uid, then.grows) == (large.uid, True)
    [before] = recorded.items(WORKLOADS, name="grow", jobs=True, at=moment(8))
    assert (before.uid, before.grows) == (small.uid, False)
    assert len(recorded.items(WORKLOADS, name="grow", jobs=True, at=moment(15), state="admitted")) == 1
    assert [each.reason for each in recorded.items(EVICTIONS)] == ["Preempted"]

    answer = why(recorded, small)
    assert (answer.subject.uid, answer.eviction_count) == (large.uid, 1)
    for words in ("team/grow succeeded", "preempted by team/urgent", "10s to grow", "grew from 2 to 5 Pods"):
        assert words in answer.summary
    assert "is admitted with 2 Pods, and has waited 5s to grow to 5" in why(recorded, "grow", 15).summary
    assert why(recorded, large, 8).subject.uid == small.uid


def test_naming_another_namespaces_owner_makes_no_part_of_its_job(new_history):
    scene = Scene()
    job = scene.job("grow")
    own = scene.workload(job, 0, name="grow-1", annotations=ELASTIC).admit(1).finish(21)
    scene.workload(job, 5, name="grow-2", annotations=ELASTIC, namespace="other").admit(6).finish(30)
    scene.workload(own, 5, name="spot", namespace="other").admit(6).finish(30)
    recorded = new_history().load_lines(scene.lines())
    assert used(recorded, "workload") == {"grow-1": 20, "grow-2": 24, "spot": 24}
    assert (recorded.workload(own.uid).parts, why(recorded, own).subject.uid) == ([], own.uid)
    assert [each.attempt_count for each in recorded.items(WORKLOADS, jobs=True)] == [1, 1, 1]


def test_variants_are_one_job(new_history):
    recorded = new_history().load(CASES / "variant-preempted.jsonl")
    sweep = recorded.workload("ml/sweep")
    assert (sweep.state, sweep.cause) == ("pending", "quota")
    assert [each.owner.name for each in recorded.items(WORKLOADS, jobs=True)] == ["keynote", "sweep"]
    assert [(each.victim.label, each.reason) for each in recorded.items(EVICTIONS)] == [
        ("ml/sweep", "Preempted")
    ]
    steps = [each.type for each in recorded.timeline("ml/sweep")]
    assert steps == ["queued", "quota-reserved", "admitted", "preempted", "evicted", "pending"]
    assert [each.victim.label for each in recorded.timeline("ml/keynote") if each.victim] == ["ml/sweep"]
    answer = why(recorded, sweep.parts[0].workload)
    assert (answer.subject.uid, [each.reason for each in answer.evictions]) == (sweep.uid, ["Preempted"])
    rows = recorded.ask(USAGE, group_by="workload").items
    assert {(each["ownerKind"], each["ownerName"]) for each in rows} == {("Job", "sweep"), ("Job", "keynote")}
    assert totals(recorded.ask(WAITS, group_by="workload"), "count", "ownerName") == {
        "sweep": 2,
        "keynote": 1,
    }
    waiting = sweep.phases[-1]
    for at in (None, waiting.started_at + SECOND):
        [charted] = recorded.items(WORKLOAD_PHASES, name=sweep.uid, jobs=True, at=at)
        [listed] = recorded.items(WORKLOADS, name=sweep.uid, jobs=True, at=at)
        assert charted.phases[-1].cause == listed.cause == waiting.cause == "quota"
    variant = sweep.parts[0].workload
    assert [each.uid for each in recorded.items(WORKLOADS, name=variant.uid, jobs=True)] == [variant.uid]
    causes = totals(recorded.ask(WAITS, group_by="cause"), "waiting", "cause")
    assert causes["quota"] == 1
    with recorded.database.reading() as connection:
        for view, key in (("waits", "workload_uid"), ("phases", "workload_uid"), ("workloads", "uid")):
            sql = f"SELECT cause FROM reporting.{view} WHERE {key} = %s AND ended_at IS NULL"
            assert connection.exec_driver_sql(sql, (sweep.uid,)).all() == [("quota",)]


class Fleet:
    """A manager and two workers, as Kueue before 0.13 writes them: only the check names the worker."""

    def __init__(self):
        self.scenes = {name: Scene() for name in ("hub", "a", "b")}
        # So that no two clusters make the same UID.
        for number, scene in enumerate(self.scenes.values()):
            for each in range(number * 20):
                scene.job(f"other-{each}")

    def original(self, at):
        hub = self.scenes["hub"]
        return hub.workload(hub.job("train", at), at, name="train").reserve(at, "fleet", "any")

    def copy(self, cluster, at):
        return self.scenes[cluster].workload(None, at, name="train", labels={ORIGIN: "multikueue"})

    def hand_over(self, original, copy, at):
        job = copy.scene.job("train", at)
        copy.metadata["ownerReferences"] = [job.as_owner()]
        copy.write(at)
        said = 'The workload got reservation on "remote"'
        original.status["admissionChecks"] = [{"name": "fleet", "state": "Ready", "message": said}]
        original.admit(at)
        return job

    def load(self, recorded, *clusters):
        for cluster in clusters:
            recorded.load_lines(self.scenes[cluster].lines(), cluster=cluster)
        return recorded


def test_a_copy_that_lost_the_race_is_not_billed_and_does_not_stand_for_the_winner(new_history):
    fleet = Fleet()
    original = fleet.original(0)
    fleet.copy("a", 1).admit(2).delete(4)
    winner = fleet.copy("b", 1).admit(2)
    fleet.hand_over(original, winner, 4)
    winner.finish(50)
    original.finish(51)
    recorded = fleet.load(new_history(), "hub", "a")
    assert used(recorded, "cluster") == {"hub": 51}
    assert "run on worker remote." in why(recorded, "train").unknowns[0]
    fleet.load(recorded, "b")
    assert used(recorded, "cluster") == {"b": 48}
    assert (
        used(recorded, "cluster", cluster_queue="fleet")
        == used(recorded, "cluster", flavor="any")
        == {"hub": 51}
    )


def test_a_job_that_is_preempted_on_two_workers_is_a_repeat_victim(new_history):
    fleet = Fleet()
    original = fleet.original(0)
    for cluster, at in (("a", 1), ("b", 30)):
        copy = fleet.copy(cluster, at).admit(at)
        urgent = copy.scene.workload(None, at + 8, name="urgent", priority=9)
        copy.preempt(at + 9, by=urgent).release(at + 10).delete(at + 11)
    original.finish(60)
    [repeat] = fleet.load(new_history(), "hub", "a", "b").ask(PREEMPTION_REPORT).repeat_victims
    assert (repeat.victim.uid, repeat.preemptions) == (copy.uid, 2)


def test_a_name_that_is_used_again_keeps_its_copies_apart_and_a_workers_pods_tell_why(new_history):
    fleet, originals, copies = Fleet(), [], []
    for start in (0, 22):
        originals.append(fleet.original(start))
        copies.append(fleet.copy("a", start + 1).admit(start + 1))
        job = fleet.hand_over(originals[-1], copies[-1], start + 2)
        pod = fleet.scenes["a"].pod(f"train-{start}", start + 2, owner=job).refuse(start + 2)
        pod.schedule(start + 12).run(start + 13).exit(start + 19, 137, "OOMKilled")
        for each in (copies[-1], originals[-1]):
            each.finish(start + 20, "Failed", "Job has reached the specified backoff limit").delete(
                start + 21
            )
    recorded = fleet.load(new_history(), "a", "hub")
    for original, copy in zip(originals, copies, strict=True):
        assert [each.workload.uid for each in recorded.workload(original.uid).parts] == [copy.uid]
    stuck = why(recorded, originals[0], 8)
    assert (stuck.stage, stuck.causes[0].cluster, stuck.scheduling.pod.name) == ("scheduling", "a", "train-0")
    failed = why(recorded, "train")
    assert failed.summary.startswith("team/train failed on worker a")
    assert cause(failed, "out-of-memory").pod.name == "train-22"


@pytest.mark.parametrize("ran_here", [True, False])
def test_a_namesake_that_ran_in_its_own_cluster_or_at_another_time_is_no_original(new_history, ran_here):
    fleet = Fleet()
    hub = fleet.scenes["hub"]
    job = hub.job("train")
    hub.workload(job, 0, name="train").admit(0).finish(100 if ran_here else 10)
    if ran_here:
        hub.pod("train-0", 1, owner=job).schedule(1).run(2).exit(100)
    fleet.copy("a", 60).admit(60).finish(70)
    recorded = fleet.load(new_history(), "hub", "a")
    assert used(recorded, "cluster") == {"hub": 100 if ran_here else 10, "a": 10}
    assert len(recorded.items(WORKLOADS, jobs=True)) == 2


def test_a_tenant_of_both_sides_is_not_told_who_of_another_namespace_preempted_on_the_worker(new_history):
    fleet = Fleet()
    original, copy = fleet.original(0), fleet.copy("a", 1).admit(1)
    fleet.hand_over(original, copy, 2)
    secret = copy.scene.workload(None, 9, name="merger", namespace="legal", priority=9)
    copy.preempt(10, by=secret).release(11)
    original.evict(12, "AdmissionCheck", "At least one admission check is false").release(12)
    recorded, tenant = fleet.load(new_history(), "hub", "a"), Tenant("team")
    answer = why(recorded, original, access=tenant)
    assert "preempted on worker a by a workload in another namespace" in answer.summary
    timeline = History(recorded.database, tenant).ask(
        WORKLOAD_TIMELINE, TimelineQuery(uid=original.uid, cluster="hub")
    )
    assert [each.preemptor.resolution for each in timeline.items if each.type == "evicted"] == ["hidden"]
    assert not [each for each in ("merger", "legal", secret.uid) if each in as_text([answer, timeline])]
