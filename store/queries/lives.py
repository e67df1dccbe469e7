"""Gathers the lives of a job's objects from the journal, for timelines and explanations."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import Row

from history.answers.common import Reference
from history.dossier import Dossier
from history.facts import Fact
from history.objects import Ref
from history.pod import PodLife
from history.workload.life import workload_facts
from store.projections.workloads import owner_endings
from store.queries.reader import Reader
from store.queries.references import DEEPEST_CHAIN, descendants, pods_of, references, slices_of


class Life(NamedTuple):
    reference: Reference
    dossier: Dossier[Any]
    facts: list[Fact]


class Family(NamedTuple):
    """`main` is the object asked about, or every slice of an elastic job."""

    main: list[Life]
    owners: list[Life]
    pods: list[Life]


def lives(reader: Reader, cluster: str, uids: Sequence[str]) -> list[Life]:
    """In the order given. An object that is not on record, or not the caller's to see, is left out."""
    known = references(reader, ((cluster, uid) for uid in uids))
    visible = {
        uid: each for uid in uids if (each := known.get((cluster, uid))) and each.resolution != "hidden"
    }
    refs = {uid: Ref(each.kind, each.namespace or "", each.name or "") for uid, each in visible.items()}
    dossiers = reader.archive(cluster).dossiers(refs)
    owners = {uid: each.owner.uid for uid, each in visible.items() if each.kind == "Workload" and each.owner}
    endings = owner_endings(reader.connection, cluster, set(owners.values())) if owners else {}
    found = []
    for uid, reference in visible.items():
        dossier, facts = dossiers[uid], []
        if reference.kind == "Workload":
            facts = workload_facts(dossier, endings.get(owners.get(uid, "")))
        elif reference.kind == "Pod":
            facts = PodLife(dossier).facts
        found.append(Life(reference, dossier, facts))
    return found


def family_of(reader: Reader, subject: Row[Any]) -> Family:
    """`subject` is a row of `objects`."""
    cluster = subject.cluster
    if subject.kind == "Pod":
        return Family(lives(reader, cluster, [subject.uid]), [], [])
    if subject.kind == "Workload":
        main = slices_of(reader, subject)
        pod_uids = pods_of(reader, cluster, main)
    else:
        main = [subject.uid]
        pod_uids = sorted(row.uid for row in descendants(reader, cluster, main) if row.kind == "Pod")
    own, pod_lives = lives(reader, cluster, main), lives(reader, cluster, pod_uids)
    return Family(own, _owners(reader, cluster, own, pod_lives), pod_lives)


def _owners(reader: Reader, cluster: str, main: list[Life], pods: list[Life]) -> list[Life]:
    """A Workload's owner, and whatever stands between that and its Pods."""
    tops = {
        life.reference.owner.uid
        for life in main
        if life.reference.kind == "Workload" and life.reference.owner
    }
    seen = {life.reference.uid for life in main + pods}
    # A Pod that Kueue queues itself has owners that are shared with other Workloads.
    wanted = set() if not tops - seen and main[0].reference.kind == "Workload" else tops | _owner_uids(pods)
    found: list[Life] = []
    for _ in range(DEEPEST_CHAIN):
        if level := sorted(wanted - seen):
            seen.update(level)
            above = lives(reader, cluster, level)
            found += above
            wanted = _owner_uids([life for life in above if life.reference.uid not in tops])
    return found


def _owner_uids(owned: list[Life]) -> set[str]:
    return {life.reference.owner.uid for life in owned if life.reference.owner}
