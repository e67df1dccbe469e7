"""Each rule of the verdict on an admission, on made-up clusters and on recordings."""

import json

import pytest

from history.contract.decisions.admissions import ADMISSIONS, AdmissionsQuery
from history.errors import NotFoundError
from history.kubernetes.rules import Rules
from store.queries.catalog import History
from store.queries.verdicts import stored
from store.queries.verdicts.storing import store_verdicts
from tests.support.builders import KUEUE, Scene
from tests.support.contests import Tenant, finished
from tests.support.histories import STORIES, _recorded, watch_lines
from tests.support.model import Cluster

QUOTA, TURN, FLAVOR = "within-quota", "in-turn", "allowed-flavor"
BLOCKED = "waiting for all admitted workloads to be in PodsReady condition"

# By name: what builds the case, its verdict, and the checks that do not pass.
CASES = {}


def case(verdict, *open_checks):
    def register(build):
        CASES[build.__name__.replace("_", "-")] = build, verdict, set(open_checks)

    return register


class Team:
    """A namespace with a queue and a flavor of its own. The Workload that is judged is called `judged`."""

    def __init__(self, scene, name, cpu=4, flavor=None, **spec):
        self.scene, self.name = scene, name
        scene.thing("ResourceFlavor", name, 0, flavor, namespace="")
        self.queue = scene.cluster_queue(name, 0, {"cpu": cpu}, name, **spec)
        scene.local_queue(name, 0, name, namespace=name)

    def pending(self, at, cpu=1, name="other", **options):
        options = {"queue": self.name, "requests": {"cpu": cpu}, "namespace": self.name, **options}
        return self.scene.workload(None, at, name=name, **options)

    def refused(self, at, cpu=1, **options):
        workload = self.pending(at, cpu, **options)
        workload.status["resourceRequests"] = [{"name": "main", "resources": {"cpu": str(cpu)}}]
        return workload.wait(at + 0.1)

    def admit(self, workload, at):
        return workload.admit(at, self.name, self.name)

    def running(self, cpu, **options):
        return self.admit(self.pending(1, cpu, **options), 2)

    def judged(self, cpu=1, at=100, since=99.5, **options):
        return self.admit(self.pending(since, cpu, "judged", **options), at)

    def set_quota(self, at, cpu):
        self.queue.spec["resourceGroups"][0]["flavors"][0]["resources"][0]["nominalQuota"] = str(cpu)
        self.queue.write(at)


@case("consistent")
def the_last_of_the_quota_may_be_given(team):
    each = team()
    each.running(3), each.judged()


@case("violation", QUOTA)
def no_more_than_that(team):
    each = team()
    each.running(3), each.judged(2)


@case("violation", QUOTA)
def quota_that_is_freed_just_afterwards_does_not_excuse(team):
    each = team()
    holder, _ = each.running(4), each.judged()
    holder.finish(100.5)


@case("consistent")
def a_release_that_was_made_before_but_seen_after_does(team):
    each = team()
    each.running(4).finish(100.5), each.judged()


@case("consistent")
def kueue_counts_on_victims_being_gone(team):
    each = team()
    each.running(4).evict(99), each.judged()


@case("consistent")
def kueue_may_not_have_seen_a_fresh_cut(team):
    each = team()
    each.set_quota(97, 0), each.judged()


@case("violation", QUOTA)
def a_later_quota_does_not_excuse(team):
    each = team(cpu=1)
    each.judged(2), each.set_quota(110, 9)


@case("consistent")
def it_may_borrow(team):
    each = team(cpu=0, cohortName="lending")
    each.scene.cluster_queue("lender", 0, {"cpu": 2}, each.name, cohortName="lending")
    each.judged(2)


@case("violation", QUOTA)
def but_no_more_than_its_cohort_has(team):
    team(cpu=1, cohortName="alone").judged(2)


@case("consistent")
def a_slice_takes_over_the_quota_of_the_last(team):
    each = team()
    each.running(3)
    each.judged(4, annotations={f"{KUEUE}workload-slice-replacement-for": f"{each.name}/other"})


@case("violation", TURN)
def strict_fifo_passes_nobody(team):
    each = team(queueingStrategy="StrictFIFO")
    each.refused(50, 9), each.judged()


@case("consistent")
def but_for_a_lower_priority(team):
    each = team(queueingStrategy="StrictFIFO")
    each.refused(50, 9), each.judged(priority=1)


@case("violation", TURN)
def strict_fifo_puts_a_later_one_of_higher_priority_first(team):
    each = team(queueingStrategy="StrictFIFO")
    each.refused(60, 9, priority=1), each.judged(since=50)


@case("consistent")
def or_one_in_backoff(team):
    each = team(queueingStrategy="StrictFIFO")
    each.running(1).evict(10).release(11), each.judged()


