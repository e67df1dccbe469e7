import csv
import io
from datetime import timedelta
from functools import cache

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from history.contract.reports.fairness import FAIRNESS
from history.contract.reports.report import report_to_csv
from history.contract.reports.usage import USAGE, UsageQuery
from history.contract.reports.waits import WAITS
from history.errors import UsageError
from store.queries.catalog import History
from tests.support.accounts import GPU, Teams, Tenant, totals
from tests.support.builders import KUEUE, moment
from tests.support.histories import truth

GROUPS = [name.replace("KEY", KUEUE + "priority-class") for name in UsageQuery.GROUPS]


@cache
def everything(history, question):
    return history.ask(question)


@pytest.mark.parametrize("name", ["busy-0.19", "fair-0.19"])
def test_each_queues_gpu_seconds_are_kueues_own(recording, name):
    found = totals(recording(name).ask(USAGE, resource=GPU), "resourceSeconds", "clusterQueue")
    assert found == pytest.approx(truth(name)["reservedGpuSeconds"], rel=0.04)


def test_usage_follows_kueues_charging_exactly(new_history):
    scene = Teams()
    scene.hold("a", 2, 10, 30, name="finished").delete(90)
    scene.hold("a", 1, 10, name="deleted").delete(25)
    scene.hold("a", 1, 10, name="open")
    scene.hold("a", 3, 10, name="deactivated").edit(20, active=False).evict(22, "Deactivated").release(40)
    scene.hold("a", 1, 10, name="preempted").evict(20).release(25).admit(50, "a").finish(60)
    scene.submit("a", 5, 4, name="checked").reserve(10, "a").admit(15).finish(20)
    shrinking = scene.hold("a", 2, 10, name="shrinking", count=4)
    shrinking.status["reclaimablePods"] = [{"name": "main", "count": 3}]
    shrinking.write(20).finish(50)
    partial = scene.submit("a", 5, name="partial", count=6)
    assignment = {"name": "main", "count": 4, "flavors": {GPU: "default"}, "resourceUsage": {GPU: "4"}}
    partial.status["admission"] = {"clusterQueue": "a", "podSetAssignments": [assignment]}
    partial.set(10, "QuotaReserved", True).admit(10).finish(20)
    scene.submit("a", 5, name="never").wait(6)
    history = new_history().load_lines(scene.ending(100))

    report = history.ask(USAGE, group_by="workload")
    assert totals(report, "resourceSeconds", "ownerName") == {
        "finished": 40,
        "deleted": 15,
        "open": 90,
        "deactivated": 30,
        "preempted": 25,
        "checked": 40,
        "shrinking": 8 * 10 + 2 * 30,
        "partial": 40,
    }
    assert {row["idleResourceSeconds"] for row in report.items} == {None}, "no Pod was watched"
    cut = history.ask(USAGE, group_by="workload", since=moment(29.5), until=moment(50))
    assert totals(cut, "resourceSeconds", "ownerName") == {"finished": 1, "open": 20.5, "shrinking": 41}
    late = history.ask(USAGE, since=moment(99), until=moment(5000))
    assert totals(late, "resourceSeconds", "clusterQueue") == {"a": 1}


def test_quota_is_idle_while_no_pod_runs(new_history):
    scene = Teams()
    job = scene.job("train", 0, namespace="a")
    workload = scene.workload(job, 0, requests={GPU: 2, "cpu": 0.1}).admit(10, "a")
    scene.pod("first", 11, owner=job).schedule(12).run(15).exit(30, 1)
    scene.pod("second", 31, owner=job).schedule(32).run(40).exit(55)
    workload.finish(60)
    scene.hold("b", 1, 10, 30)
    history = new_history().load_lines(scene.ending(100))
    idle = totals(history.ask(USAGE), "idleResourceSeconds", "clusterQueue", "resource")
    assert idle == {("a", GPU): 40, ("a", "cpu"): 2, ("b", GPU): 20}
    [row] = history.ask(USAGE, namespace="a", resource=GPU, since=moment(20), until=moment(35)).items
    assert (row["resourceSeconds"], row["idleResourceSeconds"]) == (30, 10)


def test_a_label_is_the_workloads_then_its_owners_then_its_namespaces_at_the_time(new_history):
    scene = Teams()
    namespace = scene.thing("Namespace", "a", 0, namespace="", labels={"centre": "old"})
    for at, (of_job, own) in enumerate(
        [({"centre": "job"}, {"centre": "own"}), ({"centre": "job"}, {}), ({}, {})]
    ):
        job = scene.job(f"job-{at}", at, namespace="a", labels=of_job)
        scene.workload(job, at, labels=own, requests={GPU: 1}).admit(10, "a").finish(40)
    scene.hold("b", 1, 10, 15)
    queue = scene.team("a", cohort="first")
    namespace.metadata["labels"] = {"centre": "new"}
    namespace.write(30)
    queue.edit(35, cohortName="second")
    history = new_history().load_lines(scene.ending(100))
    by_label = totals(history.ask(USAGE, group_by="label:centre"), "resourceSeconds", "label:centre")
    assert by_label == {"own": 30, "job": 30, "old": 20, "new": 10, None: 5}
    by_cohort = totals(history.ask(USAGE, group_by="cohort"), "resourceSeconds", "cohort")
    assert by_cohort == {"first": 75, "second": 15, None: 5}
    assert totals(history.ask(WAITS, group_by="label:centre"), "count", "label:centre")["old"] == 1


