"""Each rule of a verdict, on made-up preemptions."""

import pytest

from history.contract.decisions.evictions import EVICTIONS, PREEMPTIONS, EvictionsQuery
from store.queries.catalog import History
from tests.support.builders import KUEUE, Scene, Thing
from tests.support.contests import (
    AT,
    FAIR,
    RECLAIM,
    WHILE_BORROWING,
    Contest,
    Tenant,
    cohort,
    finished,
    policy,
)
from tests.support.histories import _recorded

LOWER = policy(within="LowerPriority")
NEWER = policy(within="LowerOrNewerEqualPriority")
ANY = policy(reclaim="Any")
WITHIN, RECLAIMS, BORROWS = "within-cluster-queue", "reclaim-within-cohort", "borrow-within-cohort"
BORROWING, WITHIN_QUOTA = "victim-borrowing", "preemptor-within-quota"

# By name: what builds the case, its verdict, and the checks that do not pass.
CASES = {}


def case(verdict, *open_checks):
    def register(build):
        CASES[build.__name__.replace("_", "-")] = build, verdict, set(open_checks)

    return register


@case("consistent")
def a_lower_priority_may_be_preempted(contest):
    contest(LOWER).preempt()


@case("violation", WITHIN)
def never_allows_none(contest):
    contest(policy()).preempt()


@case("violation", WITHIN)
def a_queue_without_a_policy_never_preempts(contest):
    contest({}).preempt()


@case("violation", WITHIN)
def an_equal_priority_is_not_lower(contest):
    contest(LOWER, victim=(10, 4)).preempt()


@case("undetermined", WITHIN)
def an_unknown_policy_is_not_judged(contest):
    contest(policy(within="Whimsical")).preempt()


@case("consistent")
def a_newer_equal_may_be_preempted(contest):
    contest(NEWER, victim=(10, 4), created=(5, 4)).preempt()


@case("violation", WITHIN)
def an_older_equal_may_not(contest):
    contest(NEWER, victim=(10, 4)).preempt()


@case("violation", WITHIN)
def nor_an_equal_of_the_same_second(contest):
    contest(NEWER, victim=(10, 4), created=(5.8, 5.2)).preempt()


@case("undetermined", WITHIN)
def a_timeout_may_have_moved_the_preemptor_back(contest):
    each = contest(NEWER, victim=(10, 4), created=(5, 2))
    each.preemptor.admit(3, each.ours.name).evict(8).release(9)
    each.preempt()


@case("consistent")
def a_later_policy_does_not_count(contest):
    contest(LOWER).preempt().ours.edit(AT + 5, **policy())


@case("violation", WITHIN)
def a_later_policy_does_not_excuse(contest):
    contest(policy()).preempt().ours.edit(AT + 5, **LOWER)


@case("consistent")
def kueue_may_not_have_seen_a_fresh_policy(contest):
    contest(LOWER).preempt().ours.edit(AT - 3, **policy())


@case("violation", WITHIN)
def kueue_must_have_seen_a_settled_policy(contest):
    contest(LOWER).preempt().ours.edit(AT - 30, **policy())


@case("consistent")
def a_preemptor_demoted_later_was_in_the_right(contest):
    contest(LOWER).preempt().preemptor.edit(AT + 30, priority=-5)


@case("violation", WITHIN)
def a_preemptor_promoted_later_was_in_the_wrong(contest):
    contest(LOWER, victim=(50, 4)).preempt().preemptor.edit(AT + 30, priority=99)


@case("consistent")
def a_victim_promoted_later_was_fair_game(contest):
    contest(LOWER).preempt().announce(0, 10).victim.edit(AT + 30, priority=50)


@case("consistent")
def kueue_may_not_have_seen_a_fresh_priority(contest):
    each = contest(LOWER)
    each.victim.edit(AT - 1, priority=50)
    each.preempt()


@case("violation", WITHIN)
def an_event_does_not_overrule_the_spec(contest):
    contest(LOWER, victim=(50, 4)).preempt().announce(0, 10)


@case("undetermined", WITHIN)
def an_event_alone_does_not_convict(contest):
    contest(LOWER).preempt().announce(50, 10)


