"""From what a user types to the Workload, Pod or job that they mean."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from itertools import chain
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Row, and_, func, or_, select

from history.contract.objects.lookup import Lookup, LookupQuery
from history.times import NEVER
from store.postgres.schema import objects, pods, workloads
from store.queries.jobs.parts import leads_of
from store.queries.lookup.names import JOB, not_on_record, visible_jobs
from store.queries.reading.reader import Reader, among
from store.queries.reading.references import descendants, pods_of, references, same_object

_SHORT_KINDS = {
    "wl": "workload",
    "kwl": "workload",
    "po": "pod",
    "deploy": "deployment",
    "sts": "statefulset",
    "rs": "replicaset",
    "cj": "cronjob",
    "lws": "leaderworkerset",
}
_MOST_LISTED = 50


class _Match(NamedTuple):
    """An object that a text names. These sort by age."""

    created_at: datetime
    uid: str
    cluster: str
    kind: str
    namespace: str
    name: str


def look_up(reader: Reader, query: LookupQuery) -> Lookup:
    matches = _matches(reader, query.name, query.namespace)
    matches.sort(reverse=True)
    if query.at:
        matches = [each for each in matches if each.created_at <= query.at] or matches
    by_name: dict[tuple[str, ...], list[_Match]] = defaultdict(list)
    for match in matches:
        by_name[match.cluster, match.kind, match.namespace, match.name].append(match)
    meanings: list[list[_Match]] = []
    for lives in list(by_name.values())[:_MOST_LISTED]:
        subjects = _subjects_of_a_name(reader, query, lives[:_MOST_LISTED])
        # A job and its only Pod can share a name, and so can its sides on several clusters.
        same = [each for each in meanings if not set(each).isdisjoint(subjects)]
        meanings = [each for each in meanings if each not in same]
        if subjects:
            meanings.append(sorted({*subjects, *chain(*same)}, reverse=True)[:_MOST_LISTED])
    meanings.sort(reverse=True)
    if not meanings:
        where = f"in namespace {query.namespace}" if query.namespace else "in any namespace"
        raise not_on_record(reader, JOB, query.name, where)
    wanted = meanings[0] if len(meanings) == 1 else [each[0] for each in meanings]
    known = references(reader, ((each.cluster, each.uid) for each in wanted))
    found = [known[each.cluster, each.uid] for each in wanted]
    return Lookup(found[0], found[1:], []) if len(meanings) == 1 else Lookup(None, [], found)


def _subjects_of_a_name(reader: Reader, query: LookupQuery, lives: list[_Match]) -> list[_Match]:
    """The subjects that the lives of one name stand for. The first is the newest, as of `at`."""
    wants_the_pod = lives[0].kind == "Pod" and _names_kind(query.name.rpartition("/")[0], "Pod")
    subjects = (
        set(lives)
        if wants_the_pod
        else {each for life in lives for each in _subjects(reader, life, query.at)}
    )
    so_far = {each for each in subjects if each.created_at <= (query.at or NEVER)}
    return sorted(so_far or subjects, reverse=True)


def parties(reader: Reader, text: str) -> set[str]:
    """The UIDs that a filter's text stands for: every life of the name, with its Workloads and Pods."""
    matches, uids = _matches(reader, text), set()
    for cluster in {each.cluster for each in matches}:
        own = [each.uid for each in matches if each.cluster == cluster]
        own += [each.uid for each in descendants(reader, cluster, own)]
        uids |= {*own, *pods_of(reader, cluster, own)}
    return uids


def pods_named(reader: Reader, text: str, namespace: str | None) -> set[str]:
    """The UIDs of the Pods that bear the name or, if none does, of what its bearers stand for."""
    own = {each.uid for each in _matches(reader, text, namespace) if each.kind == "Pod"}
    return own or parties(reader, text)


