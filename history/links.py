"""Which Workload a Pod belongs to, and how its owner ended."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import NamedTuple

from history.dossier import Dossier
from history.objects import KUEUE, Owner, Pod
from history.times import NEVER
from history.workload.life import Ending

_SUCCESS = ("Complete", "Completed", "Succeeded", "SUCCEEDED")
_FAILURE = ("Failed", "FAILED")


class Candidate(NamedTuple):
    uid: str
    created_at: datetime
    deleted_at: datetime | None
    pod_group: bool


def workload_name_of(dossier: Dossier[Pod]) -> str | None:
    """The Workload that the Pod names itself."""
    for version in reversed(dossier.versions):
        metadata = version.state.metadata
        name = metadata.kueue("prebuilt-workload-name") or metadata.kueue("pod-group-name")
        if name := name or metadata.annotations.get(KUEUE + "workload", ""):
            return name
    return None


def choose_workload(
    created_at: datetime,
    deleted_at: datetime | None,
    named: Sequence[Candidate],
    owned: Iterable[Sequence[Candidate]],
) -> str | None:
    """`named` bear the name that the Pod gives; `owned` belong to the Pod, then to each owner above it."""
    # The groups of a LeaderWorkerSet share one owner, so only a name can tell them apart.
    for candidates in (named, *([each for each in level if not each.pod_group] for level in owned)):
        coexisting = [
            each
            for each in candidates
            if (each.deleted_at or NEVER) >= created_at
            and each.created_at.replace(microsecond=0) <= (deleted_at or NEVER)
        ]
        coexisting.sort(key=lambda each: (each.created_at, each.uid))
        # A job's Workload comes before its Pods, and a plain Pod before its Workload.
        earlier = [each for each in coexisting if each.created_at.replace(microsecond=0) <= created_at]
        if coexisting:
            return (earlier[-1] if earlier else coexisting[0]).uid
    return None


def owner_ending(dossier: Dossier[Owner]) -> Ending | None:
    for version in dossier.versions:
        owner = version.state
        signs = [(each.type, each.last_transition_time) for each in owner.conditions if each.holds]
        # A RayJob's deployment is Complete even when the job that it ran has FAILED.
        for sign, stamp in [*signs, (owner.reason, None), (owner.state, None)]:
            if sign in _SUCCESS or sign in _FAILURE:
                return Ending("succeeded" if sign in _SUCCESS else "failed", version.exact(stamp))
    return None
