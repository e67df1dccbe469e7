"""The stories of features-0.19, and the crowded queues of busy-0.19."""

import json
import re
from datetime import datetime, timedelta

import pytest

from history.contract.objects.workloads import WORKLOADS
from tests.support.explaining import cause, holders, kinds, why
from tests.support.histories import watch_lines


@pytest.fixture
def features(recording):
    return recording("features-0.19")


def second(number):
    """Counted from the recording's first line."""
    first = json.loads(watch_lines("features-0.19")[0])["observedAt"]
    return datetime.fromisoformat(first) + timedelta(seconds=number)


def test_whole_rack_has_quota_but_a_crumb_pins_each_rack(features):
    answer = why(features, "frag/whole-rack", second(30))
    assert (kinds(answer), answer.can_ever_fit) == (["topology"], True)
    assert re.search("no rack has room.* r0 .* frag/crumb-0, and rack r1 .* frag/crumb-1", answer.summary)


def test_small_was_preempted_for_room_and_waited_for_it(features):
    answer = why(features, "room/small")
    assert (kinds(answer), cause(answer, "topology").blocked_by.label) == (
        ["preempted", "topology"],
        "room/large",
    )


def test_ring_lost_a_node_and_kueue_replaced_it(features):
    answer = why(features, "swap/ring")
    assert (kinds(answer), answer.evictions) == (["node-replacement"], [])
    assert "lost node swap-r0-n0, which Kueue replaced with swap-r0-n2" in answer.summary


def test_ring_with_no_spare_node_can_never_fit_again(features):
    answer = why(features, "nospare/ring", second(65))
    assert (kinds(answer), answer.can_ever_fit) == (["topology", "node-failures"], False)
    assert re.search("can never fit.* node nospare-r0-n0 failed", answer.summary)


def test_grow_is_short_only_of_what_it_adds(features):
    [lack] = why(features, "elastic/grow", second(30)).causes
    assert (lack.short, lack.requested, holders(lack)) == (1, 2, {"elastic/neighbour": 1})


def test_trial_2_was_set_aside_with_its_twin(features):
    answer = why(features, "sweep/trial-2", second(15))
    assert (kinds(answer)[0], holders(answer.causes[0])) == ("quota", {"sweep/trial-0": 2})
    assert cause(answer, "set-aside").blocked_by.label == "sweep/trial-1"
    assert [each.label for each in answer.line.ahead] == ["sweep/trial-1", "sweep/trial-3"]


def test_heavy_2_is_behind_a_later_job_whose_local_queue_used_less(features):
    answer = why(features, "afs/heavy-2", second(25))
    assert (answer.line.position, answer.causes[0].blocked_by.label) == (2, "afs/light-1")
    assert "LocalQueue has used less" in answer.summary


def test_two_halves_count_as_one_gpu(features):
    [lack] = why(features, "halves/two", second(20)).causes
    assert (lack.resource, lack.requested, lack.short) == ("nvidia.com/gpu", 1, 1)
    assert (lack.current, holders(lack)) == (True, {"halves/three": 2})


@pytest.mark.parametrize("at", [second(30), None])
def test_guest_is_kept_out_by_another_queues_blocked_head(features, at):
    kept = why(features, "guest/small", at).causes[0]
    assert (kept.kind, kept.blocked_by.label, kept.current) == ("kept-for-head", "owner/head", bool(at))


def test_long_was_drained_from_its_only_node_and_timed_out(features):
    answer = why(features, "recover/long", second(50))
    assert re.search("back off.* in a drain.* the only one that suits it.* recovery timeout", answer.summary)


def test_checkpointing_gave_up_its_quota_before_its_pod_had_stopped(features):
    assert (
        cause(why(features, "slow/checkpointing"), "preempted").interruption.preemptor.label == "slow/urgent"
    )
    assert "preemption" not in kinds(why(features, "slow/urgent"))


@pytest.mark.parametrize("at", [second(15), second(30), None])
def test_a_list_has_the_line_that_why_has(features, at):
    rows = features.items(WORKLOADS, at=at)
    pending = [each for each in rows if each.state == "pending"]
    assert {each.line for each in rows if each.state != "pending"} == {None}
    assert any(each.line for each in pending)
    for each in pending:
        answer = why(features, each, at)
        assert (each.line, each.can_ever_fit) == (answer.line, answer.can_ever_fit)


def test_a_crowded_queue_has_each_wait_told_once_and_with_a_reason(recording):
    busy = recording("busy-0.19")
    assert why(busy, "sweep-206").summary.count("waited") == 1
    silent = why(busy, "eval-189")
    assert (kinds(silent)[0], cause(silent, "set-aside").blocked_by.label) == ("quota", "robotics/eval-74")


def test_a_cohorts_quota_is_not_called_the_preemptors_own(recording):
    answer = why(recording("busy-0.19"), "train-125")
    assert (
        "Kueue took back quota that ClusterQueue ads had borrowed, for use in Cohort research"
        in answer.summary
    )
    [of_priority] = {each for each in answer.advice if "priority" in each}
    assert of_priority.startswith("No priority protects it")
