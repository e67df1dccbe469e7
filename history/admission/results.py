"""What the model answers with. Amounts are in cores, bytes or units, and Workloads are UIDs."""

from datetime import datetime
from typing import Literal, NamedTuple

from msgspec import Struct

from history.kubernetes.quantities import Amounts

IN_QUEUE = "InClusterQueue"
RECLAMATION = "InCohortReclamation"
WHILE_BORROWING = "InCohortReclaimWhileBorrowing"
FAIR_SHARING = "InCohortFairSharing"


class Obstacle(Struct, frozen=True, gc=False):
    """One reason that a Workload gets no quota."""


# It is not in line.


class Held(Obstacle, frozen=True):
    """By its own state. `detail` names the gates, the checks or the reason of the eviction."""

    reason: Literal["deactivated", "gated", "on-hold", "replacement-pods", "variants", "checks", "backoff"]
    detail: str = ""
    until: datetime | None = None


class MissingQueue(Obstacle, frozen=True):
    kind: str
    name: str


class StoppedQueue(Obstacle, frozen=True):
    kind: str
    name: str
    policy: str


class InactiveQueue(Obstacle, frozen=True):
    """With the reason and the message of the ClusterQueue's own condition, or the reason CohortCycle."""

    name: str
    reason: str
    message: str


class NamespaceMismatch(Obstacle, frozen=True):
    queue: str


# It does not fit.


class OutOfRange(Obstacle, frozen=True):
    """It breaks a LimitRange for a Container or a Pod, or asks for more than its own limit."""

    pod_set: str
    scope: str
    bound: Literal["min", "max", "limit"]
    resource: str
    request: float
    allowed: float


class Uncovered(Obstacle, frozen=True):
    """The ClusterQueue has no quota for the resource."""

    pod_set: str
    resource: str


class Unsuitable(Obstacle, frozen=True):
    """`detail` is the taint, the label keys that do not match, the level, or the earlier slice's flavor."""

    pod_set: str
    flavor: str
    reason: Literal["taint", "affinity", "no-topology", "only-topology", "level", "slice", "variant"]
    detail: str = ""


class OverCapacity(Obstacle, frozen=True):
    """More than the queue could get with nothing running. `request` includes earlier pod sets."""

    pod_set: str
    flavor: str
    resource: str
    request: float
    capacity: float


class Shortfall(Obstacle, frozen=True):
    """Kueue's "more needed". A slice that replaces another requests only the difference."""

    pod_set: str
    flavor: str
    resource: str
    request: float
    short: float
    # What binds: the borrowing limit of this queue or cohort, or the quota of the root.
    limit: Literal["borrowing-limit", "quota"]
    limit_kind: str
    limit_name: str
    # If not, Kueue does not look for victims, so no priority helps.
    may_preempt: bool


class Domain(NamedTuple):
    """A rack, say: its label values from the widest level down, and how many of the Pods it has room for."""

    values: tuple[str, ...]
    room: int
    # With no Workload in it.
    room_when_empty: int
    # What Workloads and other Pods hold there, by UID.
    workloads: dict[str, Amounts]
    pods: dict[str, Amounts]


class NoRoom(Obstacle, frozen=True):
    """`level` is the one that must hold all `count` Pods, or empty if they may spread."""

    pod_set: str
    flavor: str
    topology: str
    level: str
    count: int
    # The roomiest first. `assess` alone fills these in.
    domains: tuple[Domain, ...] = ()


# It is not its turn.


class BehindHead(Obstacle, frozen=True):
    """The head of a StrictFIFO queue does not fit, or the head of any queue awaits its victims."""

    head: str
    reason: Literal["strict-fifo", "preempting"]


class TakenByThoseAhead(Obstacle, frozen=True):
    """It fits as things stand, but not once these, ahead of it in its queue, have their quota."""

    workloads: tuple[str, ...]


class SetAsideWith(Obstacle, frozen=True):
    """Kueue does not evaluate it, having refused a Workload of the same shape and priority."""

    twin: str


class KeptFor(Obstacle, frozen=True):
    """The head of another queue comes first in each cycle, and takes or keeps what it would need."""

    head: str
    queue: str
    reason: Literal["blocked", "preempting", "admitted"]
    # By flavor, then by resource.
    amounts: dict[str, Amounts]


class AwaitingPodsReady(Obstacle, frozen=True):
    """blockAdmission halts every admission until these have their Pods ready."""

    workloads: tuple[str, ...]


class PreemptionGated(Obstacle, frozen=True):
    gates: tuple[str, ...]


class Target(NamedTuple):
    """A Workload that the model would make a victim."""

    uid: str
    queue: str
    # As in the Preempted condition.
    reason: str


class Grant(NamedTuple):
    """What a pod set would get. `pods` is below its count after a partial admission."""

    pod_set: str
    pods: int
    # By resource.
    flavors: dict[str, str]


class PlaceInLine(NamedTuple):
    """`position` counts from 1."""

    position: int
    length: int
    ahead: list[str]


Outcome = Literal["fits", "preempts", "not-now", "never", "unknown"]


class Assessment(Struct, frozen=True):
    outcome: Outcome
    queue: str | None = None
    # What decides comes first: why it is not in line, then why it is not its turn, then what it lacks.
    obstacles: tuple[Obstacle, ...] = ()
    # Where it fits or would fit, by quota and topology alone, and whom it would preempt for that.
    grants: tuple[Grant, ...] = ()
    victims: tuple[Target, ...] = ()
    # With nothing else running, under these quotas, flavors and Nodes.
    can_ever_fit: bool | None = None
    # Kinds that bear on it and are not wholly on record.
    unrecorded: tuple[str, ...] = ()
    # Switches that are not on record and would change the outcome, the grants or the victims, as guessed.
    assumed: dict[str, bool] = {}
