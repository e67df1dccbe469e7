"""Which Workload a Pod belongs to."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import NamedTuple

from history.kubernetes.objects import Metadata, Pod
from history.lifecycle.life import Life
from history.times import NEVER

_FAMILIES = {
    "AppWrapper": "AppWrapper",
    **dict.fromkeys(("JobSet", "TrainJob"), "JobSet"),
    **dict.fromkeys(("RayJob", "RayService"), "Ray"),
}
# As KubeRay names the cluster of a RayJob or a RayService.
_RAY_CLUSTER = re.compile(r"(.+?)(?:-raycluster)?-[bcdfghj-np-tv-xz24-9]{5}")


class Candidate(NamedTuple):
    """A Workload that a Pod may belong to."""

    uid: str
    created_at: datetime
    deleted_at: datetime | None
    pod_group: bool


def workload_name_of(life: Life[Pod]) -> str | None:
    """The Workload that the Pod names itself, or else the `job_key` that it hints at."""
    for version in reversed(life.versions):
        metadata = version.state.metadata
        for key in ("prebuilt-workload-name", "pod-group-name", "workload"):
            if name := metadata.kueue(key):
                return name
    return _job_hinted_at(life.versions[-1].state.metadata) if life.versions else None


def _job_hinted_at(pod: Metadata) -> str | None:
    """The job that the Pod's labels or its owner's name point to, for when an owner is not on record."""
    if name := pod.labels.get("workload.codeflare.dev/appwrapper"):
        return job_key("AppWrapper", name)
    # A TrainJob gives its JobSet its own name.
    if name := pod.labels.get("jobset.sigs.k8s.io/jobset-name"):
        return job_key("JobSet", name)
    owner = pod.controller
    generated = _RAY_CLUSTER.fullmatch(owner.name) if owner and owner.kind == "RayCluster" else None
    return job_key("RayJob", generated[1]) if generated else None


def job_key(kind: str | None, name: str | None) -> str | None:
    """Stands for a job where a Workload's name would. It has a slash, which no name can have."""
    return f"{_FAMILIES[kind]}/{name}" if kind in _FAMILIES else None


class PodTimes(NamedTuple):
    created_at: datetime
    scheduled_at: datetime | None
    deleted_at: datetime | None


class Candidates:
    """The Workloads that Pods may belong to."""

    def __init__(self) -> None:
        # By namespace, and then by name, `job_key` or owner's UID.
        self._named: dict[tuple[str, str | None], list[Candidate]] = defaultdict(list)
        self._owned: dict[tuple[str, str | None], list[Candidate]] = defaultdict(list)

    def add(
        self, candidate: Candidate, namespace: str, name: str, owner_uid: str | None, job: str | None
    ) -> None:
        self._named[namespace, name].append(candidate)
        # The groups of a LeaderWorkerSet share one owner, so only a name can tell them apart.
        if not candidate.pod_group:
            self._owned[namespace, owner_uid].append(candidate)
            if job:
                self._named[namespace, job].append(candidate)

    def choose(
        self, uid: str, namespace: str, name: str | None, pod: PodTimes, owner_of: Callable[[str], str | None]
    ) -> str | None:
        """The Workload that the Pod names, else its own or its nearest owner's, else one it hints at."""
        chain: dict[str, None] = {}
        link: str | None = uid
        while link and link not in chain:
            chain[link], link = None, owner_of(link)
        named = self._named.get((namespace, name), [])
        owned = [self._owned.get((namespace, each), []) for each in chain]
        in_order = [*owned, named] if name and "/" in name else [named, *owned]
        return next(filter(None, (_contemporary(pod, each) for each in in_order)), None)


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
