"""Which Workload a Pod belongs to, and how its owner ended."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import NamedTuple

from history.kubernetes.objects import Owner, Pod
from history.lifecycle.life import Life, Version
from history.lifecycle.workload.facts import Ending
from history.times import NEVER

_SUCCESS = ("Complete", "Completed", "Succeeded", "SUCCEEDED", "COMPLETED")
_FAILURE = ("Failed", "FAILED", "SUBMISSION_FAILED")


class Candidate(NamedTuple):
    uid: str
    created_at: datetime
    deleted_at: datetime | None
    pod_group: bool


def workload_name_of(life: Life[Pod]) -> str | None:
    """The Workload that the Pod names itself."""
    for version in reversed(life.versions):
        metadata = version.state.metadata
        for key in ("prebuilt-workload-name", "pod-group-name", "workload"):
            if name := metadata.kueue(key):
                return name
    return None


class PodTimes(NamedTuple):
    created_at: datetime
    scheduled_at: datetime | None
    deleted_at: datetime | None


def choose_workload(
    pod: PodTimes, named: Sequence[Candidate], owned: Iterable[Sequence[Candidate]]
) -> str | None:
    """`named` bear the name that the Pod gives; `owned` belong to the Pod, then to each owner above it."""
    if chosen := _contemporary(pod, named):
        return chosen
    for candidates in owned:
        # The groups of a LeaderWorkerSet share one owner, so only a name can tell them apart.
        if chosen := _contemporary(pod, [each for each in candidates if not each.pod_group]):
            return chosen
    return None


def _contemporary(pod: PodTimes, candidates: Sequence[Candidate]) -> str | None:
    coexisting = [
        each
        for each in candidates
        if (each.deleted_at or NEVER) >= pod.created_at
        and each.created_at.replace(microsecond=0) <= (pod.deleted_at or NEVER)
    ]
    if not coexisting:
        return None
    coexisting.sort(key=lambda each: (each.created_at, each.uid))
    # A job's Pods are made under its Workload. A group's are made first, and are gated until it is admitted.
    joined_at = (pod.scheduled_at or NEVER) if coexisting[-1].pod_group else pod.created_at
    earlier = [each for each in coexisting if each.created_at.replace(microsecond=0) <= joined_at]
    return (earlier[-1] if earlier else coexisting[0]).uid


def owner_ending(life: Life[Owner]) -> Ending | None:
    """How it last ended, as first told. A RayJob that fails can be tried again."""
    ending = None
    for version in reversed(life.versions):
        told = _ending_in(version)
        if told is None or (ending and ending.outcome != told.outcome):
            break
        ending = told
    return ending


def _ending_in(version: Version[Owner]) -> Ending | None:
    owner = version.state
    signs = [(each.type, each.last_transition_time) for each in owner.conditions if each.holds]
    if owner.kind == "RayJob" and owner.state == "Retrying":
        return None
    # A RayJob's deployment is Complete even when the job that it ran has failed or was stopped.
    if owner.kind == "RayJob" and owner.state == "Complete" and owner.reason not in ("", "SUCCEEDED"):
        return Ending("failed", version.exact(None))
    for sign, stamp in [*signs, (owner.reason, None), (owner.state, None)]:
        if sign in _SUCCESS or sign in _FAILURE:
            return Ending("succeeded" if sign in _SUCCESS else "failed", version.exact(stamp))
    return None
