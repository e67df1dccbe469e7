"""The allow-list: the parts of Kubernetes objects that are kept.

Decoding into these types is what drops everything else. They are also the journal's stored form, so a
field may be added, with a default, but never renamed or removed.
"""

from datetime import datetime
from typing import Annotated, Any

from msgspec import Meta, Struct, field

Instant = Annotated[datetime, Meta(tz=True)]
# The API server enforces this width, so anything wider comes from an edited file.
Int32 = Annotated[int, Meta(ge=-(2**31), lt=2**31)]
Quantities = dict[str, str | int | float]

KUEUE = "kueue.x-k8s.io/"
ENDED_PHASES = ("Succeeded", "Failed")
# A LocalQueue's usage is stored again once it has changed by about this factor.
USAGE_STEP = 1.1


class Kept(Struct, rename="camel", omit_defaults=True, gc=False):
    """Base of everything that is stored."""


class Ref(Kept):
    """Points at an object. Some Events and most log lines give no UID."""

    kind: str = ""
    namespace: str = ""
    name: str = ""
    uid: str = ""
    api_version: str = ""


class OwnerReference(Kept):
    api_version: str = ""
    kind: str = ""
    name: str = ""
    uid: str = ""
    controller: bool = False


class Metadata(Kept):
    name: str
    uid: str
    namespace: str = ""
    resource_version: str = ""
    generation: int = 0
    creation_timestamp: Instant | None = None
    deletion_timestamp: Instant | None = None
    deletion_grace_period_seconds: int = 0
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    owner_references: list[OwnerReference] = []

    @property
    def controller(self) -> OwnerReference | None:
        for owner in self.owner_references:
            if owner.controller:
                return owner
        return None

    def kueue(self, key: str) -> str:
        """One of Kueue's keys, which moved from labels to annotations in 0.18."""
        return self.annotations.get(KUEUE + key) or self.labels.get(KUEUE + key, "")


class Condition(Kept):
    type: str
    status: str = ""
    reason: str = ""
    message: str = ""
    last_transition_time: Instant | None = None
    observed_generation: int = 0

    @property
    def holds(self) -> bool:
        return self.status == "True"


Conditions = dict[str, Condition]


def by_type(conditions: list[Condition]) -> Conditions:
    return {condition.type: condition for condition in conditions}


class Named(Kept):
    name: str = ""


class Resources(Kept):
    requests: Quantities = {}
    limits: Quantities = {}


class Port(Kept):
    container_port: int = 0
    host_port: int = 0
    protocol: str = ""


class Container(Kept):
    name: str = ""
    image: str = ""
    resources: Resources | None = None
    restart_policy: str = ""
    ports: list[Port] = []


class Claim(Kept):
    claim_name: str = ""


class Present(Kept):
    """Says that a field was set, and nothing of its content."""


class Volume(Kept):
    name: str = ""
    persistent_volume_claim: Claim | None = None
    ephemeral: Present | None = None


class ResourceClaim(Kept):
    name: str = ""
    resource_claim_name: str = ""
    resource_claim_template_name: str = ""


class Toleration(Kept):
    key: str = ""
    operator: str = ""
    value: str = ""
    effect: str = ""
    toleration_seconds: int | None = None


class PodSpec(Kept):
    containers: list[Container] = []
    init_containers: list[Container] = []
    resources: Resources | None = None
    overhead: Quantities = {}
    priority: Int32 | None = None
    priority_class_name: str = ""
    preemption_policy: str = ""
    scheduler_name: str = ""
    node_name: str = ""
    node_selector: dict[str, str] = {}
    affinity: dict[str, Any] = {}
    topology_spread_constraints: list[dict[str, Any]] = []
    tolerations: list[Toleration] = []
    scheduling_gates: list[Named] = []
    volumes: list[Volume] = []
    resource_claims: list[ResourceClaim] = []
    runtime_class_name: str = ""


class Waiting(Kept):
    reason: str = ""


class Running(Kept):
    started_at: Instant | None = None


class Terminated(Kept):
    """Has no message: that can be the tail of the container's log."""

    exit_code: int = 0
    reason: str = ""
    started_at: Instant | None = None
    finished_at: Instant | None = None


class ContainerState(Kept):
    waiting: Waiting | None = None
    running: Running | None = None
    terminated: Terminated | None = None


class ContainerStatus(Kept):
    name: str = ""
    state: ContainerState | None = None
    last_state: ContainerState | None = None
    restart_count: Int32 = 0


class PodStatus(Kept):
    phase: str = ""
    reason: str = ""
    message: str = ""
    nominated_node_name: str = ""
    conditions: list[Condition] = []
    container_statuses: list[ContainerStatus] = []
    init_container_statuses: list[ContainerStatus] = []


class Pod(Kept, tag="pod", tag_field="shape"):
    metadata: Metadata
    spec: PodSpec = field(default_factory=PodSpec)
    status: PodStatus = field(default_factory=PodStatus)
    kind: str = "Pod"
    api_version: str = "v1"


