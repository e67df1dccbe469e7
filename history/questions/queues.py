"""Questions about queues, cohorts and flavors, and the edits made to them."""

from typing import Annotated

from history.answers import queues
from history.answers.common import Page
from history.errors import UsageError
from history.kinds import KINDS, KUEUE_GROUP, SETTINGS
from history.questions.common import At, ListQuery, Namespace, Query, Question, about

CONFIG_KINDS = (*(kind.name for kind in KINDS if kind.shape == "config"), SETTINGS)
# Nodes, volumes and the like change too often to be listed unasked.
USUAL_CONFIG_KINDS = (
    *(kind.name for kind in KINDS if kind.shape == "config" and kind.group == KUEUE_GROUP),
    "PriorityClass",
    SETTINGS,
)


class QueuesQuery(ListQuery, kw_only=True, frozen=True):
    """With a window, whatever existed in it, each as it last was."""

    at: At = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.at and (self.since or self.until):
            raise UsageError("give either at or a window (since, until), not both")


class LocalQueuesQuery(QueuesQuery, kw_only=True, frozen=True):
    namespace: Namespace = None
    cluster_queue: Annotated[str | None, about("Only those that lead to this ClusterQueue.")] = None


class NamedQuery(Query, kw_only=True, frozen=True):
    name: str
    at: At = None


class LocalQueueQuery(NamedQuery, kw_only=True, frozen=True):
    namespace: Annotated[str | None, about("Needed if several namespaces have one of this name.")] = None


class ChangesQuery(ListQuery, kw_only=True, frozen=True):
    kind: Annotated[
        str | None,
        about(f"One of {', '.join(CONFIG_KINDS)}. By default Kueue's own kinds, and PriorityClass."),
    ] = None
    name: Annotated[str | None, about("The object's name.")] = None
    namespace: Namespace = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.kind and not self.kinds:
            raise UsageError(f"kind: {self.kind!r} is not one of {', '.join(CONFIG_KINDS)}")

    @property
    def kinds(self) -> tuple[str, ...]:
        if self.kind is None:
            return USUAL_CONFIG_KINDS
        return tuple(kind for kind in CONFIG_KINDS if kind.lower() == self.kind.lower())


CLUSTER_QUEUES = Question(
    "listClusterQueues",
    "/cluster-queues",
    "ClusterQueues with their quota and usage, by name",
    QueuesQuery,
    Page[queues.ClusterQueue],
)
CLUSTER_QUEUE = Question(
    "getClusterQueue", "/cluster-queues/{name}", "A ClusterQueue", NamedQuery, queues.ClusterQueueDetail
)
LOCAL_QUEUES = Question(
    "listLocalQueues",
    "/local-queues",
    "LocalQueues with their usage, by namespace and name",
    LocalQueuesQuery,
    Page[queues.LocalQueue],
)
LOCAL_QUEUE = Question(
    "getLocalQueue", "/local-queues/{name}", "A LocalQueue", LocalQueueQuery, queues.LocalQueueDetail
)
COHORTS = Question(
    "listCohorts", "/cohorts", "Cohorts, also those that are only named", QueuesQuery, Page[queues.Cohort]
)
COHORT = Question("getCohort", "/cohorts/{name}", "A cohort", NamedQuery, queues.CohortDetail)
RESOURCE_FLAVORS = Question(
    "listResourceFlavors",
    "/resource-flavors",
    "ResourceFlavors with each queue's quota of them, by name",
    QueuesQuery,
    Page[queues.ResourceFlavor],
)
RESOURCE_FLAVOR = Question(
    "getResourceFlavor",
    "/resource-flavors/{name}",
    "A ResourceFlavor",
    NamedQuery,
    queues.ResourceFlavorDetail,
)
CONFIG_CHANGES = Question(
    "listConfigChanges",
    "/config-changes",
    "Edits to queues, quotas and settings, newest first",
    ChangesQuery,
    Page[queues.ConfigChange],
)
