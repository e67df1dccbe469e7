"""What a consumer of the feed does, and what it should end up with."""

from collections import Counter, defaultdict

import msgspec

from history.contract.objects.pods import PODS
from history.contract.objects.timelines import POD_TIMELINE, WORKLOAD_TIMELINE, Entry
from history.contract.objects.workloads import WORKLOADS
from history.contract.record.feed import FEED
from tests.support.builders import Scene

_PARTIES = ("object", "preemptor", "victim")


class Consumer:
    """Reads on from its cursor, and applies corrections and retractions."""

    def __init__(self, recorded, after=None, **filters):
        self.recorded, self.cursor, self.filters = recorded, after, filters
        self.events, self.standing = [], {}

    def read(self):
        """Returns the new events."""
        start = len(self.events)
        while True:
            page = self.recorded.ask(FEED, after=self.cursor, limit=1000, **self.filters)
            self.cursor = page.last_cursor
            self.events += page.items
            if not page.next_cursor:
                break
        for event in self.events[start:]:
            self.standing.pop(event.replaces, None)
            if not event.retracts:
                self.standing[event.id] = event.data
        return self.events[start:]

    def lives(self):
        steps = defaultdict(Counter)
        for step in self.standing.values():
            steps[step.subject.uid][_essence(step)] += 1
        return dict(steps)


def timelines(recorded):
    """In the form of `Consumer.lives`: of each Workload, and of each Pod that has none."""
    found = {}
    for workload in recorded.items(WORKLOADS):
        entries = recorded.items(WORKLOAD_TIMELINE, uid=workload.uid)
        # A job's slices and variants share one, and the oldest of them stands for it.
        first = next((each.object.uid for each in entries if each.type == "queued"), workload.uid)
        found[first] = entries
    for pod in recorded.items(PODS):
        if not pod.workload:
            found[pod.uid] = recorded.items(POD_TIMELINE, uid=pod.uid)
    return {uid: Counter(map(_essence, entries)) for uid, entries in found.items() if entries}


def _essence(entry):
    """All of it, less what a timeline's references tell of later times."""
    fields = {name: getattr(entry, name) for name in Entry.__struct_fields__}
    for name in _PARTIES:
        if party := fields[name]:
            later = {"cluster_queue": None, "priority": None} if name == "object" else {}
            fields[name] = msgspec.structs.replace(party, deleted_at=None, **later)
    return msgspec.json.encode(fields)


def thirds(lines):
    return [lines[index * len(lines) // 3 : (index + 1) * len(lines) // 3] for index in range(3)]


def preemption_scene():
    """`research/train` is preempted at 10 s by `prod/hotfix`, runs again and succeeds at 40 s."""
    scene = Scene()
    scene.cluster_queue()
    for namespace in ("research", "prod"):
        scene.local_queue(namespace=namespace)
    job = scene.job("train", 1, namespace="research", labels={"team": "vision"})
    victim = scene.workload(job, 1).admit(2)
    scene.pod("train-0", 2, owner=job).schedule(3).run(4).delete(11)
    preemptor = scene.workload(scene.job("hotfix", 9, namespace="prod"), 9, priority=100).wait(9)
    victim.preempt(10, preemptor).release(11)
    preemptor.admit(12).finish(20)
    victim.admit(21).finish(40).delete(50)
    scene.victim, scene.preemptor, scene.victims_job = victim, preemptor, job
    return scene
