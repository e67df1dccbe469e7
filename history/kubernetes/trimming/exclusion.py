"""Takes the names in namespaces that are not recorded out of what is recorded."""

import re

from history.kubernetes.events import Event
from history.kubernetes.messages.commands import DROPPED
from history.kubernetes.messages.eviction import parse_victim
from history.kubernetes.objects import Config, Ref
from history.kubernetes.rules import Rules

_SCHEDULERS_PREEMPTOR = re.compile(r"(?<=Preempted by )(?P<namespace>[^/\s]++)/\S++")
# As NAMESPACE/NAME, or the kubelet's NAME_NAMESPACE(UID). Not a path of queues, nor nvidia.com/gpu.
_NAMES = (
    re.compile(r"(?<![\w./-])(?P<namespace>[a-z0-9-]{1,63}+)/(?>[a-z0-9.-]{0,252}[a-z0-9])(?![:@]\w|/)"),
    re.compile(r"(?<![\w.-])[a-z0-9.-]{1,253}+_(?P<namespace>[a-z0-9-]{1,63}+)(?=\()"),
)


def exclude_from_event(event: Event, rules: Rules) -> bool:
    """Changes the Event in place. Returns whether it is kept at all."""
    victim = parse_victim(event.message)
    if not rules.records(event.regarding) or (victim and not rules.records(victim.workload)):
        return False
    if event.related and not rules.records(event.related):
        # Its UID stays, as it does in the message: it joins the accounts of one preemption.
        event.related = Ref(event.related.kind, uid=event.related.uid)
    event.message = without_excluded_names(event.message, rules)
    return True


def exclude_from_config(config: Config, rules: Rules) -> None:
    claim = config.spec.get("claimRef")
    if isinstance(claim, dict) and not rules.records_namespace(str(claim.get("namespace", ""))):
        del config.spec["claimRef"]


def without_excluded_names(message: str, rules: Rules) -> str:
    """In free text `a/b` can be anything, so it counts as a name only if `a` was excluded by name."""
    message = _SCHEDULERS_PREEMPTOR.sub(
        lambda found: found[0] if rules.records_namespace(found["namespace"]) else "a pod", message
    )
    for name in _NAMES:
        message = name.sub(lambda found: DROPPED if rules.excludes(found["namespace"]) else found[0], message)
    return message
