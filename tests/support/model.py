"""Snapshots of made-up clusters, with no database."""

from collections import defaultdict

import msgspec

from history.admission.record.sweep import BoundPod, Sweep
from history.journal.observations import Observation
from history.kubernetes.objects import Config, Pod, Workload
from history.kubernetes.quantities import pod_requests
from history.kubernetes.rules import Rules
from history.kubernetes.trimming.trimmer import Trimmer
from history.lifecycle.life import Life
from history.lifecycle.revisions import revisions_of
from tests.support.builders import KUEUE, Scene, Thing, moment

HOSTNAME = "kubernetes.io/hostname"
_GROUPS = {"Lease": "coordination.k8s.io/v1", "Topology": f"{KUEUE}v1beta2", "RuntimeClass": "node.k8s.io/v1"}


def observations_in(lines):
    """A list for each object."""
    trimmer, seen = Trimmer(Rules()), defaultdict(list)
    for line in lines:
        thing = line["object"]
        kind = trimmer.kind_of(_GROUPS.get(thing["kind"], thing["apiVersion"]), thing["kind"])
        state = trimmer.trim(kind, thing["apiVersion"], msgspec.json.encode(thing))
        at = msgspec.convert(line["observedAt"], type(moment(0)))
        seen[state.metadata.uid].append(Observation("watch", at, state, line["type"]))
    return list(seen.values())


def sweep_of(lines):
    lives = defaultdict(list)
    for observations in observations_in(lines):
        lives[type(observations[0].object)].append(Life(observations))
    pods = [
        BoundPod(pod.metadata.uid, pod.spec.node_name, pod_requests(pod.spec), life.created_at, None)
        for life in lives[Pod]
        if (pod := life.versions[-1].state)
    ]
    revisions = [each for life in lives[Config] for each in revisions_of(life)]
    return Sweep(revisions, lives[Workload], lives[Config], pods)


class Cluster(Scene):
    """Each ClusterQueue comes with a LocalQueue of its name, and with its flavors."""

    def __init__(self):
        super().__init__()
        self.flavors, self._clock = {}, 0

    def settings(self, release="0.19.2", gates=None, **config):
        config = {"apiVersion": f"config.{KUEUE}v1beta2", "kind": "Configuration", **config}
        data = {"data": {"c.yaml": msgspec.json.encode(config | {"featureGates": gates or {}}).decode()}}
        Thing(self, "ConfigMap", "kueue-manager-config", 0, data, namespace="kueue-system")
        template = {"template": {"spec": {"containers": [{"name": "manager", "image": f"kueue:v{release}"}]}}}
        self.thing("Deployment", "kueue-controller-manager", 0, template, namespace="kueue-system")
        return self

    def flavor(self, name, **spec):
        if name not in self.flavors:
            self.flavors[name] = self.thing("ResourceFlavor", name, 0, spec, namespace="")
        return self.flavors[name]

    def queue(self, name="main", cpu=4, *, flavors=None, cohort=None, **spec):
        """`cpu`, or each value of `flavors`, is a quota or (nominal, borrowingLimit, lendingLimit)."""
        listed = []
        for flavor, quota in (flavors or {"default": cpu}).items():
            self.flavor(flavor)
            fields = "nominalQuota", "borrowingLimit", "lendingLimit"
            given = zip(fields, quota if isinstance(quota, tuple) else (quota,), strict=False)
            amounts = {field: str(amount) for field, amount in given if amount is not None}
            listed.append({"name": flavor, "resources": [{"name": "cpu", **amounts}]})
        spec |= {"resourceGroups": [{"coveredResources": ["cpu"], "flavors": listed}]}
        self.local_queue(name, 0, name)
        return self.thing(
            "ClusterQueue", name, 0, spec | ({"cohortName": cohort} if cohort else {}), namespace=""
        )

    def racks(self, **racks):
        """The flavor `racked`. Each rack is the CPUs of each of its Nodes."""
        levels = [{"nodeLabel": "rack"}, {"nodeLabel": HOSTNAME}]
        self.thing("Topology", "racks", 0, {"levels": levels}, namespace="")
        self.flavor("racked", topologyName="racks")
        return {
            name: self.node(name, 0, {"cpu": str(cpu), "pods": "110"}, labels={"rack": rack, HOSTNAME: name})
            .set(0, "Ready", True)
            .write(0)
            for rack, nodes in racks.items()
            for index, cpu in enumerate(nodes)
            if (name := f"{rack}-{index}")
        }

    def pending(self, cpu=1, queue="main", *, pod=None, pod_set=None, **options):
        """Each is a second younger than the last. `pod` and `pod_set` add to its spec."""
        self._clock += 1
        options = {"name": f"w{self._clock}", "requests": {"cpu": cpu}, **options}
        workload = self.workload(None, self._clock, queue=queue, **options)
        workload.spec["podSets"][0].update(pod_set or {})
        workload.spec["podSets"][0]["template"]["spec"].update(pod or {})
        return workload.write(self._clock)

    def running(self, cpu=1, queue="main", flavor="default", on=None, **options):
        workload = self.pending(cpu, queue, **options).admit(self._clock, queue, flavor)
        if on:
            placed = {"levels": [HOSTNAME], "domains": [{"values": [on], "count": 1}]}
            workload.status["admission"]["podSetAssignments"][0]["topologyAssignment"] = placed
        return workload.write(self._clock)

    def snapshot(self, at=1000):
        return sweep_of(self.lines()).advance(moment(at))
