import json
from collections import Counter
from datetime import datetime, timedelta

import pytest
from msgspec.structs import replace

from api.web.document.rendering import render_document
from history.contract.decisions.admissions import ADMISSIONS
from history.contract.objects.changes import CONFIG_CHANGES
from history.contract.reports.audit import AUDIT
from history.contract.reports.cost import COST
from history.contract.reports.fairness import FAIRNESS
from history.contract.reports.goodput import GOODPUT
from history.contract.reports.preemptions import PREEMPTION_REPORT
from history.contract.reports.waits import WAITS
from history.errors import ForbiddenError, UnavailableError, UsageError
from store.queries.audit import evidence
from store.queries.catalog import History
from store.queries.verdicts.storing import store_verdicts
from tests.support.accounts import Teams, Tenant, totals
from tests.support.builders import moment
from tests.support.histories import watch_lines

RATES = "resource,price,borrowed,currency\nnvidia.com/gpu,250,100,USD"
STARVED = "- {clusterQueue: starved, maxStarved: %s}"


@pytest.mark.parametrize("name", ["busy-0.19", "stories-0.19"])
@pytest.mark.thorough("busy")
def test_every_figure_is_its_reports(recording, name):
    history, by_queue = recording(name), "cluster,clusterQueue"
    store_verdicts(history.database, "default")
    audit = history.ask(AUDIT, rates=RATES)
    assert audit.fairness.items == history.ask(FAIRNESS).items
    assert audit.fairness.episodes == history.ask(FAIRNESS).episodes
    assert audit.waits.items == history.ask(WAITS, group_by=by_queue).items
    assert audit.goodput.items == history.ask(GOODPUT, group_by=by_queue).items
    assert audit.cost.items == history.ask(COST, group_by=by_queue, rates=RATES).items
    preempted = totals(history.ask(PREEMPTION_REPORT), "consistent", "victimClusterQueue")
    assert +Counter({each.cluster_queue: each.preemptions.consistent for each in audit.queues}) == preempted
    if name == "stories-0.19":
        admitted = Counter(each.cluster_queue for each in history.items(ADMISSIONS, verdict="consistent"))
        assert +Counter({each.cluster_queue: each.admissions.consistent for each in audit.queues}) == admitted

    starved = totals(history.ask(FAIRNESS, group_by="clusterQueue"), "starvedSeconds", "clusterQueue")
    assert {each.cluster_queue: each.starved_seconds for each in audit.queues} == pytest.approx(starved)
    p90 = {row["clusterQueue"]: row["toAdmissionP90Seconds"] for row in audit.waits.items}
    for each in audit.results:
        if each.objective.measure == "wait":
            assert each.measured == pytest.approx(p90.get(each.cluster_queue), abs=2e-6)
    edits = [each for each in audit.changes if each.change.type == "edited"]
    listed = history.items(CONFIG_CHANGES, kind="ClusterQueue")[::-1]
    assert [each.change for each in edits if each.change.kind == "ClusterQueue"] == [
        each for each in listed if each.type == "edited"
    ]
    for each, side in ((one, side) for one in edits for side in (one.before, one.after)):
        rows = history.ask(
            WAITS, since=side.since, until=side.until, cluster_queue=each.cluster_queues[0]
        ).items
        figures = [rows[0][name] for name in ("admitted", "toAdmissionMedianSeconds")] if rows else [0, None]
        assert [side.admitted, side.median_seconds] == pytest.approx(figures, abs=2e-6)
    assert replace(history.ask(AUDIT, rates=RATES), made_at=audit.made_at) == audit


def test_a_hole_makes_what_was_met_inconclusive(recording, new_history):
    whole = recording("stories-0.19")
    store_verdicts(whole.database, "default")
    assert whole.ask(AUDIT, objectives=STARVED % "10s").conclusion == "breached"
    met = whole.ask(AUDIT, objectives=STARVED % "60s")
    assert met.conclusion == "met"
    unfinished = whole.ask(AUDIT, objectives=STARVED % "60s", until=met.until + timedelta(days=900))
    assert (unfinished.conclusion, unfinished.coverage.gaps[0].end) == ("inconclusive", unfinished.until)
    with pytest.raises(ForbiddenError):
        History(whole.database, Tenant("starved")).ask(AUDIT, AUDIT.query())

    start, cut = met.fairness.episodes[0].start, new_history()
    hole = start + timedelta(seconds=2), start + timedelta(seconds=30)
    lines = [
        (datetime.fromisoformat(json.loads(line)["observedAt"]), line) for line in watch_lines("stories-0.19")
    ]
    cut.load_lines([line for at, line in lines if not hole[0] <= at < hole[1]])
    audit = cut.ask(AUDIT, objectives="minCoverage: 0\nobjectives:\n" + STARVED % "60s")
    assert audit.conclusion == "inconclusive"
    assert "Gaps in the period" in render_document(audit)


def test_a_violation_is_shown_with_its_evidence_whether_or_not_it_was_stored(new_history, monkeypatch):
    scene = Teams()
    scene.team("a", gpus=4, cohort=None)
    scene.thing("ResourceFlavor", "default", 0, {}, namespace="")
    for at, name in ((100, "first"), (200, "<script>")):
        scene.submit("a", at - 5, 3, name=name).admit(at, "a")
    history = new_history().load_lines(scene.ending(300))
    audit = history.ask(AUDIT)
    assert audit.findings[0].text.startswith("Kueue broke its own rules")
    assert "a/&lt;script&gt; was given quota" in render_document(audit)

    server = History(history.database, time_limit=30)
    monkeypatch.setattr(evidence, "_MOST_UNJUDGED", 1)
    with pytest.raises(UnavailableError, match="judge"):
        server.ask(AUDIT, AUDIT.query())
    store_verdicts(history.database, "default")
    assert replace(server.ask(AUDIT, AUDIT.query()), made_at=audit.made_at) == audit

    calm = {"until": moment(150), "objectives": "minCoverage: 0\nobjectives: [maxStarved: 1h]"}
    assert history.ask(AUDIT, **calm).conclusion == "met"
    with history.database.writing() as connection:
        connection.exec_driver_sql("INSERT INTO set_aside VALUES (3, %s, 'default')", (moment(95),))
    hidden = history.ask(AUDIT, **calm)
    assert (hidden.conclusion, hidden.records[0].set_aside[0].seq) == ("inconclusive", 3)


def test_a_later_cluster_has_a_gap_and_one_file_of_objectives_serves_each_cluster(new_history):
    history = new_history()
    for cluster, start in (("old", 0), ("new", 60)):
        scene = Teams()
        scene.thing("ClusterQueue", cluster, start, {}, namespace="")
        history.load_lines(scene.ending(100), cluster=cluster)
    audit = history.ask(AUDIT)
    late = [(gap.cluster, gap.end) for gap in audit.coverage.gaps if gap.reason == "before-recording"]
    assert (audit.conclusion, late) == ("inconclusive", [("new", moment(60))])

    both = "- {clusterQueue: old, maxStarved: 1h}\n- {clusterQueue: new, maxStarved: 1h}"
    notes = [each.text for each in history.ask(AUDIT, cluster="old", objectives=both).findings]
    assert any('"new"' in each and "applied to no queue" in each for each in notes)
    with pytest.raises(UsageError, match="no ClusterQueue named 'neww'"):
        history.ask(AUDIT, cluster="old", objectives=both.replace("new", "neww"))