def test_days_are_those_of_the_zone(new_history):
    day, scene = 86400, Teams()
    scene.hold("a", 1, 27 * day, 30 * day)
    history = new_history().load_lines(scene.ending(30 * day))
    report = history.ask(USAGE, step="day", timezone="Europe/Berlin")
    assert [row["resourceSeconds"] / 3600 for row in report.items] == [11, 23, 24, 14]
    assert (report.items[1]["from"], report.items[1]["to"]) == (
        "2026-03-28T23:00:00Z",
        "2026-03-29T22:00:00Z",
    )


def test_a_gap_marks_only_the_steps_that_it_touches(new_history):
    scene = Teams()
    held = scene.hold("a", 1, 0)
    for at in (4000, 5000, 10000):
        held.metadata["labels"]["at"] = str(at)
        held.write(at)
    history = new_history().load_lines(scene.lines(until=4500)).load_lines(scene.lines(since=4500))
    lines = csv.DictReader(io.StringIO(report_to_csv(history.ask(USAGE, step="hour", until=moment(10000)))))
    assert [line["coverageComplete"] for line in lines] == ["true", "false", "true"]


def test_hostile_labels_stay_text_in_csv(new_history):
    values = ["=cmd|' /C calc'!A0", "+1", "-1", "@SUM(A1)", ' =1,"\r\n2', "\x1b[2J"]
    scene = Teams()
    for at, value in enumerate(values):
        scene.hold("a", 1, at, 50, annotations={KUEUE + "who": value})
    report = new_history().load_lines(scene.lines()).ask(USAGE, group_by=f"annotation:{KUEUE}who")
    assert {row[f"annotation:{KUEUE}who"] for row in report.items} == set(values)
    header, *lines = csv.reader(io.StringIO(report_to_csv(report)))
    assert [len(line) for line in lines] == [len(header)] * len(values)
    assert {line[2][0] for line in lines} == {"'", "\\"}


@pytest.mark.thorough
def test_too_many_rows_are_refused(new_history):
    scene, long_ago = Teams(), -40_000 * 3600
    for team in "abc":
        scene.team(team)
        scene.submit(team, long_ago, name="stuck")
        scene.hold(team, 1, long_ago)
    history = new_history().load_lines(scene.ending(1))
    for question in (USAGE, WAITS, FAIRNESS):
        with pytest.raises(UsageError, match="over 100,000 rows"):
            history.ask(question, step="hour")


@settings(max_examples=15)
@given(st.lists(st.sampled_from(GROUPS), min_size=1, max_size=4), st.sampled_from([None, "hour"]))
def test_every_grouping_has_the_same_total(recording, groups, step):
    history = recording("stories-0.10")
    grouped = history.ask(USAGE, group_by=",".join(groups), step=step)
    for field in ("resourceSeconds", "idleResourceSeconds"):
        assert totals(grouped, field, "resource") == pytest.approx(
            totals(everything(history, USAGE), field, "resource")
        )
    waits = history.ask(WAITS, group_by=",".join(groups).replace("resource", "cause"), step=step)
    assert totals(waits, "admitted") == totals(everything(history, WAITS), "admitted")


@settings(max_examples=12)
@given(st.integers(-5_000_000, 205_000_000))
@pytest.mark.thorough
def test_adjoining_windows_add_up_to_the_whole(recording, microseconds):
    history = recording("busy-0.19")
    fields = {
        USAGE: ["resourceSeconds", "idleResourceSeconds"],
        WAITS: ["admitted", "withdrawn", "started"],
        FAIRNESS: ["nominalSeconds", "usedSeconds", "borrowedSeconds", "lentSeconds", "starvedSeconds"],
    }
    cut = everything(history, USAGE).since + timedelta(microseconds=microseconds)
    for question, names in fields.items():
        keys = ["clusterQueue"] if question is WAITS else ["clusterQueue", "resource"]
        whole, parts = everything(history, question), history.ask(question, until=cut)
        parts.items += history.ask(question, since=cut).items
        for name in names:
            assert totals(parts, name, *keys) == pytest.approx(totals(whole, name, *keys))


@pytest.mark.parametrize("question", [USAGE, WAITS])
def test_a_tenant_is_told_only_of_its_own_namespaces(recording, question):
    history = recording("busy-0.19")
    own = History(history.database, Tenant("ads")).ask(question, question.query())
    # What its queue borrowed tells of others.
    withheld = dict.fromkeys(("ownResourceSeconds", "borrowedResourceSeconds") if question is USAGE else ())
    assert own.items == [row | withheld for row in history.ask(question, namespace="ads").items]
    assert {row["clusterQueue"] for row in own.items} == {"ads"}