class TemplateMetadata(Kept):
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}


class PodTemplate(Kept):
    metadata: TemplateMetadata = field(default_factory=TemplateMetadata)
    spec: PodSpec = field(default_factory=PodSpec)


class PodSet(Kept):
    name: str = "main"
    count: Int32 = 1
    min_count: int | None = None
    template: PodTemplate = field(default_factory=PodTemplate)
    topology_request: dict[str, Any] = {}


class WorkloadSpec(Kept):
    queue_name: str = ""
    active: bool = True
    priority: Int32 = 0
    priority_class_name: str = ""  # v1beta1
    priority_class_source: str = ""  # v1beta1
    priority_class_ref: Ref | None = None  # v1beta2
    maximum_execution_time_seconds: int | None = None
    preemption_gates: list[Named] = []
    pod_sets: list[PodSet] = []

    @property
    def priority_class(self) -> str:
        return self.priority_class_ref.name if self.priority_class_ref else self.priority_class_name


class Assignment(Kept):
    name: str = "main"
    count: Int32 | None = None
    flavors: dict[str, str] = {}
    resource_usage: Quantities = {}
    topology_assignment: dict[str, Any] = {}
    delayed_topology_request: str = ""


class Admission(Kept):
    cluster_queue: str = ""
    pod_set_assignments: list[Assignment] = []


class PodSetUpdate(Kept):
    """What an admission check adds to a pod set, as far as it decides where the Pods can run."""

    name: str = ""
    node_selector: dict[str, str] = {}
    tolerations: list[Toleration] = []


class CheckState(Kept):
    name: str = ""
    state: str = ""
    message: str = ""
    last_transition_time: Instant | None = None
    requeue_after_seconds: int | None = None
    retry_count: int | None = None
    pod_set_updates: list[PodSetUpdate] = []


class PodCount(Kept):
    name: str = ""
    count: Int32 = 0


class PodSetRequest(Kept):
    name: str = ""
    resources: Quantities = {}


class EvictionCount(Kept):
    reason: str = ""
    underlying_cause: str = ""
    count: int = 0


class SchedulingStats(Kept):
    evictions: list[EvictionCount] = []


class RequeueState(Kept):
    count: int = 0
    requeue_at: Instant | None = None


class WorkloadStatus(Kept):
    conditions: list[Condition] = []
    admission: Admission | None = None
    admission_checks: list[CheckState] = []
    reclaimable_pods: list[PodCount] = []
    resource_requests: list[PodSetRequest] = []
    scheduling_stats: SchedulingStats | None = None
    requeue_state: RequeueState | None = None
    accumulated_past_execution_time_seconds: int = 0
    accumulated_past_exexcution_time_seconds: int = 0  # v1beta1's spelling
    cluster_name: str = ""
    nominated_cluster_names: list[str] = []
    unhealthy_nodes: list[Named] = []
    preemption_gates: list[dict[str, Any]] = []


class Workload(Kept, tag="workload", tag_field="shape"):
    metadata: Metadata
    spec: WorkloadSpec = field(default_factory=WorkloadSpec)
    status: WorkloadStatus = field(default_factory=WorkloadStatus)
    kind: str = "Workload"
    api_version: str = ""

    @property
    def pod_count(self) -> int:
        return sum(each.count for each in self.spec.pod_sets)

    @property
    def admitted_pod_count(self) -> int:
        """Less than `pod_count` after a partial admission."""
        assignments = self.status.admission.pod_set_assignments if self.status.admission else []
        granted = {each.name: each.count for each in assignments if each.count is not None}
        return sum(granted.get(each.name, each.count) for each in self.spec.pod_sets)


class Owner(Kept, tag="owner", tag_field="shape"):
    """A Job, or anything else that stands between a Pod and the name that its user knows."""

    kind: str
    metadata: Metadata
    api_version: str = ""
    suspend: bool | None = None
    state: str = ""
    reason: str = ""
    message: str = ""
    restarts: int = 0
    conditions: list[Condition] = []


class Usage(Kept):
    consumed_resources: Quantities = {}
    last_update: Instant | None = None


class FairSharing(Kept):
    """Kueue's own figures, from the status of a queue or a Cohort."""

    weighted_share: int = 0
    admission_fair_sharing_status: Usage | None = None


class Config(Kept, tag="config", tag_field="shape"):
    """A queue, Node, volume or other object that is asked for as of some moment."""

    kind: str
    metadata: Metadata
    api_version: str = ""
    spec: dict[str, Any] = {}
    conditions: list[Condition] = []
    manager: str = ""
    written_at: Instant | None = None
    # Not part of its revisions. It changes all the time, so only some of its changes are stored.
    fair_sharing: FairSharing | None = None


State = Workload | Pod | Owner | Config
STATES = (Workload, Pod, Owner, Config)


def ref_to(state: State) -> Ref:
    metadata = state.metadata
    return Ref(state.kind, metadata.namespace, metadata.name, metadata.uid, state.api_version)
