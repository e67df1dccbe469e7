"""Where Kueue placed a Workload in a topology, and the nodes that failed under it."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import NamedTuple

from history.contract.objects.topology import Domain, FailedNode, described, some
from history.contract.objects.workloads import Attempt
from history.kubernetes.domains import HOSTNAME, domains_in
from history.kubernetes.objects import Workload, by_type
from history.kubernetes.specs import text, texts
from history.lifecycle.facts import Fact, fact_in
from history.lifecycle.life import Version

ASSIGNED, FAILED, REPLACED = "TopologyAssigned", "NodeFailed", "NodeReplaced"

# By name, the labels that these Nodes had at that moment.
NodeLabels = Callable[[Iterable[str], datetime], Mapping[str, Mapping[str, str]]]


class Reassignment(NamedTuple):
    """`reason` is `ASSIGNED`, `FAILED` or `REPLACED`. `domains` are where the Workload was from then on."""

    reason: str
    version: Version[Workload]
    at: datetime | None
    domains: list[Domain]
    failed: Sequence[str] = ()
    replacements: Sequence[str] = ()


def moves_in(
    versions: Iterable[Version[Workload]], labels_of: NodeLabels = lambda *_: {}
) -> Iterator[Reassignment]:
    reserved_before: datetime | None = None
    assigned_before: list[object] = []
    domains: list[Domain] = []
    unhealthy: list[str] = []
    for version in versions:
        status = version.state.status
        assignments = status.admission.pod_set_assignments if status.admission else []
        assigned: list[object] = [
            each.topology_assignment for each in assignments if each.topology_assignment
        ]
        if not assignments and not assigned_before:
            continue
        reserved_at = _reserved_at(version.state) if assignments else None
        anew = reserved_at != reserved_before
        if assigned and (anew or assigned != assigned_before):
            before, domains = domains, _domains(version, labels_of)
            lost, gained = _hosts(before) - _hosts(domains), _hosts(domains) - _hosts(before)
            if anew or not assigned_before:
                yield Reassignment(ASSIGNED, version, reserved_at if anew else None, domains)
            elif lost and gained:
                yield Reassignment(REPLACED, version, None, domains, sorted(lost), sorted(gained))
        marked = [each.name for each in status.unhealthy_nodes]
        if assigned and (failed := [name for name in marked if anew or name not in unhealthy]):
            yield Reassignment(FAILED, version, None, domains, failed)
        reserved_before, assigned_before, unhealthy = reserved_at, assigned, marked


def _reserved_at(workload: Workload) -> datetime | None:
    reserved = by_type(workload.status.conditions).get("QuotaReserved")
    return reserved.last_transition_time if reserved else None


def _domains(version: Version[Workload], labels_of: NodeLabels) -> list[Domain]:
    """Where the lowest level is the node, Kueue names no other. The Nodes' labels give the one asked for."""
    workload, found = version.state, []
    asked = {
        each.name: text(each.topology_request, "required", "preferred") for each in workload.spec.pod_sets
    }
    for each in workload.status.admission.pod_set_assignments if workload.status.admission else []:
        levels, level = texts(each.topology_assignment, "levels"), asked.get(each.name)
        own = [
            Domain(each.name, dict(zip(levels, values, strict=False)), count)
            for values, count in domains_in(each.topology_assignment)
        ]
        if level and level not in levels and HOSTNAME in levels:
            labels = labels_of((domain.levels.get(HOSTNAME, "") for domain in own), version.observed_at)
            for domain in own:
                if value := labels.get(domain.levels.get(HOSTNAME, ""), {}).get(level):
                    domain.levels = {level: value, **domain.levels}
        found += own
    return found


def _hosts(domains: list[Domain]) -> Counter[str]:
    hosts: Counter[str] = Counter()
    for each in domains:
        if host := each.levels.get(HOSTNAME):
            hosts[host] += each.pod_count
    return hosts


def fact_of_move(move: Reassignment) -> Fact:
    message = f"Placed in {described(move.domains)}"
    if move.reason == FAILED:
        message = f"Kueue marked {some(move.failed)} as unhealthy"
    elif move.reason == REPLACED:
        message = f"Kueue replaced {some(move.failed)} with {some(move.replacements)}, without an eviction"
    return fact_in(move.version, "event", move.at, move.reason, message)


def place_attempts(attempts: Sequence[Attempt], moves: Iterable[Reassignment]) -> None:
    """Fills in the attempts' domains and failed nodes."""
    for move in moves:
        # Where Kueue's clock is ahead of ours, a reservation is dated after it was observed.
        seen = max(move.version.observed_at, move.version.exact(_reserved_at(move.version.state)))
        attempt = next((each for each in reversed(attempts) if each.reserved_at <= seen), None)
        if attempt is None:
            continue
        attempt.domains = move.domains
        for node in move.failed:
            open_ = [each for each in attempt.failed_nodes if each.node == node and not each.replacements]
            if open_:
                open_[0].replacements = list(move.replacements)
            else:
                attempt.failed_nodes.append(FailedNode(node, seen, list(move.replacements)))