@case("consistent")
def two_reservations_may_be_written_in_either_order(team):
    each = team(queueingStrategy="StrictFIFO")
    first, _ = each.pending(50), each.judged()
    each.admit(first, 100.1)


@case("undetermined", TURN)
def one_that_has_only_just_come_accuses_nobody(team):
    each = team(queueingStrategy="StrictFIFO")
    each.pending(99, 9, priority=9), each.judged()


@case("consistent")
def best_effort_passes_one_that_does_not_fit(team):
    each = team()
    each.refused(50, 9), each.judged()


@case("violation", TURN)
def but_not_one_that_has_long_fitted(team):
    each = team()
    each.refused(50, 4), each.judged()


@case("violation", TURN)
def nor_one_that_was_woken_with_it(team):
    each = team()
    holder, _, judged = each.running(4), each.refused(50, 4), each.refused(60, 4, name="judged")
    holder.finish(99), each.admit(judged, 100)


@case("consistent")
def a_newcomer_may_slip_in_before_the_wake_up(team):
    each = team()
    each.running(4).finish(99), each.refused(50, 4), each.judged()


def one_ahead_that_could_preempt(team, policy="LowerPriority", freed_at=93):
    each = team(preemption={"withinClusterQueue": policy})
    each.running(2), each.running(1, name="short").finish(freed_at)
    each.refused(50, 4, name="urgent", priority=9), each.refused(94, 9, name="answered"), each.judged()


case("violation", TURN)(one_ahead_that_could_preempt)


@case("undetermined", TURN)
def unless_nothing_woke_it_in_time(team):
    one_ahead_that_could_preempt(team, freed_at=99)


@case("consistent")
def under_never_it_could_not(team):
    one_ahead_that_could_preempt(team, "Never")


@case("violation", TURN)
def a_stopped_queue_admits_nobody(team):
    team(stopPolicy="Hold").judged()


@case("violation", FLAVOR)
def a_taint_must_be_tolerated(team):
    team(flavor={"nodeTaints": [{"key": "spot", "effect": "NoSchedule"}]}).judged()


@case("violation", QUOTA, FLAVOR)
def the_queue_must_offer_the_flavor(team):
    each = team()
    each.pending(99, name="judged").admit(100, each.name, "elsewhere")


def judged_in(recorded, namespace):
    [found] = recorded.items(ADMISSIONS, namespace=namespace, workload=f"{namespace}/judged")
    return found.verdict, {check.name for check in found.checks if check.result != "passed"}


@pytest.fixture(scope="module")
def teams(postgres_url, tmp_path_factory):
    scene = Scene()
    for name, (build, _, _) in CASES.items():
        build(lambda name=name, **options: Team(scene, name, **options))
    with _recorded(postgres_url, tmp_path_factory.mktemp("teams")) as recorded:
        yield recorded.load_lines(finished(scene))


@pytest.mark.parametrize("name", CASES)
def test_rule(teams, name):
    assert judged_in(teams, name) == CASES[name][1:]


def test_pages_of_one_verdict_skip_nothing_and_do_not_change_it(teams):
    pages = [teams.ask(ADMISSIONS, verdict="violation", limit=5)]
    while pages[-1].next_cursor:
        pages.append(teams.ask(ADMISSIONS, verdict="violation", limit=5, cursor=pages[-1].next_cursor))
    found = [each.workload.namespace for page in pages for each in page.items]
    assert sorted(found) == sorted(name for name, (_, verdict, _) in CASES.items() if verdict == "violation")


def test_a_search_passes_over_stored_verdicts_only_while_they_stand(new_history, monkeypatch):
    scene = Scene()
    team = Team(scene, "team")
    team.running(3), team.judged()
    recorded, judged = new_history().load_lines(finished(scene)), []
    store_verdicts(recorded.database, "default")
    judge = stored.judge_admissions
    monkeypatch.setattr(stored, "_MANY_ADMISSIONS", 0)
    monkeypatch.setattr(
        stored, "judge_admissions", lambda reader, rows: judged.extend(rows) or judge(reader, rows)
    )
    assert (recorded.items(ADMISSIONS, verdict="violation"), judged) == ([], [])
    team.set_quota(50, 3)
    recorded.load_lines(scene.lines())
    afresh = recorded.items(ADMISSIONS, verdict="violation")
    assert [each.workload.name for each in afresh] == ["judged"]
    store_verdicts(recorded.database, "default")
    judged.clear()
    assert (recorded.items(ADMISSIONS, verdict="violation"), judged) == (afresh, [])


def test_a_name_that_is_not_on_record_is_an_error(teams):
    with pytest.raises(NotFoundError):
        teams.ask(ADMISSIONS, workload="nobody")


