"""The counts that /metrics reads follow the preemptions on record."""

from store.maintenance.prune import prune
from store.maintenance.rebuild import rebuild
from store.queries.metrics import read_metrics
from tests.support.builders import Scene, moment
from tests.support.snapshots import in_any_order


def counts(recorded):
    return sorted(each[1:] for each in read_metrics(recorded.history).preemptions)


def test_counts_are_right_in_any_order_and_after_a_prune_or_a_rebuild(new_history):
    scene = Scene()
    old, urgent = (scene.workload(None, 0, name=name) for name in ("old", "urgent"))
    old.admit(1).preempt(2, by=urgent).release(3).delete(4)
    urgent.admit(3).delete(5)
    victim = scene.workload(None, 9000, name="victim").admit(9001)
    lender = scene.workload(None, 9000, name="lender")
    # An older Kueue names no path, so the preemptor's queue is known only from the preemptor.
    pathless = f"Preempted to accommodate a workload (UID: {lender.uid}) due to reclamation within the cohort"
    victim.preempt(9002, reason="InCohortReclamation", message=pathless).release(9003)
    lender.admit(9003, "lender")
    recorded = in_any_order(new_history, scene.lines())
    reclaimed = "lender", "main", "InCohortReclamation", 1, 1
    assert counts(recorded) == [reclaimed, ("main", "main", "InClusterQueue", 1, 0)]
    prune(recorded.database, "default", moment(8000))
    assert counts(recorded) == [reclaimed]
    rebuild(recorded.database)
    assert counts(recorded) == [reclaimed]
