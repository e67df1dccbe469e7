"""What each story in the recordings' README used, against Kueue's account and against the raw watch."""

import json
from collections import Counter
from datetime import datetime
from functools import cache

import pytest

from history.contract.reports.usage import USAGE
from history.kubernetes.quantities import parse_quantity
from tests.support.accounts import GPU, totals
from tests.support.histories import STORIES, truth, watch_lines

pytestmark = pytest.mark.parametrize("name", STORIES)

# Kueue's timestamps are whole seconds, and it counts a queue's usage a moment late.
SLACK_SECONDS = 1.2


def held_by(workload, resource):
    status = workload.get("status", {})
    finished = any(
        each["type"] == "Finished" and each["status"] == "True" for each in status.get("conditions", ())
    )
    if finished or not workload["spec"].get("active", True) or "admission" not in status:
        return 0
    done = {each["name"]: each["count"] for each in status.get("reclaimablePods", ())}
    wanted = {each["name"]: each["count"] for each in workload["spec"]["podSets"]}
    return sum(
        parse_quantity(each["resourceUsage"].get(resource, 0))
        * min(1, (wanted[each["name"]] - done.get(each["name"], 0)) / each["count"])
        for each in status["admission"]["podSetAssignments"]
    )


@cache
def integrated(name, resource):
    """By Workload's name: each version's amount, for as long as it was the newest. Then its largest."""
    last, sums, peaks = {}, Counter(), Counter()
    for line in map(json.loads, watch_lines(name)):
        at, workload = datetime.fromisoformat(line["observedAt"]), line["object"]
        if workload["kind"] == "Workload":
            key = workload["metadata"]["namespace"], workload["metadata"]["name"]
            since, amount = last.get(key, (at, 0))
            sums[key] += amount * (at - since).total_seconds()
            last[key] = at, 0 if line["type"] == "DELETED" else held_by(workload, resource)
            peaks[key] = max(peaks[key], last[key][1])
    for key, (since, amount) in last.items():
        sums[key] += amount * (at - since).total_seconds()
    return +sums, peaks


@pytest.mark.parametrize("resource", ["cpu", GPU])
def test_each_workload_used_what_its_versions_held(recording, name, resource):
    report = recording(name).ask(USAGE, resource=resource, group_by="workload")
    found = totals(report, "resourceSeconds", "namespace", "workload")
    sums, peaks = integrated(name, resource)
    assert found == {key: pytest.approx(each, abs=SLACK_SECONDS * peaks[key]) for key, each in sums.items()}
    never_admitted = ("job-too-big", "job-withdrawn")
    assert not [workload for _, workload in found if workload.startswith(never_admitted)]


def test_each_queues_gpu_seconds_are_kueues_own(recording, name):
    report = recording(name).ask(USAGE, resource=GPU, group_by="clusterQueue,workload")
    _, peaks = integrated(name, GPU)
    slack = Counter()
    for row in report.items:
        slack[row["clusterQueue"]] += SLACK_SECONDS * peaks[row["namespace"], row["workload"]]
    assert totals(report, "resourceSeconds", "clusterQueue") == {
        queue: pytest.approx(each, abs=slack[queue])
        for queue, each in truth(name)["reservedGpuSeconds"].items()
    }
