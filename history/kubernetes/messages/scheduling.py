"""Why kube-scheduler found no node for a Pod: the text of FailedScheduling, and of its condition."""

import re
from typing import NamedTuple

from history.kubernetes.messages.eviction import original

# The API server's own bound on a condition's message is lower.
_LONGEST = 65536
_CUT_SHORT = " ..."
UNKNOWN = "unknown"


class Refusal(NamedTuple):
    kind: str
    # None for a reason that rules out the Pod before any node is looked at.
    nodes: int | None
    text: str
    # The resource, the taint as key=value, or the claim, where the text names one.
    detail: str = ""


class Unschedulable(NamedTuple):
    total_nodes: int | None
    # Most nodes first.
    refusals: list[Refusal]
    # What the scheduler said of making room by preemption. It counts the same nodes again.
    preemption: str = ""
    cut_short: bool = False

    @property
    def counted_nodes(self) -> int:
        return sum(each.nodes or 0 for each in self.refusals)

    @property
    def all_nodes_counted(self) -> bool | None:
        """None if that cannot be told. A node that lacks several resources is counted once for each."""
        if not self.counted_nodes or self.total_nodes is None or self.counted_nodes > self.total_nodes:
            return None
        return self.counted_nodes == self.total_nodes


_HEAD = re.compile(r"0/([0-9]{1,9}) nodes are available: ?")
_TAIL = re.compile(
    r"[.,] (?=preemption: |no new claims to deallocate|still not schedulable|not found\b"
    r"|(?:deallocation|deletion) of ResourceClaim completed)"
)
_COUNTED = re.compile(r"([0-9]{1,9}) (.*+)")
_BEFORE_A_COUNT = re.compile(r", (?=[0-9]{1,9} )")
_CLAIM = r'persistentvolumeclaim "(?P<detail>[^"]{1,320})"'

# Each is matched at the start, after any "node(s) ". The first match wins.
_FORMS = (
    ("insufficient-resource", r"Insufficient (?P<detail>\S{1,320})$"),
    ("too-many-pods", r"Too many pods"),
    ("taint", r"had (?:untolerated )?taint \{(?P<detail>[^:}]{1,320}): ?(?P<value>[^}]{0,320})\}"),
    ("taint", r"had untolerated taint|had taints that the pod didn't tolerate"),
    ("cordoned", r"were unschedulable"),
    ("node-affinity", r"didn't match (?:Pod's|scheduler-enforced) node affinity|didn't match node selector"),
    ("node-affinity", r"didn't match the requested node name|didn't satisfy plugin\(s\) \[NodeAffinity\]"),
    ("node-features", r"didn't match Pod's required features"),
    ("host-port", r"didn't have free ports"),
    ("pod-anti-affinity", r"didn't match pod anti-affinity|didn't satisfy existing pods anti-affinity"),
    ("pod-affinity", r"didn't match pod affinity|pod affinity terms conflict"),
    ("topology-spread", r"didn't match pod topology spread constraints"),
    ("volume-affinity", r"had volume node affinity conflict|didn't match PersistentVolume's node affinity"),
    ("volume-affinity", r"had no available volume zone"),
    ("no-volume", r"didn't find available persistent volumes|did not have enough free storage"),
    ("no-volume", r"unavailable due to one or more pvc"),
    ("volume-limit", r"exceed max volume count"),
    (
        "volume-in-use",
        r"had no available disk|unavailable due to PersistentVolumeClaim with ReadWriteOncePod",
    ),
    ("volume-in-use", r"node has pod using PersistentVolumeClaim"),
    ("unbound-claim", r"pod has unbound (?:immediate )?PersistentVolumeClaims"),
    ("missing-claim", rf"{_CLAIM} not found"),
    ("missing-claim", rf"waiting for ephemeral volume controller to create the {_CLAIM}"),
    ("deleted-claim", rf"{_CLAIM} is being deleted"),
    ("lost-volume", rf"{_CLAIM} bound to non-existent persistentvolume"),
    ("volume-binding", r'running PreBind plugin "VolumeBinding": '),
    ("device-claim", r"cannot allocate all claims|resourceclaim |request \S{1,320} device class"),
    ("no-nodes", r"no nodes available to schedule pods"),
)
_REFUSALS = [(kind, re.compile(form)) for kind, form in _FORMS]


def parse_unschedulable(message: str) -> Unschedulable:
    """Text that no grammar matches, such as another scheduler's, is one refusal of the kind `unknown`."""
    text = " ".join(original(message[:_LONGEST]).split())
    cut_short = text.endswith(_CUT_SHORT) or len(message) > _LONGEST
    head = _HEAD.match(text)
    if not head:
        refusal = _refusal(None, text)
        return Unschedulable(0 if refusal.kind == "no-nodes" else None, [refusal], "", cut_short)
    reasons, *tail = _TAIL.split(". " + text[head.end() :], maxsplit=1)
    preemption = "".join(tail).partition("preemption: ")[2].rstrip(".")
    cut_short = cut_short and not tail
    reasons = reasons[2:] if cut_short else reasons[2:].rstrip(".")
    if not _COUNTED.match(reasons):
        return Unschedulable(
            int(head[1]), [_refusal(None, reasons)] if reasons else [], preemption, cut_short
        )
    counted = filter(None, map(_COUNTED.match, _BEFORE_A_COUNT.split(reasons)))
    refusals = [_refusal(int(each[1]), each[2]) for each in counted]
    refusals.sort(key=lambda each: -(each.nodes or 0))
    return Unschedulable(int(head[1]), refusals, preemption, cut_short)


def _refusal(nodes: int | None, text: str) -> Refusal:
    for kind, pattern in _REFUSALS:
        if match := pattern.match(text.removeprefix("node(s) ")):
            parts = match.groupdict()
            detail = "=".join(filter(None, (parts.get("detail"), parts.get("value"))))
            return Refusal(kind, nodes, text, detail)
    return Refusal(UNKNOWN, nodes, text)


_CREATED_POD = re.compile(r"Created pod: (\S{1,320})")


def parse_created_pod(message: str) -> str | None:
    """The name in a controller's SuccessfulCreate Event."""
    match = _CREATED_POD.match(original(message))
    return match[1] if match else None


class QuotaRefusal(NamedTuple):
    """The API server's refusal of a Pod for a ResourceQuota. Each figure is text, as in `requests.cpu=2`."""

    name: str
    requested: str = ""
    used: str = ""
    limited: str = ""
    # The requests or limits that the quota demands of every container.
    unspecified: str = ""


_QUOTA_REFUSAL = re.compile(
    r"exceeded quota: (?P<name>[^\s,]{1,320})"
    r"(?:, requested: (?P<requested>\S{1,700}), used: (?P<used>\S{1,700}), limited: (?P<limited>\S{1,700}))?"
    r"|failed quota: (?P<strict>[^\s:]{1,320}): must specify (?P<unspecified>.{1,700})"
)


def parse_quota_refusal(message: str) -> QuotaRefusal | None:
    match = _QUOTA_REFUSAL.search(message[:_LONGEST])
    if not match:
        return None
    parts = match.groupdict("")
    strict = parts.pop("strict")
    return QuotaRefusal(**parts | {"name": parts["name"] or strict})
