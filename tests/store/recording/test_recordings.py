"""The recordings, against Kueue's own account of them."""

from collections import Counter

import pytest

from history.contract.decisions.evictions import EVICTIONS, PREEMPTIONS
from history.contract.objects.timelines import WORKLOAD_TIMELINE
from history.contract.objects.workloads import WORKLOADS
from store.journal.entries import batches
from store.postgres import schema
from tests.support.histories import ALL_RECORDINGS, CANARY, truth

pytestmark = pytest.mark.parametrize("name", [*ALL_RECORDINGS, "features-0.19"])


def counted(name, counter, *labels):
    totals = Counter()
    for row in truth(name)["counters"][counter]:
        if row.get("underlying_cause") and row["reason"] == "Deactivated":
            row["reason"] += "DueTo" + row["underlying_cause"]
        totals[tuple(row[label] for label in labels)] += row["count"]
    return totals


def test_preemptions_equal_kueues_log(recording, name):
    found = recording(name).items(PREEMPTIONS, by="kueue")
    assert Counter(
        (
            f"{each.victim.namespace}/{each.victim.name}",
            f"{each.preemptor.namespace}/{each.preemptor.name}",
            each.preemption_reason,
        )
        for each in found
    ) == Counter((each["victim"], each["preemptor"], each["reason"]) for each in truth(name)["preemptions"])
    assert {(each.preemptor.resolution, each.inferred) for each in found} == {("resolved", False)}
    assert len({each.id for each in found}) == len(found)
    assert Counter((each.preemptor.cluster_queue, each.preemption_reason) for each in found) == counted(
        name, "kueue_preempted_workloads_total", "preempting_cluster_queue", "reason"
    )


def test_evictions_equal_kueues_counters(recording, name):
    found = recording(name).items(EVICTIONS, by="kueue")
    assert Counter((each.victim.cluster_queue, each.reason) for each in found) == counted(
        name, "kueue_evicted_workloads_total", "cluster_queue", "reason"
    )


@pytest.mark.thorough("busy")
def test_timelines_are_causal_and_their_admissions_equal_kueues_counters(recording, name):
    recorded = recording(name)
    workloads = recorded.items(WORKLOADS)
    assert len(workloads) == truth(name)["workloads"]
    admitted, reserved = Counter(), Counter()
    for workload in workloads:
        timeline = recorded.ask(WORKLOAD_TIMELINE, uid=workload.uid)
        # The timeline of a slice is that of its whole job.
        slices = {entry.object.uid for entry in timeline.items if entry.object.kind == "Workload"} - {
            workload.uid
        }
        types = [entry.type for entry in timeline.items if entry.object.uid not in slices]
        times = [entry.at for entry in timeline.items]
        assert times == sorted(times)
        assert timeline.items[0].type == "queued"
        assert [gap.reason for gap in timeline.coverage.gaps] == (
            [] if workload.ended_at else ["after-recording"]
        )
        assert not any(entry.inferred for entry in timeline.items if entry.type != "finished")
        assert types.count("evicted") + types.count("pod-disrupted") == workload.eviction_count
        assert all(types[index + 1] == "evicted" for index, type_ in enumerate(types) if type_ == "preempted")
        whole = [entry.type for entry in timeline.items]
        assert "scheduled" not in whole[: whole.index("admitted") if "admitted" in whole else None]
        assert types.count("quota-reserved") == workload.attempt_count
        admitted[workload.cluster_queue,] += types.count("admitted")
        reserved[workload.cluster_queue,] += types.count("quota-reserved")
    assert +admitted == counted(name, "kueue_admitted_workloads_total", "cluster_queue")
    assert +reserved == counted(name, "kueue_quota_reserved_workloads_total", "cluster_queue")


def test_the_canary_is_in_no_table(recording, name):
    with recording(name).database.reading() as connection:
        for table in schema.metadata.sorted_tables:
            assert CANARY not in str(connection.execute(table.select()).all())
        entries = b"".join(entry.text for batch in batches(connection, "default") for entry in batch)
    assert b"registry.example/" in entries
    for secret in (CANARY, "managedFields", "last-applied", "API_TOKEN"):
        assert secret.encode() not in entries
