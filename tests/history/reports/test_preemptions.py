from history.contract.reports.steps import Steps
from history.reports.preemptions import Preemption, PreemptionSummary, preemption_cells
from tests.support.builders import moment


def preemption(at, preemptor, victim, verdict="consistent", cluster="east"):
    return Preemption(
        str(at),
        moment(at),
        (cluster, victim),
        (cluster, preemptor),
        verdict,
        {"cpu": 1.5},
        {"cpu": 2},
        ("q",),
    )


def test_totals_count_verdicts_repeat_victims_and_loops():
    found = [
        preemption(1, "a", "b"),
        preemption(2, "b", "a", "violation"),
        preemption(3, "", "b", "undetermined"),
    ]
    summary = PreemptionSummary(found)
    totals = summary.totals
    assert (totals.consistent, totals.violations, totals.undetermined) == (1, 1, 1)
    assert (totals.repeat_victims, totals.loops, totals.interrupted_resource_seconds) == (1, 1, {"cpu": 4.5})
    assert totals.lost_resource_seconds == {"cpu": 6}
    assert summary.violations == [found[1]]


def test_equal_uids_in_two_clusters_make_no_loop():
    assert (
        PreemptionSummary([preemption(1, "a", "b"), preemption(2, "b", "a", cluster="west")]).totals.loops
        == 0
    )


def test_a_preemption_at_the_edge_of_two_steps_is_in_the_later():
    steps = Steps([moment(0), moment(10), moment(20)])
    cells = preemption_cells(
        [preemption(9, "a", "b"), preemption(10, "a", "b"), preemption(11, "a", "b")], steps
    )
    assert [(step, row["preemptions"], row["victims"]) for step, _, row in cells] == [(0, 1, 1), (1, 2, 1)]
