"""The timelines and the usage of the stories in features-0.19. Their explanations are in why/."""

from collections import Counter
from datetime import datetime

import pytest

from history.contract.objects.topology import Domain
from history.contract.objects.workloads import WORKLOAD_PHASES, WORKLOADS
from history.contract.reports.usage import USAGE
from tests.support.accounts import GPU, totals
from tests.support.commands import run
from tests.support.histories import RECORDINGS, truth
from tests.support.pages import read, reader_of
from tests.support.reservations import reserved_seconds

NAME = "features-0.19"
STARTS = "quota-reserved admitted scheduled running"
PLACED = "quota-reserved admitted TopologyAssigned scheduled running"


@pytest.fixture
def features(recording):
    return recording(NAME)


@pytest.mark.parametrize(
    ("job", "steps"),
    [
        ("frag/whole-rack", f"queued pending {PLACED} finished"),
        ("room/small", f"queued {PLACED} preempted evicted requeued pending {PLACED} finished"),
        ("swap/ring", f"queued {PLACED} NodeFailed NodeReplaced finished"),
        ("nospare/ring", f"queued {PLACED} NodeFailed evicted requeued pending"),
        (
            "elastic/grow",
            f"queued {STARTS} ResizeRequested pending quota-reserved admitted WorkloadSliceReplaced "
            "scheduled running finished",
        ),
        ("sweep/trial-2", f"queued pending {STARTS} finished"),
        ("afs/heavy-2", f"queued pending {STARTS} finished"),
        ("halves/two", f"queued pending {STARTS} finished"),
        ("guest/small", f"queued pending pending {STARTS} finished"),
        (
            "recover/long",
            f"queued {STARTS} pod-disrupted unschedulable evicted requeued "
            "quota-reserved admitted unschedulable",
        ),
        ("slow/checkpointing", f"queued {STARTS} preempted evicted requeued pending {STARTS} finished"),
    ],
)
def test_the_timeline_of_each_story(features, job, steps):
    told = [each.reason if each.type == "event" else each.type for each in features.timeline(job)]
    assert " ".join(each for each in told if each != "QuotaReturned") == steps


@pytest.mark.parametrize("resource", ["cpu", GPU])
def test_each_job_is_one_row_of_usage_with_what_it_had_reserved(features, resource):
    rows = features.ask(USAGE, group_by="workload", resource=resource).items
    found = {(each["namespace"], each["ownerName"]): each["resourceSeconds"] for each in rows}
    assert len(found) == len(rows)
    expected = reserved_seconds(RECORDINGS / NAME / "watch.jsonl.xz", resource)
    # One reservation of 2 is stamped in the second before the one in which it was seen.
    assert found == pytest.approx(expected, abs=2.1)


def test_gpu_seconds_are_kueues_own_with_halves_as_whole_ones_and_no_excluded_resource(features):
    found = totals(features.ask(USAGE, resource=GPU), "resourceSeconds", "clusterQueue")
    # Kueue's figure is from each queue's status, which it writes a second after a release.
    lag = Counter()
    for each in features.items(WORKLOADS):
        lag[each.cluster_queue] += each.requests.get(GPU, 0) * each.attempt_count
    expected = truth(NAME)["reservedGpuSeconds"]
    assert found == {
        queue: pytest.approx(seconds, abs=1.05 * lag[queue]) for queue, seconds in expected.items()
    }
    assert {each["resource"] for each in features.ask(USAGE, namespace="halves").items} == {
        "cpu",
        "memory",
        GPU,
    }


def test_time_without_quota_and_finished_workloads_are_kueues_own(features):
    end, pending = datetime.fromisoformat(truth(NAME)["to"]), Counter()
    for each in features.items(WORKLOAD_PHASES):
        for phase in (phase for phase in each.phases if phase.state == "pending"):
            pending[each.workload.namespace] += ((phase.ended_at or end) - phase.started_at).total_seconds()
    finished = Counter(each.namespace for each in features.items(WORKLOADS, state="finished"))
    for namespace, expected in truth(NAME)["namespaces"].items():
        assert pending[namespace] == pytest.approx(expected["pendingSeconds"], abs=1.1), namespace
        assert finished[namespace] == expected["finished"]


def test_an_attempt_has_its_domains_and_the_nodes_that_failed_under_it(features):
    [swapped], [evicted] = (features.workload(each).attempts for each in ("swap/ring", "nospare/ring"))
    rack, host = "example.com/rack", "kubernetes.io/hostname"
    assert swapped.domains == [Domain("main", {rack: "r0", host: f"swap-r0-n{n}"}, 1) for n in (1, 2)]
    assert [(each.node, each.replacements) for each in swapped.failed_nodes] == [
        ("swap-r0-n0", ["swap-r0-n2"])
    ]
    assert [(each.node, each.replacements) for each in evicted.failed_nodes] == [("nospare-r0-n0", [])]
    assert (swapped.ending, evicted.ending, evicted.reason) == ("succeeded", "evicted", "NodeFailures")
    assert features.workload("elastic/grow").attempts[0].domains == []


def test_the_command_and_the_page_show_the_placement(features):
    printed = run("timeline", "swap/ring", "--database-url", features.url).stdout
    with reader_of(features) as client:
        page = read(client, f"/workloads/{features.find('swap/ring').uid}").text
    for text in (printed, page):
        assert "Placed in rack r0; nodes swap-r0-n0, swap-r0-n1" in text
        assert "swap-r0-n0 failed, replaced by swap-r0-n2" in text
