"""What looks like a violation, but may be the record's fault or another release's rule."""

import pytest

from history.contract.decisions.evictions import PREEMPTIONS
from history.journal.observations import Observation, Span
from history.kubernetes.rules import Rules
from store.recording.recorder import record
from tests.support.builders import Scene, moment
from tests.support.commands import run
from tests.support.contests import AT, FAIR, RECLAIM, Contest, cohort, finished, policy

ANY = policy(reclaim="Any")


def verdict(recorded):
    [preemption] = recorded.items(PREEMPTIONS)
    return preemption.verdict


def test_a_namespace_left_out_of_an_import_accuses_nobody(new_history, tmp_path):
    scene = Scene()
    contest = Contest(scene, "team", ANY, {"cpu": 4})
    scene.workload(None, 6, name="borrower", namespace="private").admit(11, contest.theirs.name)
    contest.preempt(RECLAIM)
    lines, rules = finished(scene), Rules(exclude_namespaces=("private",))
    whole = new_history().load_lines(lines)
    run("export", tmp_path / "export.jsonl", "--database-url", whole.url)
    assert verdict(whole) == "consistent"
    assert verdict(new_history().load_lines(lines, rules=rules)) == "undetermined"
    assert verdict(new_history().load(tmp_path / "export.jsonl", rules=rules)) == "undetermined"


@pytest.mark.parametrize(("until", "expected"), [(50, "violation"), (150, "undetermined")])
def test_a_filter_since_removed_casts_doubt_on_its_own_time_only(new_history, until, expected):
    scene = Scene()
    Contest(scene, "team", ANY, {"cpu": 4}).preempt(RECLAIM)
    recorded = new_history().load_lines(finished(scene))
    span = Span(["Workload"], moment(0), moment(until), filtered=True)
    record(recorded.database, "default", [Observation("self", moment(until), span)])
    assert verdict(recorded) == expected


def test_a_preemptor_with_finished_pods_asks_for_less(new_history):
    scene = Scene()
    contest = Contest(scene, "team", ANY | {"cpu": 2}, {"cpu": 0})
    contest.preemptor.spec["podSets"][0]["count"] = 3
    contest.preemptor.status["reclaimablePods"] = [{"name": "main", "count": 2}]
    contest.preemptor.write(60)
    contest.preempt(RECLAIM)
    assert verdict(new_history().load_lines(finished(scene))) == "undetermined"


@pytest.mark.parametrize(("paths", "expected"), [(True, "violation"), (False, "undetermined")])
def test_an_old_release_compared_the_shares_of_queues_not_of_their_cohorts(new_history, paths, expected):
    scene = Scene()
    contest = Contest(scene, "team", ANY | {"cpu": 0, "cohortName": "family"}, {"cpu": 0})
    cohort(scene, "family", parentName="team", fairSharing={"weight": "100m"})
    scene.cluster_queue("lender", quota={"cpu": 8}, cohortName="team")
    contest.preempt(FAIR, paths=paths)
    assert verdict(new_history().load_lines(finished(scene))) == expected


def _policy_withdrawn(scene):
    contest = Contest(scene, "team", policy("LowerPriority"))
    contest.ours.edit(70, **policy())
    contest.preempt()


def _borrowing_ended(scene):
    contest = Contest(scene, "team", ANY, {"cpu": 4})
    contest.workload("second", 6, contest.theirs, 0, 1).admit(11, contest.theirs.name).finish(70)
    contest.preempt(RECLAIM)


@pytest.mark.parametrize("build", [_policy_withdrawn, _borrowing_ended])
@pytest.mark.parametrize(
    ("block", "accused"),
    [("ended-before", True), ("ends-then", False), ("withdrawn", False), ("unseen", False)],
)
def test_a_cycle_that_sat_blocked_preempts_on_its_old_snapshot(new_history, build, block, accused):
    scene = Scene()
    build(scene)
    blocker = scene.workload(None, 55, name="blocker", namespace="private")
    blocker.wait(60, "waiting for all admitted workloads to be in PodsReady condition", "Waiting")
    blocker.delete(65) if block == "withdrawn" else blocker.admit(65 if block == "ended-before" else AT)
    rules = Rules(exclude_namespaces=("private",) if block == "unseen" else ())
    assert (verdict(new_history().load_lines(finished(scene), rules=rules)) == "violation") == accused
