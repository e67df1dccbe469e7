"""The job that a Workload stands for, and how that job ended."""

from history.journal.observations import identity
from history.kubernetes.kinds import group_of
from history.kubernetes.objects import Owner, OwnerReference, Workload
from history.lifecycle.facts import Ending
from history.lifecycle.life import Life, Version

_SUCCESS = ("Complete", "Completed", "Succeeded", "SUCCEEDED", "COMPLETED")
_FAILURE = ("Failed", "FAILED", "SUBMISSION_FAILED")


def workload_owner(life: Life[Workload]) -> OwnerReference | None:
    """The job that the Workload stands for. A group of plain Pods has none."""
    if life.owner:
        return life.owner
    for version in reversed(life.versions):
        metadata = version.state.metadata
        for owner in metadata.owner_references:
            if owner.kind != "Pod" or group_of(owner.api_version):
                return owner
    # Known only from Events: the job has one that says it created this Workload.
    created = (each.event.regarding for each in life.creations)
    job = next((ref for ref in created if ref.kind != "Pod" or ref.name in life.ref.name), None)
    return OwnerReference(job.api_version, job.kind, job.name, identity(job)) if job else None


def owner_ending(life: Life[Owner]) -> Ending | None:
    """Its last outcome, at the time when that was first seen. A RayJob that fails can be tried again."""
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
