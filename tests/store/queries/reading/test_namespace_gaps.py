"""A record that was watched namespace by namespace, of which one was out of sight for a time."""

from history.contract.decisions.evictions import PREEMPTIONS
from history.contract.decisions.why import WORKLOAD_WHY
from history.contract.objects.workloads import WORKLOADS
from history.contract.reports.report import report_to_csv
from history.contract.reports.usage import USAGE
from history.journal.observations import Absence, Observation, Span
from store.maintenance.prune import prune
from store.recording.recorder import record
from tests.support.builders import Scene, moment
from tests.support.commands import run
from tests.support.lives import observed, ref_of
from tests.support.snapshots import in_batches, projections, record_batches

KINDS = ["Workload", "Pod", "Event", "LocalQueue"]


def span(namespace, start, end, **options):
    kinds = KINDS if namespace else ["ClusterQueue", "Cohort", "ResourceFlavor"]
    covered = Span(kinds, moment(start), moment(end), bool(namespace), namespace, **options)
    return Observation("self", moment(end), covered)


def with_shaky_missed_from_100(scene):
    scene.cluster_queue(preemption={"withinClusterQueue": "LowerPriority"})
    for namespace in ("steady", "shaky"):
        scene.local_queue(namespace=namespace)
    spans = [span("", 0, 1000), span("steady", 0, 1000), span("shaky", 0, 100)]
    return [*map(observed, scene.lines()), *spans, span("shaky", 100, 130, missed=True)]


def running(scene, namespace, name="long", at=10, **options):
    return scene.workload(scene.job(name, at - 1, namespace=namespace), at - 1, **options).admit(at)


def test_only_the_namespace_that_is_missed_stops_being_billed_in_any_order(new_history):
    scene = Scene()
    steady, shaky = running(scene, "steady"), running(scene, "shaky")
    observations = with_shaky_missed_from_100(scene)
    recorded, backward = (
        record_batches(new_history(), in_batches(observations, 1)[::step]) for step in (1, -1)
    )
    assert projections(recorded) == projections(backward)

    def billed():
        report = recorded.ask(USAGE, group_by="namespace", resource="cpu", until=moment(1000))
        complete = [line.rpartition(",")[2] for line in report_to_csv(report).splitlines()[1:]]
        return {
            row["namespace"]: (row["resourceSeconds"], each)
            for row, each in zip(report.items, complete, strict=True)
        }

    assert billed() == {"steady": (990, "true"), "shaky": (90, "false")}
    assert recorded.ask(WORKLOAD_WHY, uid=steady.uid, at=moment(500)).coverage.complete
    assert not recorded.ask(WORKLOAD_WHY, uid=shaky.uid, at=moment(500)).coverage.complete
    assert "not watched in namespace shaky" in run("ls", "--database-url", recorded.url).stderr
    assert "in namespace" not in run("ls", "-n", "steady", "--database-url", recorded.url).stderr

    gone = Observation("list", moment(600), Absence(ref_of(shaky), moment(100)))
    record(recorded.database, "default", [gone, span("shaky", 600, 1000)])
    assert billed() == {"steady": (990, "true"), "shaky": (90, "false")}

    with recorded.database.reading() as connection:
        sql = """SELECT namespace, started_at, ended_at FROM reporting.gaps
                 WHERE kind = 'Pod' AND reason = 'unwatched' """
        assert connection.exec_driver_sql(sql).all() == [("shaky", moment(100), moment(600))]

    prune(backward.database, "default", moment(900))
    assert [each.namespace for each in backward.items(WORKLOADS)] == ["steady"]


def test_a_preemption_in_a_namespaces_gap_has_no_verdict_and_one_beside_it_has(new_history):
    scene = Scene()
    for namespace, at in (("steady", 200), ("shaky", 300)):
        victim = running(scene, namespace, "small", priority=5)
        victim.preempt(
            at, by=scene.workload(scene.job("big", at - 1, namespace=namespace), at - 1, priority=1)
        )
    recorded = record_batches(new_history(), [with_shaky_missed_from_100(scene)])
    verdicts = {each.victim.namespace: each.verdict for each in recorded.items(PREEMPTIONS)}
    assert verdicts == {"steady": "violation", "shaky": "undetermined"}


def test_a_namespaces_export_has_its_own_gap_and_no_word_of_another_namespace(new_history, tmp_path):
    scene = Scene()
    running(scene, "steady"), running(scene, "shaky")
    recorded = record_batches(new_history(), [with_shaky_missed_from_100(scene)])
    run("export", tmp_path / "shaky.jsonl", "-n", "shaky", "--database-url", recorded.url)
    assert "steady" not in (tmp_path / "shaky.jsonl").read_text()
    assert [each.state for each in new_history().load(tmp_path / "shaky.jsonl").items(WORKLOADS)] == [
        "unknown"
    ]