@case("consistent")
def a_boost_counts(contest):
    each = contest(LOWER, victim=(50, 4))
    each.preemptor.metadata["annotations"] = {f"{KUEUE}priority-boost": "100"}
    each.preemptor.write(60)
    each.preempt().announce(50, 110)


@case("consistent")
def a_boost_may_have_counted_though_the_event_is_lost(contest):
    each = contest(LOWER, victim=(50, 4))
    each.preemptor.metadata["annotations"] = {f"{KUEUE}priority-boost": "100"}
    each.preemptor.write(60)
    each.preempt()


@case("undetermined", WITHIN)
def an_event_with_no_condition_behind_it_accuses_nobody(contest):
    contest(policy()).announce(0, 10)


@case("undetermined", WITHIN)
def an_unrecorded_preemptor_has_no_known_priority(contest):
    each = contest(LOWER)
    each.preemptor.uid = "00000000-0000-0000-0000-000000000000"
    each.preempt()


@case("undetermined", "record")
def a_reason_that_contradicts_the_queues_is_not_judged(contest):
    contest(ANY, {"cpu": 0}).preempt("InClusterQueue")


@case("consistent")
def any_priority_may_reclaim_its_quota(contest):
    contest(ANY, {"cpu": 0}, victim=(99, 4)).preempt(RECLAIM)


@case("consistent")
def without_paths_the_local_queue_tells_whose_policy_counts(contest):
    contest(ANY, {"cpu": 0}).preempt(RECLAIM, paths=False)


@case("violation", RECLAIMS)
def only_the_preemptors_policy_counts(contest):
    contest(policy(), ANY | {"cpu": 0}).preempt(RECLAIM)


@case("violation", RECLAIMS)
def reclaiming_can_be_limited_to_lower_priorities(contest):
    contest(policy(reclaim="LowerPriority"), {"cpu": 0}, victim=(99, 4)).preempt(RECLAIM)


@case("violation", "same-cohort-tree")
def queues_of_different_trees_do_not_meet(contest):
    contest(ANY, {"cpu": 0, "cohortName": "elsewhere"}).preempt(RECLAIM)


@case("violation", BORROWING)
def a_queue_at_its_quota_is_not_borrowing(contest):
    contest(ANY, {"cpu": 4}).preempt(RECLAIM)


@case("violation", BORROWING)
def tenths_of_a_core_add_up_exactly(contest):
    each = contest(ANY, {"cpu": "300m"}, victim=(0, 0.1))
    each.workload("second", 6, each.theirs, 0, 0.2).admit(11, each.theirs.name)
    each.preempt(RECLAIM)


@case("consistent")
def an_admission_written_just_afterwards_counts(contest):
    each = contest(ANY, {"cpu": 4})
    each.workload("second", 90, each.theirs, 0, 1).admit(AT + 0.5, each.theirs.name)
    each.preempt(RECLAIM)


@case("undetermined", BORROWING)
def an_admission_that_was_never_written_may_have_counted(contest):
    each = contest(ANY, {"cpu": 4})
    each.workload("second", 90, each.theirs, 0, 1)
    each.preempt(RECLAIM)


@case("undetermined", BORROWING)
def a_recent_release_may_not_have_been_seen(contest):
    each = contest(ANY, {"cpu": 4})
    each.workload("second", 6, each.theirs, 0, 1).admit(11, each.theirs.name).finish(AT - 6)
    each.preempt(RECLAIM)


@case("violation", BORROWING)
def a_cohort_within_its_quota_shields_its_queues(contest):
    each = contest(ANY, {"cpu": 0, "cohortName": "shield"})
    cohort(each.scene, "shield", parentName=each.name)
    each.scene.cluster_queue("idle", quota={"cpu": 8}, cohortName="shield")
    each.preempt(RECLAIM)


@case("violation", WITHIN_QUOTA)
def nobody_reclaims_more_than_their_quota(contest):
    contest(ANY | {"cpu": 1}, {"cpu": 0}).preempt(RECLAIM)


@case("undetermined", WITHIN_QUOTA)
def a_preemptor_that_can_shrink_may_have_fitted(contest):
    each = contest(ANY | {"cpu": 1}, {"cpu": 0})
    each.preemptor.spec["podSets"][0]["minCount"] = 1
    each.preemptor.write(60)
    each.preempt(RECLAIM)


