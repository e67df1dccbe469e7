"""A record of the whole cluster that goes on under a namespace filter."""

import pytest

from history.contract.access import Access
from history.contract.decisions.why import WORKLOAD_WHY
from history.contract.objects.workloads import WORKLOADS
from history.contract.reports.report import report_to_csv
from history.contract.reports.usage import USAGE
from history.journal.filters import both, lets_in
from history.journal.observations import Absence, Observation, Span, left_out_by
from history.kubernetes.rules import Rules
from store.queries.catalog import History
from store.recording.recorder import record
from tests.support.builders import Scene, exact_stamp, moment
from tests.support.commands import run
from tests.support.files import as_lines, feed
from tests.support.lives import observed, ref_of
from tests.support.snapshots import in_batches, projections, record_batches

KINDS = ["Workload", "Pod", "Event", "ClusterQueue", "LocalQueue", "Cohort", "ResourceFlavor"]


def watched(start, end, only=""):
    spans = [Span(KINDS, moment(start), moment(end), bool(only))]
    spans += [left_out_by(only, KINDS[:3], moment(start), moment(end))] if only else []
    return [Observation("self", moment(end), each) for each in spans]


def two_running():
    scene = Scene()
    scene.cluster_queue()
    for name in ("lab", "prod"):
        scene.local_queue(namespace=name)
    return scene, *(scene.workload(scene.job("a", 9, namespace=n), 9).admit(10) for n in ("lab", "prod"))


def billed(recorded, until=1000):
    report = recorded.ask(USAGE, group_by="namespace", resource="cpu", until=moment(until))
    return {row["namespace"]: row["resourceSeconds"] for row in report.items}


class Lab(Access):
    def namespaces(self, cluster, kind):
        return frozenset(["lab"])


@pytest.mark.parametrize(
    ("only", "expected"),
    [("", "a ab b"), ("a*", "a ab"), ("!ab a*", "a"), (both("a*", "*b"), "ab"), (both("", "b"), "b")],
)
def test_a_filter_lets_in_what_its_options_do(only, expected):
    assert [name for name in ("a", "ab", "b") if lets_in(only, name)] == expected.split()


def test_what_is_left_out_is_unknown_in_any_order_until_it_is_let_in_again(new_history, tmp_path):
    scene, lab, prod = two_running()
    observations = [*map(observed, scene.lines()), *watched(0, 100), *watched(100, 1000, "!pro*")]
    recorded, backward = (record_batches(new_history(), in_batches(observations, 3)[::s]) for s in (1, -1))
    assert projections(recorded) == projections(backward)
    assert billed(recorded) == {"lab": 990, "prod": 90}
    report = recorded.ask(USAGE, group_by="namespace", resource="cpu", until=moment(1000))
    assert [line.rpartition(",")[2] for line in report_to_csv(report).splitlines()[1:]] == ["true", "false"]
    gaps = {
        each: recorded.ask(WORKLOAD_WHY, uid=each.uid, at=moment(500)).coverage.gaps for each in (lab, prod)
    }
    assert [(gap.start, gap.reason, gap.namespace) for gap in gaps[prod]] == [
        (moment(100), "excluded", "prod")
    ]
    assert not gaps[lab]
    assert (
        "a filter left out namespace prod" in run("ls", "-n", "prod", "--database-url", recorded.url).stderr
    )
    assert "prod" not in repr(History(recorded.database, Lab()).ask(WORKLOADS, WORKLOADS.query()))

    for name, seconds in (("lab", 990), ("prod", 90)):
        run("export", tmp_path / name, "-n", name, "--database-url", recorded.url)
        assert billed(new_history().load(tmp_path / name)) == {name: seconds}
    assert "!pro" not in (tmp_path / "lab").read_text()

    record(recorded.database, "default", watched(1002, 1002))
    assert {each.state for each in recorded.items(WORKLOADS)} == {"admitted"}
    gone = Observation("list", moment(1002), Absence(ref_of(prod)))
    record(backward.database, "default", [gone, *watched(1002, 2000)])
    assert billed(backward, 2000) == {"lab": 1990, "prod": 90}


@pytest.mark.parametrize("source", ["filtered file", "file of one namespace", "filtered export"])
def test_a_filtered_import_does_not_vouch_for_what_it_leaves_out(new_history, tmp_path, source):
    scene, _, _ = two_running()
    earlier = [*map(observed, scene.lines()), *watched(0, 100)]
    recorded, later, rules = (
        record_batches(new_history(), [earlier]),
        Scene(),
        Rules(only_namespaces=("lab",)),
    )
    if source == "filtered export":
        whole = record_batches(new_history(), [[*earlier, *watched(100, 1000)]])
        run("export", tmp_path / "all", "--database-url", whole.url)
        data = (tmp_path / "all").read_bytes()
    else:
        later.workload(None, 500, name="new", namespace="lab")
        if source == "filtered file":
            later.workload(None, 500, name="new", namespace="other")
            later.cluster_queue(name="second", at=500)
        else:
            rules = Rules()
        mark = {"kind": "Workload", "apiVersion": "kueue.x-k8s.io/v1beta2", "metadata": {}}
        marks = [
            {"observedAt": exact_stamp(at), "type": "BOOKMARK", "object": mark} for at in range(90, 1001, 10)
        ]
        lines = [*later.lines(), *marks]
        for number, line in enumerate(later.lines()):
            line["object"]["metadata"]["uid"] = f"later-{number}"
        data = as_lines(sorted(lines, key=lambda line: line["observedAt"]))
    feed(recorded, data, rules)
    assert billed(recorded) == {"lab": 990, "prod": 90}
