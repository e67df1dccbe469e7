"""A filter gives the same pages whether the newest few rows settle it or its candidates do."""

import pytest

from history.contract.objects.pods import PODS
from history.contract.objects.workloads import WORKLOADS
from store.queries.reading import paging
from tests.support.builders import Scene, moment

SELECTORS = ["era=0", "era in (0,2)", "era", "!era", "era!=0", "era=0,team", "was=so", "team=own", "none"]


def paged(recorded, question, **filters):
    names, cursor = [], None
    while True:
        page = recorded.ask(question, limit=2, cursor=cursor, **filters)
        names += [each.name for each in page.items]
        if not (cursor := page.next_cursor):
            return names


@pytest.mark.thorough
def test_candidates_lose_no_match(new_history, monkeypatch):
    scene = Scene()
    for at in range(24):
        job = scene.job(f"job-{at}", at, labels={"era": str(at // 8), "team": "job"} if at % 5 else {})
        labels = {"era": "1", "team": "own", "was": "so"} if at in (1, 2, 3, 12) else {}
        workload = scene.workload(job, at, queue="old" if at < 4 else "main", labels=labels)
        workload.admit(at + 0.5, "first" if at < 4 else "main")
        pod = scene.pod(f"pod-{at}", at + 0.6, owner=job).schedule(at + 0.7, f"node-{at // 6}")
        if at in (0, 1, 2, 20):
            scene.event(pod, at + 1, "BackOff", "Back-off")
            pod.disrupt(40, "DeletionByTaintManager")
            workload.metadata["labels"].pop("was", None)
            workload.evict(50).release(51).edit(52, queueName="main").admit(53)
    recorded = new_history().load_lines(scene.lines())
    filters = [{"label_selector": each} for each in SELECTORS]
    filters += [{"cluster_queue": "first"}, {"local_queue": "old"}, {"node": "node-0"}]
    asked = [(WORKLOADS, each | when) for each in filters for when in ({}, {"until": moment(30)})]
    asked += [(PODS, {"reason": each}) for each in ("BackOff", "DeletionByTaintManager", "None")]
    whole = [[each.name for each in recorded.items(question, **each)] for question, each in asked]
    assert sum(map(bool, whole)) == len(asked) - 3
    monkeypatch.setattr(paging, "_SAMPLE", 1)
    for largest in (0, 12):
        monkeypatch.setattr(paging, "_LARGEST_SAMPLE", largest)
        assert [paged(recorded, question, **each) for question, each in asked] == whole
