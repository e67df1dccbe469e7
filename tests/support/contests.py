"""Made-up preemptions, each in a ClusterQueue or a cohort of its own, and callers with few rights."""

from history.contract.access import Access
from tests.support.builders import preemption_message

AT = 100
END = 200
RECLAIM = "InCohortReclamation"
FAIR = "InCohortFairSharing"
WHILE_BORROWING = "InCohortReclaimWhileBorrowing"


class Tenant(Access):
    """May list everything in these namespaces, and nothing else."""

    def __init__(self, *namespaces):
        self._namespaces = frozenset(namespaces)

    def namespaces(self, cluster, kind):
        return self._namespaces


class Contest:
    """In the namespace `name`, a Workload is admitted at 10 and, by `preempt`, evicted at AT.

    With `theirs`, the victim's queue and the preemptor's differ and share a cohort. Both are spec fields,
    with `cpu` for the nominal quota. `victim` and `preemptor` are (priority, CPUs).
    """

    def __init__(self, scene, name, ours, theirs=None, victim=(0, 4), preemptor=(10, 2), created=(5, 50)):
        self.scene, self.name = scene, name
        self.ours = self._queue("ours", ours, cohort=theirs is not None)
        self.theirs = self.ours if theirs is None else self._queue("theirs", theirs, cohort=True)
        self.victim = self.workload("victim", created[0], self.theirs, *victim).admit(10, self.theirs.name)
        self.preemptor = self.workload("preemptor", created[1], self.ours, *preemptor)

    def _queue(self, role, spec, cohort):
        spec = {"cohortName": self.name} | spec if cohort else dict(spec)
        quota = {"cpu": spec.pop("cpu", 4)}
        queue = self.scene.cluster_queue(f"{self.name}-{role}", 0, quota, **spec)
        self.scene.local_queue(queue.name, 0, queue.name, namespace=self.name)
        return queue

    def workload(self, name, at, queue, priority, cpu):
        options = {"queue": queue.name, "priority": priority, "requests": {"cpu": cpu}}
        return self.scene.workload(None, at, name=name, namespace=self.name, **options)

    def message(self, reason, paths=True):
        message = preemption_message(self.preemptor, reason, f"/{self.ours.name}", f"/{self.theirs.name}")
        return message if paths else message.partition("; preemptor path")[0]

    def preempt(self, reason="InClusterQueue", paths=True):
        self.victim.preempt(AT, reason=reason, message=self.message(reason, paths)).release(AT + 1)
        return self

    def announce(self, victim, preemptor, reason="InClusterQueue"):
        """Kueue's Event, with the effective priorities that it claims."""
        message = (
            f"{self.message(reason)}; preemptor effective priority: {preemptor} (base: {preemptor}, boost: 0)"
            f"; preemptee effective priority: {victim} (base: {victim}, boost: 0)"
        )
        self.scene.event(self.victim, AT, "Preempted", message, reporter="kueue-admission", series=True)
        return self


def policy(within="Never", reclaim="Never", borrow="Never", threshold=None, **spec):
    limit = {} if threshold is None else {"maxPriorityThreshold": threshold}
    preemption = {"withinClusterQueue": within, "reclaimWithinCohort": reclaim}
    return {"preemption": preemption | {"borrowWithinCohort": {"policy": borrow, **limit}}, **spec}


def cohort(scene, name, at=0, **spec):
    return scene.thing("Cohort", name, at, spec, namespace="")


def finished(scene, cohorts=True):
    """Its lines, running on to END so that the time after the preemptions is watched too."""
    if cohorts:
        cohort(scene, "unused")
    scene.node("clock", at=END)
    return scene.lines()
