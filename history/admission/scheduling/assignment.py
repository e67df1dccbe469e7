"""What a Workload would be given: its flavors, and whether it fits them or must preempt."""

from collections.abc import Sequence
from enum import IntEnum

from msgspec import Struct

from history.admission.results import (
    Grant,
    Obstacle,
    Target,
)
from history.admission.scheduling.demands import Demand
from history.admission.state.topology import Placement
from history.kubernetes.specs import Slot


class Mode(IntEnum):
    """From the worst to the best."""

    NO_FIT = 0
    NO_CANDIDATES = 1
    PREEMPT = 2
    RECLAIM = 3
    FIT = 4


# An enum's attribute takes several times as long to look up.
NO_FIT, NO_CANDIDATES, PREEMPT, RECLAIM, FIT = Mode


class FlavorAssignment(Struct, gc=False):
    """One flavor, for the resources of one resource group."""

    mode: Mode
    borrowing: int
    amounts: Sequence[tuple[Slot, int]] = ()
    contested: Sequence[Slot] = ()


class Assignment(Struct, gc=False):
    mode: Mode = FIT
    # The height of the lowest subtree whose quota it fits. 0 is its own queue.
    borrowing: int = 0
    # Each demand, with what it was given of each of its resource groups.
    given: list[tuple[Demand, list[FlavorAssignment]]] = []
    # What it adds to its queue's usage.
    usage: dict[Slot, int] = {}
    # The slots in which it does not fit as things stand.
    contested: list[Slot] = []
    placement: Placement = {}
    victims: list[Target] = []
    obstacles: list[Obstacle] = []
    # Where the search for a flavor stopped before the last: the flavors up to there.
    passed: list[str] = []

    @property
    def can_go(self) -> bool:
        return self.mode == FIT or bool(self.victims)

    @property
    def grants(self) -> list[Grant]:
        found = []
        for demand, chosen in self.given:
            flavors = {resource: flavor for each in chosen for (flavor, resource), _ in each.amounts}
            found += [
                Grant(name, pods, {key: flavors[key] for key in resources if key in flavors})
                for name, pods, resources in demand.pod_sets
            ]
        return found