def test_a_tenant_gets_its_own_results_but_no_figures(teams):
    name = "no-more-than-that"
    [full, _] = teams.items(ADMISSIONS, cluster_queue=name)
    assert "It took 2 cpu" in full.checks[0].evidence
    assert "had 1 available" in full.checks[0].evidence
    [own, _] = History(teams.database, Tenant(name)).ask(ADMISSIONS, AdmissionsQuery()).items
    assert [(each.name, each.result) for each in own.checks] == [
        (each.name, each.result) for each in full.checks
    ]
    assert not any(word in each.evidence for each in own.checks for word in (*"0123456789", name, "FIFO"))


def test_a_cycle_that_sat_blocked_goes_on_with_its_old_snapshot(new_history):
    scene = Scene()
    team = Team(scene, "team", queueingStrategy="StrictFIFO")
    judged = team.pending(20, name="judged").wait(20.1, BLOCKED, "Waiting")
    team.set_quota(40, 0), team.pending(50, priority=9), team.admit(judged, 100)
    assert judged_in(new_history().load_lines(finished(scene)), "team") == ("consistent", set())


@pytest.mark.parametrize(("release", "verdict"), [("0.16.1", "consistent"), ("0.16.2", "violation")])
def test_those_of_one_second_once_went_in_any_order(new_history, release, verdict):
    scene = Cluster().settings(release)
    team = Team(scene, "team", queueingStrategy="StrictFIFO")
    judged = team.pending(50, name="judged")
    assert any(team.pending(50, name=f"other-{number}").uid < judged.uid for number in range(20))
    team.admit(judged, 100)
    assert judged_in(new_history().load_lines(finished(scene)), "team")[0] == verdict


def test_with_namespaces_left_out_only_what_they_cannot_explain_is_a_violation(new_history):
    scene = Scene()
    for name in ("no-more-than-that", "but-not-one-that-has-long-fitted"):
        CASES[name][0](lambda name=name: Team(scene, name))
    scene.workload(None, 1, name="unseen", namespace="private")
    recorded = new_history().load_lines(finished(scene), rules=Rules(exclude_namespaces=("private",)))
    assert judged_in(recorded, "no-more-than-that")[0] == "violation"
    assert judged_in(recorded, "but-not-one-that-has-long-fitted") == ("undetermined", {QUOTA, TURN})


@pytest.mark.parametrize("name", [*STORIES, "fair-0.19", "features-0.19"])
def test_every_real_admission_is_consistent(recording, name):
    verdicts = [each.verdict for each in recording(name).ask(ADMISSIONS).items]
    assert len(verdicts) >= 28
    assert set(verdicts) == {"consistent"}


def violations(new_history, name, edit):
    lines = [
        line for line in map(json.loads, watch_lines(name)) if line["object"]["kind"] not in ("Pod", "Event")
    ]
    for line in lines:
        edit(line["object"], line["object"]["metadata"])
    found = new_history().load_lines(lines).items(ADMISSIONS, verdict="violation")
    return {
        (each.workload.label, check.name)
        for each in found
        for check in each.checks
        if check.result == "failed"
    }


def test_with_a_quota_lowered_what_no_longer_fits_is_a_violation(new_history):
    def lower(thing, metadata):
        if (thing["kind"], metadata["name"]) == ("ClusterQueue", "wait"):
            for quota in thing["spec"]["resourceGroups"][0]["flavors"][0]["resources"]:
                quota["nominalQuota"] = "2" if quota["name"] == "cpu" else quota["nominalQuota"]

    assert violations(new_history, "stories-0.19", lower) == {("wait/second", QUOTA)}


def test_a_cohort_that_is_not_on_record_may_have_had_quota_but_lifts_no_borrowing_limit(new_history):
    scene = Scene()
    Team(scene, "open", cpu=1, cohortName="one").judged(3)
    limited = Team(scene, "limited", cpu=1, cohortName="other")
    limited.queue.spec["resourceGroups"][0]["flavors"][0]["resources"][0]["borrowingLimit"] = "1"
    limited.queue.write(0.5), limited.judged(3)
    recorded = new_history().load_lines(finished(scene, cohorts=False))
    assert judged_in(recorded, "open") == ("undetermined", {QUOTA})
    assert judged_in(recorded, "limited") == ("violation", {QUOTA})


def test_with_a_priority_raised_those_that_passed_it_are_violations(new_history):
    def promote(thing, metadata):
        if thing["kind"] == "Workload" and metadata["name"].startswith("job-trial-2"):
            thing["spec"]["priority"] = 1_000_000

    assert violations(new_history, "features-0.19", promote) == {
        ("sweep/trial-1", TURN),
        ("sweep/trial-3", TURN),
    }
