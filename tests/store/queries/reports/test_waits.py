import psycopg
import pytest

from history.contract.objects.queues import CLUSTER_QUEUES
from history.contract.reports.waits import WAITS
from tests.support.accounts import GPU, Teams, short_of, totals
from tests.support.builders import moment
from tests.support.histories import CASES

HOUR = 3600


def test_quantiles_are_of_the_admitted_and_the_rest_are_shown_beside_them(new_history):
    scene = Teams()
    scene.team("a")
    for waited in range(1, 12):
        job = scene.job(f"job-{waited}", 0, namespace="a")
        scene.workload(job, 0).admit(10 * waited, "a")
        if waited <= 3:
            scene.pod(f"pod-{waited}", 10 * waited, owner=job).schedule(10 * waited).run(11 * waited)
    scene.submit("a", 50).wait(50, short_of("default"))
    scene.submit("a", 51).wait(51, short_of("default")).delete(81)
    scene.submit("a", 52).edit(60, active=False)
    history = new_history().load_lines(scene.ending(1000))
    [row] = history.ask(WAITS).items
    assert row == pytest.approx(
        {
            "clusterQueue": "a",
            "count": 14,
            "admitted": 11,
            "withdrawn": 1,
            "deactivated": 1,
            "unknown": 0,
            "waiting": 1,
            "toAdmissionMedianSeconds": 60,
            "toAdmissionP90Seconds": 100,
            "toAdmissionP99Seconds": 109,
            "toAdmissionMaxSeconds": 110,
            "waitingMaxSeconds": 950,
            "withdrawnMaxSeconds": 30,
            "started": 3,
            "toRunningMedianSeconds": 2,
            "toRunningP90Seconds": 2.8,
            "toRunningP99Seconds": 2.98,
            "toRunningMaxSeconds": 3,
        }
    )
    assert totals(history.ask(WAITS, group_by="cause"), "count", "cause") == {"quota": 2, "unevaluated": 12}
    assert totals(history.ask(WAITS, resource=GPU), "count") == {(): 3}
    assert totals(history.ask(WAITS, flavor="default"), "count") == {(): 11}


def test_a_wait_is_shown_in_each_step_that_it_outlasts(new_history):
    scene = Teams()
    scene.team("a")
    scene.submit("a", 600).admit(2 * HOUR + 600, "a")
    scene.submit("a", HOUR + 600).admit(2 * HOUR, "a")
    scene.submit("a", 4 * HOUR + 600)
    history = new_history().load_lines(scene.ending(5 * HOUR + 60))
    rows = history.ask(WAITS, step="hour").items
    assert [
        (row["from"][11:13], row["admitted"], row["waiting"], row["waitingMaxSeconds"]) for row in rows
    ] == [
        ("12", 0, 1, 3000),
        ("13", 0, 2, 6600),
        ("14", 2, 0, None),
        ("16", 0, 1, 3000),
        ("17", 0, 1, 3060),
    ]
    [alone] = history.ask(WAITS, since=moment(HOUR), until=moment(2 * HOUR)).items
    assert alone.items() <= rows[1].items()


def test_the_stories_keep_the_job_that_still_waits_and_the_one_withdrawn(recording):
    report = recording("stories-0.19").ask(WAITS, namespace="wait", group_by="workload,cause")
    rows = {row["ownerName"]: row for row in report.items}
    assert (rows["too-big"]["waiting"], rows["too-big"]["cause"]) == (1, "exceeds-quota")
    assert (rows["withdrawn"]["withdrawn"], rows["withdrawn"]["toAdmissionMaxSeconds"]) == (1, None)
    assert (rows["second"]["admitted"], rows["second"]["cause"]) == (1, "quota")


def test_the_attempts_the_report_and_the_view_tell_one_wait_through_a_retry(new_history):
    scene = Teams()
    workload = scene.submit("a", 0, name="job").reserve(10).evict(20, "AdmissionCheck", "Retry").release(21)
    workload.admit(60)
    recorded = new_history().load_lines(scene.lines())
    [row] = recorded.ask(WAITS).items
    assert (row["count"], row["toAdmissionMaxSeconds"]) == (1, 60)
    assert [each.wait_seconds for each in recorded.workload("job").attempts] == [0, 60]
    with psycopg.connect(recorded.url) as connection:
        found = connection.execute("SELECT wait_seconds FROM reporting.attempts ORDER BY number")
        assert found.fetchall() == [(0,), (60,)]


def test_an_attempt_that_awaits_its_checks_has_waited_up_to_the_end_of_the_record(new_history):
    scene = Teams()
    scene.submit("a", 0, name="job").reserve(10)
    recorded = new_history().load_lines(scene.ending(45))
    [attempt], [row] = recorded.workload("job").attempts, recorded.ask(WAITS).items
    assert attempt.wait_seconds == row["waitingMaxSeconds"] == 45


@pytest.mark.parametrize(
    ("case", "expected"),
    [
        ("on-hold", {"count": 2, "admitted": 2, "waiting": 0, "toAdmissionMaxSeconds": 4}),
        ("on-hold-still", {"count": 2, "admitted": 2, "waiting": 0, "waitingMaxSeconds": None}),
        ("variants", {"count": 2, "admitted": 1, "waiting": 1}),
    ],
)
def test_time_on_hold_and_variants_are_no_waits(new_history, case, expected):
    recorded = new_history().load(CASES / f"{case}.jsonl")
    [row] = recorded.ask(WAITS).items
    assert {name: row[name] for name in expected} == expected
    assert sum(each.pending_workloads for each in recorded.items(CLUSTER_QUEUES)) == row["waiting"]
