"""The flavors that a Workload can use, going by what Kueue did and said."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache

from history.kubernetes.messages.pending import parse_obstacles
from history.lifecycle.facts import Fact


def usable_flavors(facts: Iterable[Fact]) -> list[str]:
    """Those that it was given, or lacked only quota in, and that nothing else ever kept it from."""
    usable: set[str] = set()
    barred: set[str] = set()
    for fact in facts:
        if fact.type == "pending":
            short, refused = _flavors_named(fact.message)
            usable |= short
            barred |= refused
        elif fact.type == "quota-reserved" and fact.workload and fact.workload.status.admission:
            by_resource = defaultdict(set)
            for assignment in fact.workload.status.admission.pod_set_assignments:
                for resource, flavor in assignment.flavors.items():
                    by_resource[resource].add(flavor)
            for flavors in by_resource.values():
                # Pod sets that went to different flavors may not be able to share one.
                (usable if len(flavors) == 1 else barred).update(flavors)
    return sorted(usable - barred)


def tells_nothing_new(message: str, usable: Sequence[str]) -> bool:
    """Whether this pending message would leave `usable_flavors` as it is."""
    short, refused = _flavors_named(message)
    return short.issubset(usable) and refused.isdisjoint(usable)


@lru_cache(maxsize=4096)
def _flavors_named(message: str) -> tuple[frozenset[str], frozenset[str]]:
    """Kueue weighs a flavor's quota only once its taints and labels suit the pod set."""
    obstacles = parse_obstacles(message)
    short = frozenset(each.flavor for each in obstacles if each.cause in ("quota", "exceeds-quota"))
    refused = frozenset(each.flavor for each in obstacles if each.cause in ("no-flavor", "topology"))
    return short, refused
