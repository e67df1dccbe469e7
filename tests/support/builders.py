"""Writes the watch lines of a made-up cluster, for what the recordings lack.

    scene = Scene()
    job = scene.job("train", at=0)
    workload = scene.workload(job, at=0).admit(1)
    scene.pod("train-0", at=2, owner=job).schedule(3, "node-1").run(4)
    workload.preempt(9, by=scene.workload(scene.job("hotfix", at=8), at=8)).release(10)
    new_history().load_lines(scene.lines())

Times are seconds after START. Each call writes one version, so make an object's calls in order of time.
"""

import copy
import uuid
from datetime import UTC, datetime, timedelta

START = datetime(2026, 3, 1, 12, tzinfo=UTC)
KUEUE = "kueue.x-k8s.io/"
NAMESPACE = "team"
API_VERSIONS = {
    **dict.fromkeys(("Workload", "ClusterQueue", "LocalQueue", "Cohort"), f"{KUEUE}v1beta2"),
    **dict.fromkeys(("ResourceFlavor", "AdmissionCheck", "WorkloadPriorityClass"), f"{KUEUE}v1beta2"),
    **dict.fromkeys(("Job", "CronJob"), "batch/v1"),
    **dict.fromkeys(("Deployment", "ReplicaSet", "StatefulSet"), "apps/v1"),
    **dict.fromkeys(("RayJob", "RayCluster", "RayService"), "ray.io/v1"),
    "JobSet": "jobset.x-k8s.io/v1alpha2",
    "PyTorchJob": "kubeflow.org/v1",
    "SparkApplication": "sparkoperator.k8s.io/v1beta2",
    "MPIJob": "kubeflow.org/v2beta1",
    "TrainJob": "trainer.kubeflow.org/v1alpha1",
    "AppWrapper": "workload.codeflare.dev/v1beta2",
    "LeaderWorkerSet": "leaderworkerset.x-k8s.io/v1",
}
NO_QUOTA = (
    "couldn't assign flavors to pod set main: insufficient unused quota for cpu in flavor default, "
    "1 more needed"
)


def moment(at):
    return START + timedelta(seconds=at)


def seconds(time):
    """The inverse of `moment`."""
    return None if time is None else round((time - START).total_seconds(), 3)


def stamp(at):
    """As the cluster writes times: in whole seconds."""
    return moment(at).strftime("%Y-%m-%dT%H:%M:%SZ")


def exact_stamp(at):
    return moment(at).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


class Thing:
    """One object. `body` is its present state, which `write` puts on the watch."""

    def __init__(self, scene, kind, name, at, body, *, namespace=NAMESPACE, owner=None, **metadata):
        """`metadata` takes `labels`, `annotations`, `ownerReferences` and so on."""
        self.scene, self.kind, self.name, self.namespace = scene, kind, name, namespace
        self.uid = str(uuid.uuid5(uuid.NAMESPACE_OID, f"{kind} {namespace} {name} {at} {len(scene.written)}"))
        self.api_version = API_VERSIONS.get(kind, "v1")
        self.metadata = {"name": name, "uid": self.uid, "creationTimestamp": stamp(at), **metadata}
        if namespace:
            self.metadata["namespace"] = namespace
        if owner:
            self.metadata["ownerReferences"] = [owner.as_owner()]
        self.body = {"apiVersion": self.api_version, "kind": kind, "metadata": self.metadata, **body}
        self.spec, self.status = self.body.setdefault("spec", {}), self.body.setdefault("status", {})
        self.write(at, "ADDED")

    def as_owner(self, controller=True):
        owner = {"apiVersion": self.api_version, "kind": self.kind, "name": self.name, "uid": self.uid}
        return owner | {"controller": True} if controller else owner

    def as_reference(self):
        return self.as_owner(controller=False) | {"namespace": self.namespace}

    def write(self, at, type_="MODIFIED"):
        self.metadata["resourceVersion"] = str(len(self.scene.written) + 1)
        line = {"observedAt": exact_stamp(at), "type": type_, "object": copy.deepcopy(self.body)}
        self.scene.written.append((at, line))
        return self

    def edit(self, at, **spec):
        self.spec.update(spec)
        return self.write(at)

    def delete(self, at):
        return self.write(at, "DELETED")

    def condition(self, type_):
        return next((each for each in self.status.get("conditions", []) if each["type"] == type_), {})

    def set(self, at, type_, holds, reason="", message=""):
        """Sets a condition without writing. As in Kubernetes, its time moves only when its status does."""
        condition = self.condition(type_)
        if not condition:
            self.status.setdefault("conditions", []).append(condition)
        if condition.get("status") != str(holds):
            condition["lastTransitionTime"] = stamp(at)
        condition.update(type=type_, status=str(holds), reason=reason, message=message)
        return self


