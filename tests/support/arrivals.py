"""Made-up queues and arrivals for a replay, with no database. Times are seconds after START."""

import random
from math import inf

import msgspec

from history.admission.record.sweep import Sweep
from history.kubernetes.objects import Workload
from history.lifecycle.revisions import Revision
from history.replay.arrivals import RecordedAttempt, RecordedWorkload, arrival_of
from history.replay.experiment import Experiment
from history.replay.requests import Requests
from history.replay.timings import Delays
from tests.support.builders import KUEUE, START, moment, stamp

ORIGIN = START.timestamp()


def queue_spec(flavors, cohort=None, **spec):
    """`flavors` have a quota of CPUs each, or (nominal, borrowingLimit, lendingLimit)."""
    listed = []
    for flavor, quota in flavors.items():
        fields = "nominalQuota", "borrowingLimit", "lendingLimit"
        given = dict(zip(fields, quota if isinstance(quota, tuple) else (quota,), strict=False))
        resources = [
            {"name": name, **{field: each * scale for field, each in given.items() if each is not None}}
            for name, scale in (("cpu", 1), ("memory", 2))
        ]
        listed.append({"name": flavor, "resources": resources})
    groups = [{"coveredResources": ["cpu", "memory"], "flavors": listed}]
    return {"resourceGroups": groups, **({"cohortName": cohort} if cohort else {}), **spec}


def manifest(kind, name, spec, version="v1beta2"):
    return {"apiVersion": KUEUE + version, "kind": kind, "metadata": {"name": name}, "spec": spec}


class Month:
    def __init__(self, **settings):
        self.revisions, self.jobs = [], []
        self.put("KueueSettings", "config", {"configVersion": f"config.{KUEUE}v1beta2", **settings})
        for flavor in ("a", "b"):
            self.put("ResourceFlavor", flavor, {})

    def put(self, kind, name, spec, at=-1, namespace=""):
        earlier = [each for each in self.revisions if (each.kind, each.name) == (kind, name)]
        for each in earlier[-1:]:
            each.ended_at = moment(at)
        named = f"{kind}/{name}", kind, namespace, name, len(earlier) + 1
        self.revisions.append(Revision(*named, moment(at), None, False, "", None, spec, {}, {}, {}))
        self.revisions.sort(key=lambda each: each.started_at)

    def queue(self, name="main", flavors=4, cohort=None, at=-1, **spec):
        self.put(
            "ClusterQueue",
            name,
            queue_spec(flavors if isinstance(flavors, dict) else {"a": flavors}, cohort, **spec),
            at,
        )
        if at < 0:
            self.put("LocalQueue", name, {"clusterQueue": name}, namespace="team")
        return self

    def job(self, at, *attempts, cpu=4, memory=0, queue="main", priority=0, end=None, pod_set=None, **rows):
        """`attempts` are from `ran`. It succeeds with the last, unless it has an `end`: (at, outcome)."""
        uid = f"job-{len(self.jobs):03}"
        resources = {"requests": {"cpu": cpu, "memory": memory}}
        pods = {"template": {"spec": {"containers": [{"resources": resources}]}}, **(pod_set or {})}
        metadata = {"name": uid, "uid": uid, "namespace": "team", "creationTimestamp": stamp(at)}
        spec = {"queueName": queue, "priority": priority, "podSets": [pods]}
        state = msgspec.convert({"metadata": metadata, "spec": spec}, Workload)
        ended_at, outcome = (ORIGIN + end[0], end[1]) if end else (attempts[-1].ended_at, "succeeded")
        attempts = [each._replace(queue=queue) for each in attempts]
        self.jobs.append(
            (state, RecordedWorkload(uid, queue, ORIGIN + at, ended_at, outcome, attempts=attempts, **rows))
        )
        return self.jobs[-1][1]

    def setups(self, revisions=None):
        return Sweep(revisions or self.revisions, ())

    def experiment(self, since=0, until=1000, **pace):
        requests = Requests(self.setups().advance(moment(until)).configuration)
        for state, recorded in self.jobs:
            recorded.requests = [(-inf, requests.of(state)), *recorded.requests[1:]]
        arrivals = [arrival_of(each, ORIGIN + since, ORIGIN + until) for _, each in self.jobs]
        return Experiment(arrivals, moment(since), moment(until), Delays(**pace))

    def replay(self, revisions=None, **options):
        """The totals of the run that keeps the recorded times, by (queue, figure), for CPUs."""
        curves = self.experiment(**options).run(self.setups(revisions), 0).curves
        return {key[:2]: round(float(curve[-1]), 3) for key, curve in curves.items() if key[2] != "memory"}


def ran(reserved, ended, start=0, evicted=inf, reason=""):
    """With a `start` of None, no Pod ran."""
    started_at = ORIGIN + reserved + (start or 0)
    return RecordedAttempt(
        "", ORIGIN + reserved, started_at, start is not None, ORIGIN + evicted, reason, ORIGIN + ended
    )


def random_month(seed, jobs=25):
    """Any tree, limits and policies, and more work than there is quota for."""
    draw = random.Random(seed)
    month = Month(**({"fairSharing": {}} if draw.random() < 0.4 else {}))
    for cohort in ("left", "right"):
        quota = queue_spec({"a": (draw.choice((0, 2)), draw.choice((None, 3)), draw.choice((None, 4)))})
        month.put("Cohort", cohort, {"parentName": "top", **(quota if draw.random() < 0.5 else {})})
    queues = [f"q{number}" for number in range(draw.randint(2, 4))]
    for name in queues:
        flavors = {
            flavor: (nominal, draw.choice((None, None, 2)), draw.choice((None, None, nominal // 2)))
            for flavor in draw.sample("ab", draw.randint(1, 2))
            for nominal in [draw.randint(0, 6)]
        }
        reclaims = draw.choice(("Never", "LowerPriority", "Any"))
        preemption = {
            "withinClusterQueue": draw.choice(("Never", "LowerPriority", "LowerOrNewerEqualPriority")),
            "reclaimWithinCohort": reclaims,
            "borrowWithinCohort": {
                "policy": "Never" if reclaims == "Never" else draw.choice(("Never", "Never", "LowerPriority"))
            },
        }
        month.queue(
            name,
            flavors,
            draw.choice(("left", "right", "top")),
            preemption=preemption,
            queueingStrategy=draw.choice(("StrictFIFO", *["BestEffortFIFO"] * 4)),
            flavorFungibility={
                name: draw.choice(("MayStopSearch", "TryNextFlavor"))
                for name in ("whenCanBorrow", "whenCanPreempt")
            },
            fairSharing={"weight": draw.choice((0, 1, 1, 3))},
        )
    for _ in range(jobs):
        at, count = draw.uniform(0, 100), draw.randint(1, 2)
        month.job(
            at,
            ran(at, at + 1, evicted=at + 0.5, reason="Preempted"),
            ran(at + 1, at + draw.uniform(5, 60), start=1),
            cpu=draw.randint(1, 3),
            memory=draw.randint(0, 6),
            queue=draw.choice(queues),
            priority=draw.randint(0, 2),
            pod_set={"count": count, "minCount": draw.randint(1, count)},
        )
    return month