@case("consistent")
def the_quota_of_a_cohort_may_be_reclaimed(contest):
    each = contest(ANY | {"cpu": 1, "cohortName": "family"}, {"cpu": 0})
    cohort(each.scene, "family", parentName=each.name)
    each.scene.cluster_queue("sibling", quota={"cpu": 3}, cohortName="family")
    each.preempt(RECLAIM)


@case("consistent")
def victims_in_its_own_queue_make_room_however_slowly_they_stop(contest):
    each = contest(policy("LowerPriority", "Any"), {"cpu": 0}, preemptor=(10, 4))
    own = each.workload("own", 6, each.ours, 0, 2).admit(11, each.ours.name)
    own.evict(AT).release(AT + 30)
    each.preempt(RECLAIM)


def _borrower(threshold=None):
    return policy(reclaim="Any", borrow="LowerPriority", threshold=threshold, cpu=0)


@case("consistent")
def a_borrower_may_preempt_up_to_the_threshold(contest):
    contest(_borrower(threshold=5), {"cpu": 0}, victim=(5, 4)).preempt(WHILE_BORROWING)


@case("violation", BORROWS)
def a_borrower_may_not_preempt_above_the_threshold(contest):
    contest(_borrower(threshold=5), {"cpu": 0}, victim=(6, 4)).preempt(WHILE_BORROWING)


@case("violation", BORROWS)
def a_borrower_may_not_preempt_its_equal(contest):
    contest(_borrower(), {"cpu": 0}, victim=(10, 4)).preempt(WHILE_BORROWING)


@case("violation", BORROWS)
def a_borrower_needs_its_own_policy(contest):
    contest(ANY, {"cpu": 0}).preempt(WHILE_BORROWING)


def _sharing(contest, asks, weight=1):
    each = contest(ANY | {"cpu": 0, "fairSharing": {"weight": weight}}, {"cpu": 0}, preemptor=(10, asks))
    each.scene.cluster_queue(f"{each.name}-lender", quota={"cpu": 8}, cohortName=each.name)
    return each.preempt(FAIR)


@case("consistent")
def the_smaller_share_may_preempt(contest):
    _sharing(contest, asks=2)


@case("violation", "fair-share")
def the_larger_share_may_not(contest):
    _sharing(contest, asks=6)


@case("consistent")
def a_weight_makes_a_share_smaller(contest):
    _sharing(contest, asks=6, weight=2)


@case("violation", "fair-share")
def a_weight_of_zero_never_wins(contest):
    _sharing(contest, asks=1, weight=0)


@case("undetermined", "fair-share")
def equal_shares_are_too_close_to_call(contest):
    _sharing(contest, asks=4)


@pytest.fixture(scope="module")
def contests(postgres_url, tmp_path_factory):
    scene = Scene()
    for name, (build, _, _) in CASES.items():
        build(lambda *given, name=name, **options: Contest(scene, name, *given, **options))
    with _recorded(postgres_url, tmp_path_factory.mktemp("contests")) as recorded:
        yield recorded.load_lines(finished(scene))


@pytest.mark.parametrize("name", CASES)
def test_rule(contests, name):
    _, verdict, open_checks = CASES[name]
    [preemption] = contests.items(PREEMPTIONS, namespace=name)
    found = {check.name for check in preemption.checks if check.result != "passed"}
    assert (preemption.verdict, found) == (verdict, open_checks), preemption.checks


def test_a_verdict_does_not_depend_on_what_else_is_on_the_page(contests):
    together = {each.victim.namespace: each.verdict for each in contests.items(PREEMPTIONS)}
    assert together == {name: verdict for name, (_, verdict, _) in CASES.items()}


@pytest.mark.parametrize("verdict", ["consistent", "violation", "undetermined"])
def test_the_filter_fills_each_page_and_skips_nothing(contests, verdict):
    wanted = [each for each in contests.items(EVICTIONS) if each.verdict == verdict]
    pages = [contests.ask(EVICTIONS, verdict=verdict, limit=7)]
    while pages[-1].next_cursor:
        pages.append(contests.ask(EVICTIONS, verdict=verdict, limit=7, cursor=pages[-1].next_cursor))
    assert [page.items for page in pages] == [wanted[start : start + 7] for start in range(0, len(wanted), 7)]
    assert len(pages) > 1


