"""All that an administrator has set up at one moment: queues, cohorts, flavors, limits and settings."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from history.admission.results import InactiveQueue, MissingQueue, NamespaceMismatch, Obstacle, StoppedQueue
from history.admission.setup.settings import KueueSettings, read_settings
from history.admission.setup.tree import QuotaNode, QuotaTree
from history.kubernetes import specs
from history.kubernetes.constraints import Taint, label_rules, taints_in, tolerations_in
from history.kubernetes.kinds import SETTINGS
from history.kubernetes.objects import Toleration
from history.kubernetes.quantities import Amounts, Defaults
from history.kubernetes.specs import Spec, amounts_in, entries, section, text
from history.lifecycle.revisions import Revision
from history.times import NEVER

KINDS = (
    "ClusterQueue",
    "Cohort",
    "ResourceFlavor",
    "Topology",
    "AdmissionCheck",
    "LocalQueue",
    "Namespace",
    "LimitRange",
    "RuntimeClass",
    SETTINGS,
)
# (namespace, name)
LocalQueueKey = tuple[str, str]

_DELAYING_CONTROLLERS = ("kueue.x-k8s.io/provisioning-request", "kueue.x-k8s.io/multikueue")


class Flavor(NamedTuple):
    name: str
    labels: Mapping[str, str]
    taints: list[Taint]
    tolerations: list[Toleration]
    topology: str
    # Its topology's node labels, from the widest level down. Empty if that is not on record.
    levels: tuple[str, ...]


class LocalQueue(NamedTuple):
    cluster_queue: str
    stop_policy: str = "None"
    weight: float = 1.0


class Limits(NamedTuple):
    """A namespace's LimitRanges together. The bounds are by type: Container or Pod."""

    defaults: Defaults
    least: dict[str, Amounts]
    most: dict[str, Amounts]


class Configuration(NamedTuple):
    tree: QuotaTree
    settings: KueueSettings
    flavors: Mapping[str, Flavor]
    local_queues: Mapping[LocalQueueKey, LocalQueue]
    # ClusterQueues that Kueue reports as inactive for another reason than a stop policy: reason, message.
    inactive: Mapping[str, tuple[str, str]]
    # By AdmissionCheck.
    controllers: Mapping[str, str]
    namespace_labels: Mapping[str, Mapping[str, str]]
    limits: Mapping[str, Limits]
    # By RuntimeClass.
    overheads: Mapping[str, Amounts]

    def accepts_namespace(self, queue: QuotaNode, namespace: str) -> bool | None:
        """None if the namespace's labels matter and are not on record."""
        if specs.selects_no_namespace(queue.spec):
            return False
        rules = label_rules(section(queue.spec, "namespaceSelector"))
        labels = self.namespace_labels.get(namespace)
        if labels is None:
            labels = {"kubernetes.io/metadata.name": namespace}
            if any(rule.key not in labels for rule in rules):
                return None
        return all(rule.holds_for(labels) for rule in rules)

    def why_closed(self, key: LocalQueueKey) -> list[Obstacle]:
        """What keeps every Workload of a LocalQueue out of line."""
        found: list[Obstacle] = []
        namespace, name = key
        if not (local_queue := self.local_queues.get(key)):
            return [MissingQueue("LocalQueue", name)]
        if local_queue.stop_policy != "None":
            found.append(StoppedQueue("LocalQueue", name, local_queue.stop_policy))
        if not (queue := self.tree.queues.get(local_queue.cluster_queue)):
            return [*found, MissingQueue("ClusterQueue", local_queue.cluster_queue)]
        if self.accepts_namespace(queue, namespace) is False:
            found.append(NamespaceMismatch(queue.name))
        return found

    def why_inactive(self, queue: QuotaNode) -> Obstacle | None:
        """An inactive ClusterQueue keeps its line, but has no head and gives up no victims."""
        if queue.stop_policy != "None":
            return StoppedQueue("ClusterQueue", queue.name, queue.stop_policy)
        if condition := self.inactive.get(queue.name):
            return InactiveQueue(queue.name, *condition)
        return InactiveQueue(queue.name, "CohortCycle", "") if queue.root.in_cycle else None

    def has_only_topologies(self, queue: QuotaNode) -> bool:
        """Then every Workload in it is placed by topology, whether or not it asks for that."""
        return all((flavor := self.flavors.get(name)) and flavor.topology for name, _ in queue.quotas)

    def delays_topology(self, queue: QuotaNode, flavor: str) -> bool:
        """The Nodes are still to be provisioned, or in another cluster, so quota is reserved without them."""
        return any(
            self.controllers.get(check) in _DELAYING_CONTROLLERS and (not flavors or flavor in flavors)
            for check, flavors in specs.check_flavors_of(queue.spec).items()
        )