def _matches(reader: Reader, text: str, namespace: str | None = None) -> list[_Match]:
    """Objects of this name or UID. An owner that is not itself recorded is known through what it owns."""
    prefix, _, name = text.rpartition("/")
    rows = reader.rows(
        select(objects)
        .where(
            or_(
                objects.c.name == name,
                objects.c.owner_name == name,
                objects.c.uid == text,
                objects.c.owner_uid == text,
                _of_deployment(name),
            ),
            visible_jobs(reader, namespace),
        )
        .order_by(objects.c.created_at.desc())
    )
    found = _named_in(rows, name, text)
    if prefix:
        by_kind = [each for each in found if each.uid == text or _names_kind(prefix, each.kind)]
        found = by_kind or [each for each in found if each.namespace == prefix]
    return [each for each in found if namespace in (None, each.namespace)]


def _of_deployment(name: str) -> ColumnElement[bool]:
    """Objects owned by a ReplicaSet that is named as this Deployment names them: with a hash after it."""
    owner = objects.c.owner_name
    # The range is for the index. A full stop is the character after the hyphen.
    in_range = and_(owner > f"{name}-", owner < f"{name}.")
    is_hash = func.substr(owner, len(name) + 2).regexp_match("^[bcdfghjklmnpqrstvwxz24-9]{6,10}$")
    return and_(in_range, objects.c.owner_kind == "ReplicaSet", is_hash)


def _named_in(rows: Sequence[Row[Any]], name: str, uid: str) -> list[_Match]:
    """`rows` are newest first, so an owner takes the time of the oldest thing that it owns."""
    matches: dict[tuple[str, str], _Match] = {}
    deployed = {(row.cluster, row.namespace) for row in rows if row.owner_kind == "Deployment"}
    for row in rows:
        owner = _Match(
            row.created_at, row.owner_uid, row.cluster, row.owner_kind, row.namespace, row.owner_name
        )
        if owner.name == name or owner.uid == uid:
            matches[row.cluster, owner.uid] = owner
        elif row.name != name and row.uid != uid and (row.cluster, row.namespace) not in deployed:
            # No ReplicaSet is on record to lead to the Deployment, so the ReplicaSet's UID stands for it.
            matches[row.cluster, owner.uid] = owner._replace(kind="Deployment", name=name)
    matches |= {(row.cluster, row.uid): _match(row) for row in rows if row.name == name or row.uid == uid}
    return list(matches.values())


def _match(row: Any) -> _Match:
    return _Match(row.created_at, row.uid, row.cluster, row.kind, row.namespace, row.name)


def _names_kind(text: str, kind: str) -> bool:
    word = text.lower().partition(".")[0]
    return _SHORT_KINDS.get(word, word) in (kind.lower(), kind.lower() + "s")


def _subjects(reader: Reader, match: _Match, at: datetime | None) -> list[_Match]:
    """Whose timeline tells this object's life: its Workloads if it has any, else its own."""
    in_cluster = select(objects).where(
        objects.c.cluster == match.cluster, reader.visible(objects, "Workload", match.namespace)
    )
    if match.kind == "Workload":
        return [
            _match(each)
            for each in leads_of(reader, reader.rows(in_cluster.where(objects.c.uid == match.uid)), at)
        ] or [match]
    family = [match.uid, *(each.uid for each in descendants(reader, match.cluster, [match.uid]))]
    linked = select(pods.c.workload_uid).where(among(pods.c.uid, family), pods.c.cluster == match.cluster)
    if match.kind == "Pod":
        # Only a Pod that Kueue queues itself, alone or in a group, shares its Workload's timeline.
        linked = linked.join(workloads, same_object(pods, workloads, "workload_uid")).where(
            workloads.c.pod_group
        )
    uids = [*family, *filter(None, reader.connection.scalars(linked.distinct()))]
    rows = reader.rows(in_cluster.where(among(objects.c.uid, uids)))
    # The variants of a concurrent admission are their parent's business.
    if found := [row for row in rows if row.kind == "Workload" and row.owner_kind != "Workload"]:
        return [_match(each) for each in leads_of(reader, found, at)]
    if match.kind == "Pod" or any(row.uid == match.uid for row in rows):
        return [match]
    # A Deployment or CronJob outside Kueue: the nearest thing on record is what it owns.
    return [_match(row) for row in rows if row.owner_uid == match.uid]
