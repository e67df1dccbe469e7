"""Gathers the lives of a job's objects from the journal, for timelines and explanations."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from sqlalchemy import Row

from history.kubernetes.objects import Ref
from history.lifecycle.facts import facts_of_restore
from history.lifecycle.pods.facts import PodFacts
from history.lifecycle.view import LifeView
from history.lifecycle.workload.facts.reading import workload_facts
from store.projections.surroundings import owner_endings
from store.queries.reading.reader import Reader
from store.queries.reading.references import DEEPEST_CHAIN, descendants, pods_of, references


class Family(NamedTuple):
    """`main` is the object asked about, or every slice of an elastic job."""

    main: list[LifeView]
    owners: list[LifeView]
    pods: list[LifeView]


def views_of(reader: Reader, cluster: str, uids: Sequence[str]) -> list[LifeView]:
    """In the order given. An object that is not on record, or not the caller's to see, is left out."""
    known = references(reader, ((cluster, uid) for uid in uids))
    visible = {
        uid: each for uid in uids if (each := known.get((cluster, uid))) and each.resolution != "hidden"
    }
    refs = {uid: Ref(each.kind, each.namespace or "", each.name or "") for uid, each in visible.items()}
    lives = reader.loader(cluster).lives(refs)
    owners = {uid: each.owner.uid for uid, each in visible.items() if each.kind == "Workload" and each.owner}
    endings = owner_endings(reader.connection, cluster, set(owners.values())) if owners else {}
    found, spans = [], reader.life_spans(cluster)
    for uid, reference in visible.items():
        life, facts = lives[uid], []
        if reference.kind == "Workload":
            facts = workload_facts(life, endings.get(owners.get(uid, "")), spans.workloads)
        elif reference.kind == "Pod":
            facts = PodFacts(life, spans.pods).facts
        else:
            facts = [facts_of_restore(each)[-1] for each in life.versions if each.restored]
        sees_events = reader.access.allows(cluster, "Event", reference.namespace or "")
        found.append(LifeView(reference, life, facts, life.events if sees_events else []))
    return found


def family_of(reader: Reader, subjects: Sequence[Row[Any]]) -> Family:
    """`subjects` are rows of `objects`: one, or the slices of an elastic job."""
    subject, cluster = subjects[0], subjects[0].cluster
    if subject.kind == "Pod":
        return Family(views_of(reader, cluster, [subject.uid]), [], [])
    if subject.kind == "Workload":
        main = [each.uid for each in subjects]
        pod_uids = pods_of(reader, cluster, main)
    else:
        main = [subject.uid]
        pod_uids = sorted(row.uid for row in descendants(reader, cluster, main) if row.kind == "Pod")
    # A Workload's owner is always wanted, so it is read with the rest.
    above = [each.owner_uid for each in subjects if each.kind == "Workload" and each.owner_uid]
    read = {view.reference.uid: view for view in views_of(reader, cluster, [*main, *pod_uids, *above])}

    def views(uids: Sequence[str]) -> list[LifeView]:
        if unread := [uid for uid in uids if uid not in read]:
            read.update((view.reference.uid, view) for view in views_of(reader, cluster, unread))
        return [read[uid] for uid in uids if uid in read]

    own, pod_views = views(main), views(pod_uids)
    return Family(own, _owners(views, own, pod_views), pod_views)


def _owners(
    views: Callable[[Sequence[str]], list[LifeView]], main: list[LifeView], pods: list[LifeView]
) -> list[LifeView]:
    """A Workload's owner, and whatever stands between that and its Pods."""
    tops = {
        view.reference.owner.uid
        for view in main
        if view.reference.kind == "Workload" and view.reference.owner
    }
    seen = {view.reference.uid for view in main + pods}
    # A Pod that Kueue queues itself has owners that are shared with other Workloads.
    wanted = set() if not tops - seen and main[0].reference.kind == "Workload" else tops | _owner_uids(pods)
    found: list[LifeView] = []
    for _ in range(DEEPEST_CHAIN):
        if level := sorted(wanted - seen):
            seen.update(level)
            above = views(level)
            found += above
            wanted = _owner_uids([view for view in above if view.reference.uid not in tops])
    return found


def _owner_uids(owned: list[LifeView]) -> set[str]:
    return {view.reference.owner.uid for view in owned if view.reference.owner}