class Workload(Thing):
    """Changes as Kueue 0.19 changes it."""

    def wait(self, at, message=NO_QUOTA, reason="Pending"):
        return self.set(at, "QuotaReserved", False, reason, message).write(at)

    def reserve(self, at, cluster_queue="main", flavor="default", admitted=False):
        assignments = [
            {
                "name": pod_set["name"],
                "count": pod_set["count"],
                "flavors": dict.fromkeys(self.requests, flavor),
                "resourceUsage": {name: str(each * pod_set["count"]) for name, each in self.requests.items()},
            }
            for pod_set in self.spec["podSets"]
        ]
        self.status["admission"] = {"clusterQueue": cluster_queue, "podSetAssignments": assignments}
        self.set(
            at, "QuotaReserved", True, "QuotaReserved", f"Quota reserved in ClusterQueue {cluster_queue}"
        )
        for type_ in ("Evicted", "Preempted"):
            if self.condition(type_).get("status") == "True":
                self.set(at, type_, False, "QuotaReserved", "Previously: " + self.condition(type_)["message"])
        if admitted:
            self.set(at, "Admitted", True, "Admitted", "The workload is admitted")
        return self.write(at)

    def admit(self, at, cluster_queue="main", flavor="default"):
        """Reserves quota too, unless it holds some."""
        if "admission" in self.status:
            return self.set(at, "Admitted", True, "Admitted", "The workload is admitted").write(at)
        return self.reserve(at, cluster_queue, flavor, admitted=True)

    def evict(self, at, reason="PodsReadyTimeout", message="Exceeded the PodsReady timeout"):
        """It keeps its quota until `release`."""
        counts = self.status.setdefault("schedulingStats", {"evictions": []})["evictions"]
        if not any(each["reason"] == reason for each in counts):
            counts.append({"reason": reason, "count": 0})
        next(each for each in counts if each["reason"] == reason)["count"] += 1
        return self.set(at, "Evicted", True, reason, message).write(at)

    def preempt(self, at, by=None, reason="InClusterQueue", message=None):
        message = message or preemption_message(by, reason)
        return self.set(at, "Preempted", True, reason, message).evict(at, "Preempted", message)

    def release(self, at):
        """Its job has stopped, so it gives up its quota. A preempted Workload is requeued at once."""
        reason, message = self.condition("Evicted")["reason"], self.condition("Evicted")["message"]
        del self.status["admission"]
        self.set(at, "QuotaReserved", False, "Pending", message)
        self.set(at, "Admitted", False, "NoReservation", "The workload has no reservation")
        return self.set(at, "Requeued", reason in ("Preempted", "NodeFailures"), reason, message).write(at)

    def requeue(self, at, reason="BackoffFinished", message="The workload backoff was finished"):
        return self.set(at, "Requeued", True, reason, message).write(at)

    def finish(self, at, reason="Succeeded", message="Job finished successfully"):
        return self.set(at, "Finished", True, reason, message).write(at)

    @property
    def requests(self):
        return self.spec["podSets"][0]["template"]["spec"]["containers"][0]["resources"]["requests"]


def preemption_message(preemptor, reason="InClusterQueue", preemptor_path="/main", victim_path="/main"):
    why = {
        "InClusterQueue": "prioritization in the ClusterQueue",
        "InCohortReclamation": "reclamation within the cohort",
        "InCohortReclaimWhileBorrowing": "reclamation within the cohort while borrowing",
        "InCohortFairSharing": "Fair Sharing within the cohort",
    }[reason]
    job_uid = preemptor.metadata.get("labels", {}).get(f"{KUEUE}job-uid", "UNKNOWN")
    return (
        f"Preempted to accommodate a workload (UID: {preemptor.uid}, JobUID: {job_uid}) due to {why}; "
        f"preemptor path: {preemptor_path}; preemptee path: {victim_path}"
    )


class Pod(Thing):
    def refuse(self, at, message="0/2 nodes are available: 2 Insufficient cpu."):
        return self.set(at, "PodScheduled", False, "Unschedulable", message).write(at)

    def schedule(self, at, node="node-1"):
        return self.set(at, "PodScheduled", True).edit(at, nodeName=node)

    def run(self, at):
        self.status["phase"] = "Running"
        self.status["containerStatuses"] = [{"name": "main", "state": {"running": {"startedAt": stamp(at)}}}]
        return self.write(at)

    def exit(self, at, code=0, reason=None, restart=False):
        """Its container ends. With `restart` the kubelet starts it again; otherwise the Pod ends too."""
        container = self.status["containerStatuses"][0]
        ended = {"exitCode": code, "reason": reason or ("Error" if code else "Completed")}
        ended |= {"startedAt": container["state"]["running"]["startedAt"], "finishedAt": stamp(at)}
        if restart:
            container["restartCount"] = container.get("restartCount", 0) + 1
            container.update(lastState={"terminated": ended}, state={"running": {"startedAt": stamp(at)}})
        else:
            container["state"] = {"terminated": ended}
            self.status["phase"] = "Failed" if code else "Succeeded"
        return self.write(at)

    def disrupt(self, at, reason, message=""):
        return self.set(at, "DisruptionTarget", True, reason, message).write(at)

    def terminate(self, at, grace=30):
        """Someone asks for its deletion."""
        self.metadata.update(deletionTimestamp=stamp(at + grace), deletionGracePeriodSeconds=grace)
        return self.write(at)


