"""The kinds that are recorded, and what is kept of each."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

Shape = Literal["event", "workload", "pod", "owner", "config", "settings"]

KUEUE_GROUP = "kueue.x-k8s.io"
# Kueue's Deployment, ConfigMap and Lease, and the Kubernetes version, are recorded under this kind.
SETTINGS = "KueueSettings"
LEADER_LEASE = "c1f6bfd2.kueue.x-k8s.io"
_DEVICES = "resource.k8s.io"


class Kind(NamedTuple):
    name: str
    group: str
    plural: str
    shape: Shape
    # For the shape "config": the paths that are kept, each under its last key. "spec" keeps it all.
    keep: tuple[str, ...] = ()
    namespaced: bool = True


def _cluster_wide(name: str, group: str, plural: str, *keep: str) -> Kind:
    return Kind(name, group, plural, "config", keep, namespaced=False)


# Not its parameters, which are free text for a cloud provider.
_PROVISIONING = tuple(
    f"spec.{key}"
    for key in (
        "provisioningClassName",
        "managedResources",
        "retryStrategy",
        "podSetUpdates",
        "podSetMergePolicy",
    )
)

KINDS = (
    Kind("Event", "", "events", "event"),
    Kind("Workload", KUEUE_GROUP, "workloads", "workload"),
    Kind("Pod", "", "pods", "pod"),
    _cluster_wide("ClusterQueue", KUEUE_GROUP, "clusterqueues", "spec"),
    Kind("LocalQueue", KUEUE_GROUP, "localqueues", "config", ("spec",)),
    _cluster_wide("Cohort", KUEUE_GROUP, "cohorts", "spec"),
    _cluster_wide("ResourceFlavor", KUEUE_GROUP, "resourceflavors", "spec"),
    _cluster_wide("Topology", KUEUE_GROUP, "topologies", "spec"),
    _cluster_wide("AdmissionCheck", KUEUE_GROUP, "admissionchecks", "spec"),
    _cluster_wide("ProvisioningRequestConfig", KUEUE_GROUP, "provisioningrequestconfigs", *_PROVISIONING),
    _cluster_wide("MultiKueueConfig", KUEUE_GROUP, "multikueueconfigs", "spec.clusters"),
    # Only its conditions. Its spec says where the worker's credentials are.
    _cluster_wide("MultiKueueCluster", KUEUE_GROUP, "multikueueclusters"),
    _cluster_wide("WorkloadPriorityClass", KUEUE_GROUP, "workloadpriorityclasses", "value"),
    _cluster_wide(
        "PriorityClass", "scheduling.k8s.io", "priorityclasses", "value", "globalDefault", "preemptionPolicy"
    ),
    Kind("Job", "batch", "jobs", "owner"),
    Kind("JobSet", "jobset.x-k8s.io", "jobsets", "owner"),
    Kind("RayJob", "ray.io", "rayjobs", "owner"),
    Kind("RayCluster", "ray.io", "rayclusters", "owner"),
    Kind("RayService", "ray.io", "rayservices", "owner"),
    Kind("PyTorchJob", "kubeflow.org", "pytorchjobs", "owner"),
    Kind("TFJob", "kubeflow.org", "tfjobs", "owner"),
    Kind("XGBoostJob", "kubeflow.org", "xgboostjobs", "owner"),
    Kind("PaddleJob", "kubeflow.org", "paddlejobs", "owner"),
    Kind("JAXJob", "kubeflow.org", "jaxjobs", "owner"),
    Kind("MPIJob", "kubeflow.org", "mpijobs", "owner"),
    Kind("TrainJob", "trainer.kubeflow.org", "trainjobs", "owner"),
    Kind("AppWrapper", "workload.codeflare.dev", "appwrappers", "owner"),
    Kind("LeaderWorkerSet", "leaderworkerset.x-k8s.io", "leaderworkersets", "owner"),
    Kind("ProvisioningRequest", "autoscaling.x-k8s.io", "provisioningrequests", "owner"),
    Kind("ReplicaSet", "apps", "replicasets", "owner"),
    Kind("StatefulSet", "apps", "statefulsets", "owner"),
    _cluster_wide(
        "Node", "", "nodes", "status.allocatable", "spec.taints", "spec.unschedulable", "spec.providerID"
    ),
    _cluster_wide("Namespace", "", "namespaces"),
    Kind("ResourceQuota", "", "resourcequotas", "config", ("spec",)),
    Kind("LimitRange", "", "limitranges", "config", ("spec",)),
    Kind(
        "PersistentVolumeClaim",
        "",
        "persistentvolumeclaims",
        "config",
        ("status.phase", "spec.volumeName", "spec.storageClassName"),
    ),
    _cluster_wide(
        "PersistentVolume",
        "",
        "persistentvolumes",
        "status.phase",
        "spec.claimRef",
        "spec.nodeAffinity",
        "spec.storageClassName",
    ),
    _cluster_wide(
        "StorageClass", "storage.k8s.io", "storageclasses", "volumeBindingMode", "allowedTopologies"
    ),
    _cluster_wide("RuntimeClass", "node.k8s.io", "runtimeclasses", "overhead", "scheduling"),
    # Not their `config`: a driver's parameters are opaque, and may hold anything.
    Kind(
        "ResourceClaimTemplate", _DEVICES, "resourceclaimtemplates", "config", ("spec.spec.devices.requests",)
    ),
    _cluster_wide("DeviceClass", _DEVICES, "deviceclasses", "spec.selectors", "spec.extendedResourceName"),
    _cluster_wide("ResourceSlice", _DEVICES, "resourceslices", "spec"),
    # A Deployment is Kueue's own, or else an owner. The trimmer tells them apart.
    Kind("Deployment", "apps", "deployments", "owner"),
    Kind("Deployment", "apps", "deployments", "settings"),
    Kind("Lease", "coordination.k8s.io", "leases", "settings"),
    Kind("ConfigMap", "", "configmaps", "settings"),
)


def owner_kind(text: str) -> Kind:
    """A further kind of job, given as Kind.group. The API server's discovery supplies its plural."""
    name, _, group = text.partition(".")
    if not name[:1].isupper() or not group:
        raise ValueError(f"{text!r} is not Kind.group, as in SparkApplication.sparkoperator.k8s.io")
    return Kind(name, group, "", "owner")


def group_of(api_version: str) -> str:
    return api_version.rpartition("/")[0]


def by_group_and_name(kinds: Iterable[Kind]) -> dict[tuple[str, str], Kind]:
    index = {(kind.group, kind.name): kind for kind in kinds}
    index["events.k8s.io", "Event"] = index["", "Event"]
    return index
