"""The flavors that a Workload can use, going by what Kueue did and said."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache

from msgspec import Struct

from history.kubernetes.messages.pending import parse_obstacles
from history.lifecycle.facts import Fact


class UsableFlavors(Struct):
    # The Workload was given these, or lacked only quota in them.
    suited: set[str] = set()
    # Something other than quota has kept it from these.
    barred: set[str] = set()

    @property
    def usable(self) -> list[str]:
        return sorted(self.suited - self.barred)

    def learn(self, facts: Iterable[Fact]) -> None:
        for fact in facts:
            if fact.type == "pending":
                short, refused = _flavors_named(fact.message)
                self.suited |= short
                self.barred |= refused
            elif fact.type == "quota-reserved" and fact.workload and fact.workload.status.admission:
                by_resource = defaultdict(set)
                for assignment in fact.workload.status.admission.pod_set_assignments:
                    for resource, flavor in assignment.flavors.items():
                        by_resource[resource].add(flavor)
                for flavors in by_resource.values():
                    # Pod sets that went to different flavors may not be able to share one.
                    (self.suited if len(flavors) == 1 else self.barred).update(flavors)


def tells_nothing_new(message: str, usable: Sequence[str]) -> bool:
    """Whether this pending message would leave the usable flavors as they are."""
    short, refused = _flavors_named(message)
    return short.issubset(usable) and refused.isdisjoint(usable)


@lru_cache(maxsize=4096)
def _flavors_named(message: str) -> tuple[frozenset[str], frozenset[str]]:
    """Kueue weighs a flavor's quota only once its taints and labels suit the pod set."""
    obstacles = parse_obstacles(message)
    short = frozenset(each.flavor for each in obstacles if each.cause in ("quota", "exceeds-quota"))
    refused = frozenset(each.flavor for each in obstacles if each.cause in ("no-flavor", "topology"))
    return short, refused
