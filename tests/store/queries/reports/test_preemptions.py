"""The report on Kueue's preemptions."""

import csv
from collections import Counter

import pytest

from history.contract.decisions.evictions import PREEMPTIONS
from history.contract.reports.preemptions import PREEMPTION_REPORT, PreemptionReportQuery
from store.queries.catalog import History
from tests.support.accounts import totals
from tests.support.builders import Scene, moment, preemption_message
from tests.support.commands import run, run_json
from tests.support.contests import AT, RECLAIM, Contest, Tenant, finished, policy
from tests.support.histories import ALL_RECORDINGS, _recorded, truth

HOUR = 3600


@pytest.fixture(scope="module")
def past(postgres_url, tmp_path_factory):
    scene = Scene()
    Contest(scene, "rogue", policy()).preempt()
    loop = Contest(scene, "loop", policy(reclaim="Any"), {"cpu": 0}).preempt(RECLAIM)
    loop.preemptor.admit(AT + 2, loop.ours.name)
    back = preemption_message(loop.victim, RECLAIM, f"/{loop.theirs.name}", f"/{loop.ours.name}")
    loop.preemptor.preempt(AT + 12, reason=RECLAIM, message=back).release(AT + 13)
    loop.victim.admit(HOUR, loop.theirs.name)
    outsider = scene.workload(None, HOUR, name="outsider", namespace="rogue", queue=loop.ours.name)
    again = preemption_message(outsider, RECLAIM, f"/{loop.ours.name}", f"/{loop.theirs.name}")
    loop.victim.preempt(HOUR + 5, reason=RECLAIM, message=again).release(HOUR + 60)
    with _recorded(postgres_url, tmp_path_factory.mktemp("report")) as recorded:
        yield recorded.load_lines(finished(scene))


def cells(report, *names):
    return [tuple(row[name] for name in names) for row in report.items]


def test_interrupted_time_runs_from_the_reservation_to_the_eviction(past):
    report = past.ask(PREEMPTION_REPORT)
    assert cells(report, "preemptorClusterQueue", "preemptions", "victims", "interruptedResourceSeconds") == [
        ("loop-ours", 2, 1, {"cpu": 4 * 90 + 4 * 5}),
        ("loop-theirs", 1, 1, {"cpu": 2 * 10}),
        ("rogue-ours", 1, 1, {"cpu": 4 * 90}),
    ]
    assert [gap.reason for gap in report.coverage.gaps] == ["after-recording"]


def test_repeat_victims_loops_and_violations_are_named(past):
    report = past.ask(PREEMPTION_REPORT)
    assert [(each.victim.label, each.preemptions) for each in report.repeat_victims] == [("loop/victim", 2)]
    [loop] = report.loops
    assert ([each.label for each in loop.workloads], loop.preemptions) == (
        ["loop/victim", "loop/preemptor"],
        2,
    )
    assert [each.victim.label for each in report.violations] == ["loop/preemptor", "rogue/victim"]
    assert (report.totals.consistent, report.totals.violations) == (2, 2)


def test_steps_and_adjoining_windows_count_each_preemption_once(past):
    hourly = past.ask(PREEMPTION_REPORT, step="hour", group_by="cluster")
    assert cells(hourly, "from", "preemptions") == [("2026-03-01T12:00:00Z", 3), ("2026-03-01T13:00:00Z", 1)]
    shifted = past.ask(PREEMPTION_REPORT, step="hour", group_by="cluster", timezone="Asia/Kolkata")
    assert cells(shifted, "from")[1] == ("2026-03-01T12:30:00Z",)
    halves = past.ask(PREEMPTION_REPORT, until=moment(AT)), past.ask(PREEMPTION_REPORT, since=moment(AT))
    assert [each.totals.preemptions for each in halves] == [0, 4]


def test_a_tenant_counts_its_own_victims_and_learns_no_other_namespace(past):
    query = PreemptionReportQuery(group_by="victimNamespace,preemptorNamespace")
    report = History(past.database, Tenant("loop")).ask(PREEMPTION_REPORT, query)
    assert cells(report, "victimNamespace", "preemptorNamespace", "preemptions") == [
        ("loop", None, 1),
        ("loop", "loop", 2),
    ]
    assert "Never" not in str(report.violations[0].checks)


def test_the_command_fails_on_a_violation_only_if_asked_to(past):
    report = "report", "preemptions", "--database-url", past.url
    assert "withinClusterQueue: Never, which allows no such preemption" in run(*report).stdout
    assert "rogue/victim, preempted by" in run(*report, "--fail-on-violation", exit_code=3).stdout
    assert (
        run_json(*report, "--fail-on-violation", "--since", moment(HOUR).isoformat())["totals"]["consistent"]
        == 1
    )
    assert "unknown group" in run(*report, "--group-by", "flavor", exit_code=2).stderr


def test_csv_has_a_column_for_each_resource(past):
    text = run(
        "report", "preemptions", "--group-by", "verdict", "-o", "csv", "--database-url", past.url
    ).stdout
    rows = [
        (row["verdict"], row["interruptedResourceSeconds.cpu"]) for row in csv.DictReader(text.splitlines())
    ]
    assert rows == [("consistent", "380.0"), ("violation", "380.0")]


def test_an_empty_history_has_an_empty_report(new_history):
    report = new_history().ask(PREEMPTION_REPORT, step="day")
    assert (report.items, report.totals.preemptions, report.coverage.complete) == ([], 0, False)


@pytest.mark.parametrize("name", ALL_RECORDINGS)
def test_who_preempts_whom_agrees_with_kueues_log(recording, name):
    groups = "preemptorNamespace", "victimNamespace", "preemptionReason"
    report = recording(name).ask(PREEMPTION_REPORT, group_by=",".join(groups))
    logged = Counter(
        (each["preemptor"].partition("/")[0], each["victim"].partition("/")[0], each["reason"])
        for each in truth(name)["preemptions"]
    )
    assert {row[:3]: row[3] for row in cells(report, *groups, "preemptions")} == logged


@pytest.mark.parametrize("name", ["busy-0.19", "stories-0.10"])
def test_a_queues_report_has_what_it_did_beside_what_it_suffered(recording, name):
    recorded = recording(name)
    everything = recorded.ask(PREEMPTION_REPORT)
    made, suffered = (
        totals(everything, "preemptions", f"{side}ClusterQueue") for side in ("preemptor", "victim")
    )
    for queue in sorted(made)[:4]:
        report = recorded.ask(PREEMPTION_REPORT, cluster_queue=queue)
        assert (report.totals.preemptions, report.made.totals.preemptions) == (
            suffered.get(queue, 0),
            made[queue],
        )
        listed = recorded.items(PREEMPTIONS, by="kueue", preemptor_cluster_queue=queue)
        assert [each.preemptor.cluster_queue for each in listed] == [queue] * made[queue]
    assert len(made) > 3


def test_ads_made_26_preemptions_of_other_teams(recording):
    made = recording("busy-0.19").ask(PREEMPTION_REPORT, cluster_queue="ads").made
    assert sum(row["preemptions"] for row in made.items if row["victimClusterQueue"] != "ads") == 26