def tree_of(revisions: Iterable[Revision]) -> QuotaTree:
    by_kind: dict[str, dict[str, Spec]] = defaultdict(dict)
    for each in revisions:
        by_kind[each.kind][each.name] = each.spec
    return QuotaTree(by_kind["ClusterQueue"], by_kind["Cohort"])


def configuration_of(
    revisions: Iterable[Revision],
    api_version: str = "",
    *,
    shares_reported: bool = False,
    tree: QuotaTree | None = None,
) -> Configuration:
    """From those in force at one moment. `tree` is theirs, if at hand. See also `read_settings`."""
    of: dict[str, list[Revision]] = defaultdict(list)
    ranges: dict[str, list[Spec]] = defaultdict(list)
    for each in revisions:
        of[each.kind].append(each)
    for each in of["LimitRange"]:
        ranges[each.namespace] += entries(each.spec, "limits")
    levels = {
        each.name: tuple(text(level, "nodeLabel") for level in entries(each.spec, "levels"))
        for each in of["Topology"]
    }
    return Configuration(
        tree or tree_of(of["ClusterQueue"] + of["Cohort"]),
        read_settings(running_settings(of[SETTINGS]), api_version, shares_reported=shares_reported),
        {each.name: _flavor(each, levels) for each in of["ResourceFlavor"]},
        {(each.namespace, each.name): _local_queue(each.spec) for each in of["LocalQueue"]},
        {
            each.name: (active["reason"], active["message"])
            for each in of["ClusterQueue"]
            if (active := each.conditions.get("Active"))
            and active["status"] == "False"
            and active["reason"] != "Stopped"
        },
        {each.name: text(each.spec, "controllerName") for each in of["AdmissionCheck"]},
        {each.name: each.labels for each in of["Namespace"]},
        {namespace: _limits(items) for namespace, items in ranges.items()},
        {each.name: amounts_in(section(each.spec, "overhead"), "podFixed") for each in of["RuntimeClass"]},
    )


def running_settings(revisions: Sequence[Revision]) -> list[Spec]:
    """Kueue reads its settings when it starts. An edit since the last change of leader is not in force."""
    leases = (each.started_at for each in revisions if "acquireTime" in each.spec)
    restarted = max(leases, default=NEVER)
    return [
        each.spec
        for each in revisions
        if not ("configVersion" in each.spec and each.number > 1 and each.started_at > restarted)
    ]


def _flavor(revision: Revision, levels: Mapping[str, tuple[str, ...]]) -> Flavor:
    spec, topology = revision.spec, text(revision.spec, "topologyName")
    labels = {key: str(value) for key, value in section(spec, "nodeLabels").items()}
    taints = taints_in(spec, "nodeTaints")
    return Flavor(revision.name, labels, taints, tolerations_in(spec), topology, levels.get(topology, ()))


def _local_queue(spec: Spec) -> LocalQueue:
    return LocalQueue(text(spec, "clusterQueue"), specs.stop_policy_of(spec), specs.weight_of(spec))


def _limits(items: list[Spec]) -> Limits:
    """The first default wins, and the tightest bound."""
    limits = Limits(Defaults({}, {}), defaultdict(dict), defaultdict(dict))
    for item in reversed(items):
        type_ = text(item, "type")
        if type_ == "Container":
            limits.defaults.requests.update(amounts_in(item, "defaultRequest"))
            limits.defaults.limits.update(amounts_in(item, "default"))
        for key, bounds, tighter in (("min", limits.least[type_], max), ("max", limits.most[type_], min)):
            for resource, amount in amounts_in(item, key).items():
                bounds[resource] = tighter(amount, bounds.get(resource, amount))
    return limits