class Event(Thing):
    def repeat(self, at, times=1, message=None):
        if "eventTime" in self.body:
            count = self.body.get("series", {"count": 1})["count"] + times
            self.body["series"] = {"count": count, "lastObservedTime": exact_stamp(at)}
        else:
            self.body.update(count=self.body["count"] + times, lastTimestamp=stamp(at))
        self.body["message"] = message or self.body["message"]
        return self.write(at)


def _pod_spec(requests):
    resources = {"requests": requests or {"cpu": 1}}
    return {"containers": [{"name": "main", "image": "registry.example/job:1", "resources": resources}]}


class Scene:
    """Every maker takes `namespace`, `owner`, `labels` and `annotations` as well."""

    def __init__(self):
        self.written = []

    def lines(self, since=float("-inf"), until=float("inf")):
        """What a watch saw from `since` to just before `until`."""
        in_order = sorted(self.written, key=lambda each: each[0])
        return [line for at, line in in_order if since <= at < until]

    def listed(self, at):
        """What a watch that begins at `at` is sent first: each live object as it then was."""
        newest = {line["object"]["metadata"]["uid"]: line for line in self.lines(until=at)}
        live = [line for line in newest.values() if line["type"] != "DELETED"]
        return [line | {"observedAt": exact_stamp(at), "type": "ADDED"} for line in live]

    def thing(self, kind, name, at=0, spec=None, status=None, **options):
        return Thing(self, kind, name, at, {"spec": spec or {}, "status": status or {}}, **options)

    def job(self, name, at=0, kind="Job", **options):
        return self.thing(kind, name, at, **options)

    def workload(self, job, at=0, *, name=None, queue="main", priority=0, count=1, requests=None, **options):
        """`job` may be None. `requests` are numbers, for each Pod."""
        if job:
            name = name or f"{job.kind.lower()}-{job.name}-{job.uid[:5]}"
            labels = {f"{KUEUE}job-uid": job.uid, **options.get("labels", {})}
            options = {"namespace": job.namespace, "owner": job, **options, "labels": labels}
        pod_set = {"name": "main", "count": count, "template": {"spec": _pod_spec(requests)}}
        spec = {"queueName": queue, "priority": priority, "active": True, "podSets": [pod_set]}
        return Workload(self, "Workload", name, at, {"spec": spec}, **options)

    def pod(self, name, at=0, *, requests=None, spec=None, **options):
        if options.get("owner"):
            options.setdefault("namespace", options["owner"].namespace)
        body = {"spec": _pod_spec(requests) | (spec or {}), "status": {"phase": "Pending"}}
        return Pod(self, "Pod", name, at, body, **options)

    def event(self, about, at, reason, message, *, type_="Normal", reporter="", related=None, series=False):
        """With `series`, as the events.k8s.io recorder writes it; otherwise as the core/v1 recorder does."""
        body = {"involvedObject": about.as_reference(), "type": type_, "reason": reason, "message": message}
        if related:
            body["related"] = related.as_reference()
        if series:
            body |= {"eventTime": exact_stamp(at), "reportingComponent": reporter}
        else:
            body |= {"firstTimestamp": stamp(at), "lastTimestamp": stamp(at), "count": 1}
            body["source"] = {"component": reporter}
        name = f"{about.name}.{len(self.written):x}"
        return Event(self, "Event", name, at, body, namespace=about.namespace or "default")

    def node(self, name, at=0, allocatable=None, taints=(), **options):
        status = {"allocatable": allocatable or {"cpu": "8", "memory": "32Gi", "pods": "110"}}
        return self.thing("Node", name, at, {"taints": list(taints)}, status, namespace="", **options)

    def cluster_queue(self, name="main", at=0, quota=None, flavor="default", **spec):
        """`quota` is nominal, by resource. `spec` takes `cohortName`, `preemption` and so on."""
        quota = quota or {"cpu": 4}
        resources = [{"name": resource, "nominalQuota": str(amount)} for resource, amount in quota.items()]
        groups = [{"coveredResources": list(quota), "flavors": [{"name": flavor, "resources": resources}]}]
        return self.thing("ClusterQueue", name, at, {"resourceGroups": groups, **spec}, namespace="")

    def local_queue(self, name="main", at=0, cluster_queue="main", **options):
        return self.thing("LocalQueue", name, at, {"clusterQueue": cluster_queue}, **options)
