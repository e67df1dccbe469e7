"""A Pod's claims, with where their volumes lie."""

from typing import NamedTuple

from history.kubernetes.constraints import Terms
from history.kubernetes.objects import Pod
from history.kubernetes.specs import text
from history.why.parts.diagnoses import When
from history.why.parts.records import Inquiry
from history.why.pods import nodes

LATE_BINDING = (
    "Give the StorageClass volumeBindingMode: WaitForFirstConsumer, so that a new volume follows its Pod."
)


class ClaimedVolume(NamedTuple):
    claim: str
    # None if the claim is not on record, or not the caller's to see.
    bound: bool | None
    evidence: str
    terms: Terms
    binding_mode: str = ""


def volumes_of(inquiry: Inquiry, when: When, pod: Pod) -> list[ClaimedVolume]:
    claims = [
        each.persistent_volume_claim.claim_name
        if each.persistent_volume_claim
        else f"{pod.metadata.name}-{each.name}"
        for each in pod.spec.volumes
        if each.persistent_volume_claim or each.ephemeral
    ]
    return [_volume(inquiry, when, name, pod.metadata.namespace) for name in claims]


def _volume(inquiry: Inquiry, when: When, name: str, namespace: str) -> ClaimedVolume:
    claim = inquiry.revision("PersistentVolumeClaim", name, when.at, namespace)
    if not claim:
        return ClaimedVolume(name, None, f"It uses the claim {name}.", [])
    volume_name, class_name = text(claim.spec, "volumeName"), text(claim.spec, "storageClassName")
    # Where a volume lies is said in the labels of Nodes.
    volume = inquiry.revision("PersistentVolume", volume_name, when.at)
    storage = inquiry.revision("StorageClass", class_name, when.at)
    terms = nodes.volume_terms(volume) if volume else []
    mode = text(storage.spec, "volumeBindingMode", default="Immediate") if storage else ""
    evidence = f"Claim {name} {when.be} " + (f"bound to volume {volume_name}" if volume_name else "not bound")
    evidence += f", which needs a node with {nodes.describe(terms)}." if terms else "."
    if mode:
        evidence += f" Its StorageClass, {class_name}, has the binding mode {mode}."
    return ClaimedVolume(name, bool(volume_name), evidence, terms, mode)
