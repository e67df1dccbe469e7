"""The views of waits, gaps and verdicts show what the API does."""

from collections import Counter

import pytest
from sqlalchemy import text

from history.contract.decisions.admissions import ADMISSIONS
from history.contract.decisions.evictions import PREEMPTIONS
from history.contract.reports.preemptions import PREEMPTION_REPORT
from history.contract.reports.waits import WAITS
from history.journal.chain import TamperingError
from store.queries.verdicts import decisions, stored
from store.queries.verdicts.storing import check_verdicts, store_verdicts
from tests.support.accounts import Teams, totals

HOUR = 3600


def rows(history, sql):
    with history.database.writing() as connection:
        found = connection.execute(text(sql))
        return [tuple(row) for row in found] if found.returns_rows else None


def verdicts(history):
    return [verdict for (verdict,) in rows(history, "SELECT verdict FROM reporting.verdicts ORDER BY at")]


def test_waits_are_the_reports(recording):
    history = recording("stories-0.19")
    report = history.ask(WAITS, group_by="namespace")
    for outcome in ("admitted", "waiting", "withdrawn"):
        sql = f"SELECT namespace, count(*) FROM reporting.waits WHERE outcome = '{outcome}' GROUP BY 1"
        assert dict(rows(history, sql)) == +Counter(totals(report, outcome, "namespace")) != {}
    [(longest,)] = rows(history, "SELECT max(wait_seconds) FROM reporting.waits WHERE ended_at IS NULL")
    assert longest == pytest.approx(max(row["waitingMaxSeconds"] or 0 for row in report.items))


def test_gaps_are_those_of_the_answers(new_history):
    history = new_history()
    for start in (0, 2 * HOUR):
        scene = Teams()
        scene.hold("a", 1, start + 1, start + 50)
        history.load_lines(scene.ending(start + 100))
    coverage = history.ask(WAITS).coverage
    hole, end = (gap for gap in coverage.gaps if "Workload" in gap.kinds)
    sql = "SELECT started_at, ended_at, reason FROM reporting.gaps WHERE kind = 'Workload'"
    told = {(gap.start, gap.end, gap.reason) for gap in (hole, *coverage.filters) if "Workload" in gap.kinds}
    assert set(rows(history, sql)) == {*told, (end.start, None, "after-recording")}


def three_admissions():
    scene = Teams()
    queue = scene.team("a", gpus=4, cohort=None)
    scene.thing("ResourceFlavor", "default", 0, {}, namespace="")
    for at in (100, 300, 500):
        scene.submit("a", at - 5, 3).admit(at, "a").finish(at + 20)
    return scene, queue


@pytest.fixture
def one_at_a_time(monkeypatch):
    monkeypatch.setattr(decisions, "_AT_A_TIME", 1)


@pytest.mark.usefixtures("one_at_a_time")
def test_a_stored_verdict_gives_way_to_a_later_entry_that_tells_of_its_time(new_history):
    scene, _ = three_admissions()
    history = new_history().load_lines(scene.ending(700))
    assert verdicts(history) == [None] * 3
    assert [store_verdicts(history.database, "default") for _ in range(2)] == [3, 0]
    assert verdicts(history) == ["consistent"] * 3

    # It is first seen long after, and had held most of the quota since before the last admission.
    scene.submit("a", 440, 3, name="unseen").admit(450, "a").write(800)
    late = [line for line in scene.lines() if line["object"]["kind"] == "Workload"][-1]
    history.load_lines([late["object"]])
    listed = history.items(ADMISSIONS)
    assert store_verdicts(history.database, "default") == 3, "the first stands"
    assert history.items(ADMISSIONS) == listed
    assert verdicts(history) == [each.verdict for each in reversed(listed)]
    assert verdicts(history)[-1] != "consistent"


@pytest.mark.usefixtures("one_at_a_time")
def test_a_stored_verdict_is_withheld_once_an_entry_of_its_time_arrives(new_history):
    scene, _ = three_admissions()
    lines = scene.ending(700)
    history = new_history().load_lines(lines)
    store_verdicts(history.database, "default")
    scene.submit("a", 440, 3, name="missed").admit(450, "a")
    history.load_lines(scene.lines())
    assert verdicts(history) == ["consistent", "consistent", None, None]
    store_verdicts(history.database, "default")
    assert verdicts(history) == ["consistent"] * 3 + ["violation"]

    check_verdicts(history.database, "default")
    for edit in (
        "UPDATE verdicts SET verdict = 'consistent'",
        "UPDATE judged SET admissions = preemptions",
    ):
        rows(history, edit)
        with pytest.raises(TamperingError, match="the table verdicts"):
            check_verdicts(history.database, "default")
        rows(history, "DELETE FROM judged")
        store_verdicts(history.database, "default")


def test_stored_verdicts_are_those_of_the_lists(recording, monkeypatch):
    history = recording("stories-0.19")
    monkeypatch.setattr(decisions, "_AT_A_TIME", 25)
    monkeypatch.setattr(stored, "_WORTH_A_LOOK", 1)
    rows(history, "DELETE FROM judged")
    admissions, report = history.items(ADMISSIONS), history.ask(PREEMPTION_REPORT)
    store_verdicts(history.database, "default")
    with monkeypatch.context() as nothing_afresh:
        nothing_afresh.setattr(stored, "judge_admissions", lambda reader, rows: [])
        nothing_afresh.setattr(stored, "judge_preemptions", lambda reader, rows: [])
        assert history.items(ADMISSIONS) == admissions
        again = history.ask(PREEMPTION_REPORT)
    assert (again.items, again.totals) == (report.items, report.totals)
    listed = [
        *((each.at, "admission", each.workload.uid, each.verdict) for each in admissions),
        *(
            (each.at, "preemption", each.victim.uid, each.verdict)
            for each in history.items(PREEMPTIONS, by="kueue")
        ),
    ]
    sql = "SELECT at, decision, workload_uid, verdict FROM reporting.verdicts"
    assert sorted(rows(history, sql)) == sorted(listed)
