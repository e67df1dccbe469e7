"""Verdicts on what a real Kueue did, and on the same recordings with the rules changed under it."""

import json
import lzma
import re
from contextlib import closing

import pytest
from sqlalchemy import event

from history.contract.decisions.evictions import EVICTIONS, PREEMPTIONS
from history.contract.reports.preemptions import PREEMPTION_REPORT
from store.postgres.database import Database
from store.queries.catalog import History
from tests.support.histories import ALL_RECORDINGS, RECORDINGS, STORIES, truth, watch_lines

HIGH = 1_000_000


def preemptions(history):
    return history.items(PREEMPTIONS, by="kueue")


def edited(recording, edit):
    """Without Pods and Jobs, which verdicts do not read and which take most of the time to load."""
    for text in watch_lines(recording):
        line = json.loads(text)
        thing = line["object"]
        if thing["kind"] not in ("Pod", "Job", "Event") or thing.get("reason", "").startswith("Preempted"):
            edit(thing)
            yield line


@pytest.mark.parametrize("name", ALL_RECORDINGS)
def test_a_real_kueue_is_never_accused_and_seldom_doubted(recording, name):
    found = preemptions(recording(name))
    verdicts = [each.verdict for each in found]
    assert len(verdicts) == len(truth(name)["preemptions"])
    assert "violation" not in verdicts
    assert verdicts.count("consistent") >= 0.95 * len(verdicts)
    for each in found:
        evidence = " ".join(check.evidence for check in each.checks)
        assert not any(
            text in evidence for one in (each.victim, each.preemptor) for text in (one.uid, one.label)
        )


def test_only_kueues_preemptions_have_a_verdict(recording):
    evictions = recording("stories-0.19").items(EVICTIONS)
    judged = {(each.by, each.reason) for each in evictions if each.verdict or each.checks}
    assert judged == {("kueue", "Preempted")}


@pytest.mark.parametrize("name", ALL_RECORDINGS)
@pytest.mark.thorough("busy")
def test_under_the_policy_never_every_preemption_is_a_violation(new_history, name):
    def forbid(thing):
        if thing["kind"] == "ClusterQueue":
            thing["spec"]["preemption"].update(withinClusterQueue="Never", reclaimWithinCohort="Never")

    verdicts = [each.verdict for each in preemptions(new_history().load_lines(edited(name, forbid)))]
    assert verdicts == ["violation"] * len(truth(name)["preemptions"])


@pytest.mark.parametrize(
    ("name", "in_events"),
    [
        ("stories-0.10", False),
        *((name, each) for name in ("stories-0.19", "busy-0.19") for each in (True, False)),
    ],
)
@pytest.mark.thorough("busy")
def test_a_victim_raised_above_its_preemptor_is_a_violation(new_history, name, in_events):
    real = truth(name)["preemptions"]
    raised = {each["victim"] for each in real} - {each["preemptor"] for each in real}

    def label(thing):
        return f"{thing.get('namespace')}/{thing['name']}"

    def promote(thing):
        if thing["kind"] == "Workload" and label(thing["metadata"]) in raised:
            thing["spec"]["priority"] = HIGH
        elif thing["kind"] == "Event" and in_events:
            named = re.match(r"Preempted workload (\S+)", thing["message"])
            if (named[1] if named else label(thing["involvedObject"])) in raised:
                claim = f"preemptee effective priority: {HIGH} (base: {HIGH}"
                thing["message"] = re.sub(
                    r"preemptee effective priority: \d+ \(base: \d+", claim, thing["message"]
                )

    found = preemptions(new_history().load_lines(edited(name, promote)))
    # Every queue that reclaims does so from any priority.
    expected = {
        each.id
        for each in found
        if f"{each.victim.namespace}/{each.victim.name}" in raised
        and each.preemption_reason != "InCohortReclamation"
    }
    assert len(expected) >= 10
    assert {each.id for each in found if each.verdict == "violation"} == expected


@pytest.mark.parametrize("name", STORIES)
def test_a_dump_alone_accuses_nobody(new_history, tmp_path, name):
    dump = json.loads(lzma.decompress((RECORDINGS / name / "final-list.json.xz").read_bytes()))
    for thing in dump["items"]:
        if thing["kind"] == "ClusterQueue":
            thing["spec"].pop("preemption")
    (tmp_path / "dump.json").write_text(json.dumps(dump))
    found = preemptions(new_history().load(tmp_path / "dump.json"))
    assert [each.verdict for each in found] == ["undetermined"] * 14


@pytest.mark.thorough
def test_the_number_of_queries_does_not_grow_with_the_preemptions(recording):
    history = recording("fair-0.19")
    statements = []

    def count(connection, _record, _proxy):
        class Counting(connection.cursor_factory):
            def execute(self, query, *arguments, **options):
                statements.append(query)
                return super().execute(query, *arguments, **options)

        connection.cursor_factory = Counting

    database = Database(history.url)
    event.listen(database.engine, "checkout", count)
    with closing(database):
        report = History(database).ask(PREEMPTION_REPORT, PREEMPTION_REPORT.query())
    assert report.totals.preemptions == 149
    assert 5 < len(statements) < 25