def test_evidence_gives_the_figures(contests):
    [preemption] = contests.items(PREEMPTIONS, namespace="an-event-does-not-overrule-the-spec")
    assert "priority was 50 (Kueue's Event says 0), and the preemptor's 10." in preemption.checks[0].evidence
    [preemption] = contests.items(PREEMPTIONS, namespace="the-smaller-share-may-preempt")
    evidence = {check.name: check.evidence for check in preemption.checks}
    assert "held 4 cpu of flavor default then, above its nominal quota of 0." in evidence[BORROWING]
    assert "share of 250 then, against 500" in evidence["fair-share"]


def test_a_tenant_gets_the_results_but_no_figures_or_policies(contests):
    history = History(contests.database, Tenant(*CASES))
    seen = history.ask(PREEMPTIONS, EvictionsQuery()).items
    assert len(seen) == len(CASES)
    for own, full in zip(seen, contests.items(PREEMPTIONS), strict=True):
        assert own.verdict == full.verdict
        assert [(each.name, each.result) for each in own.checks] == [(c.name, c.result) for c in full.checks]
        text = " ".join(check.evidence for check in own.checks)
        assert "needs the right to list ClusterQueues" in text
        assert not any(word in text for word in (*"0123456789", "Never", "Any", "Lower", "-ours", "-theirs"))


def verdicts(history):
    return [each.verdict for each in history.items(PREEMPTIONS)]


@pytest.mark.parametrize(
    ("gap", "allowed", "forbidden"),
    [
        ((20, 60), "consistent", "violation"),
        ((60, AT - 3), "consistent", "undetermined"),
        ((60, AT + 0.5), "undetermined", "undetermined"),
    ],
)
def test_nobody_is_accused_across_a_gap(new_history, gap, allowed, forbidden):
    scene = Scene()
    Contest(scene, "allowed", LOWER).preempt()
    Contest(scene, "forbidden", policy()).preempt()
    finished(scene)
    scene.node("last-before", at=gap[0] - 0.1)
    history = new_history().load_lines(scene.lines(until=gap[0]))
    history.load_lines(scene.listed(gap[1]) + scene.lines(since=gap[1]))
    found = {each.victim.namespace: each.verdict for each in history.items(PREEMPTIONS)}
    assert found == {"allowed": allowed, "forbidden": forbidden}


def test_a_spec_first_seen_later_says_nothing_of_then(new_history):
    scene = Scene()
    contest = Contest(scene, "team", LOWER).preempt()
    contest.ours.edit(AT + 50, **policy())
    lines = [
        line
        for line in finished(scene)
        if (line["type"], line["object"]["kind"]) != ("ADDED", "ClusterQueue")
    ]
    assert verdicts(new_history().load_lines(lines)) == ["undetermined"]


def test_cohorts_that_were_not_watched_may_join_two_trees(new_history):
    scene = Scene()
    Contest(scene, "team", ANY, {"cpu": 0, "cohortName": "elsewhere"}).preempt(RECLAIM)
    assert verdicts(new_history().load_lines(finished(scene, cohorts=False))) == ["undetermined"]


@pytest.mark.parametrize(
    ("version", "fair_sharing", "verdict"),
    [
        ("v1beta2", "{preemptionStrategies: [LessThanInitialShare]}", "consistent"),
        ("v1beta2", "{preemptionStrategies: [LessThanOrEqualToFinalShare]}", "undetermined"),
        ("v1beta1", "{enable: true}", "consistent"),
        ("v1beta1", "{enable: false}", "undetermined"),
    ],
)
def test_recorded_settings_are_used_but_never_convict(new_history, version, fair_sharing, verdict):
    scene = Scene()
    text = f"apiVersion: config.{KUEUE}{version}\nkind: Configuration\nfairSharing: {fair_sharing}"
    Thing(scene, "ConfigMap", "kueue-manager-config", 0, {"data": {"c.yaml": text}}, namespace="kueue-system")
    _sharing(lambda *given, **options: Contest(scene, "team", *given, **options), asks=2)
    assert verdicts(new_history().load_lines(finished(scene))) == [verdict]
