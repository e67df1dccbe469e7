"""Which entries from before a moment the history after it still needs.

`prune` keeps these and `export` includes them. Objects go whole or not at all, and with everything that
their answers are made from, so what is left gives the answers that it gave before.
"""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, or_, select

from history.journal.observations import Observation, Pruning, Span, identity, name_identity, subject_of
from history.kubernetes.events import Event
from history.kubernetes.kinds import KINDS, KUEUE_GROUP, SETTINGS
from history.kubernetes.objects import Ref
from history.lifecycle.life import distribute, mentioned_by
from store.journal import codec
from store.journal.entries import StoredEntry, events_mentioning, observations_about
from store.journal.lives import LifeLoader
from store.postgres import bulk
from store.postgres.schema import objects

_CONFIG_KINDS = {SETTINGS, *(kind.name for kind in KINDS if kind.shape == "config")}
# These are small, and explain Workloads that outlive them.
_PERMANENT_KINDS = {
    SETTINGS,
    "Namespace",
    *(kind.name for kind in KINDS if kind.shape == "config" and kind.group == KUEUE_GROUP),
}
_AT_A_TIME = 2000

_NEIGHBOURS = """
    WITH given (uid) AS (SELECT unnest(%(uids)s::text[]) COLLATE "C")
    SELECT owner_uid FROM given JOIN objects USING (uid) WHERE cluster = %(cluster)s
    UNION SELECT workload_uid FROM given JOIN pods USING (uid) WHERE cluster = %(cluster)s
    UNION SELECT pods.uid FROM given JOIN pods ON workload_uid = given.uid WHERE cluster = %(cluster)s
    UNION SELECT preemptor_uid FROM given JOIN evictions ON victim_uid = uid WHERE cluster = %(cluster)s
    UNION SELECT slice.uid FROM given JOIN workloads USING (uid) JOIN objects own USING (uid, cluster)
          JOIN objects slice ON (slice.owner_uid, slice.cluster) = (own.owner_uid, own.cluster)
          WHERE own.cluster = %(cluster)s AND elastic AND slice.kind = 'Workload'"""


class Boundary:
    """Holds in memory only the objects that straddle the moment, however long the history is."""

    def __init__(self, connection: Connection, cluster: str, moment: datetime) -> None:
        self._connection, self._cluster, self._moment = connection, cluster, moment
        self._needed: set[str] = set()
        # The subjects of which every entry is needed, so that theirs need not be decoded.
        self._whole: set[int] = set()
        for rows in self._older_objects(alive=True):
            self._need(row.uid for row in rows)
            self._note_whole(rows)
        for rows in self._older_objects(alive=False):
            self._need(self._still_spoken_of(rows))

    def bygone_objects(self) -> Iterator[list[str]]:
        """The UIDs of the objects that are not needed, a few at a time."""
        for rows in self._older_objects(alive=False):
            yield [
                row.uid for row in rows if row.uid not in self._needed and row.kind not in _PERMANENT_KINDS
            ]

    def bygone_entries(self, entries: Sequence[StoredEntry]) -> list[tuple[StoredEntry, Observation]]:
        """Those of these entries that are not needed."""
        older = [
            (entry, codec.read(entry.body))
            for entry in entries
            if entry.observed_at < self._moment and entry.subject not in self._whole
        ]
        bearers = self._bearers([observation for _, observation in older])
        victims = [_victim_named(observation) for _, observation in older]
        needed = self._needed_among({*bearers, *filter(None, victims)})
        return [
            (entry, observation)
            for (entry, observation), bearer, victim in zip(older, bearers, victims, strict=True)
            if not _is_needed(observation, bearer in needed) or (victim and victim not in needed)
        ]

    def _older_objects(self, *, alive: bool) -> Iterator[Sequence[Any]]:
        gone = or_(~objects.c.resolved, objects.c.deleted_at < self._moment)
        statement = select(objects.c.uid, objects.c.kind, objects.c.namespace, objects.c.name).where(
            objects.c.cluster == self._cluster,
            objects.c.created_at < self._moment,
            gone.is_not(True) if alive else gone,
        )
        with self._connection.execute(statement.execution_options(yield_per=_AT_A_TIME)) as result:
            yield from result.partitions()

    def _need(self, uids: Iterable[str]) -> None:
        while wanted := set(uids) - self._needed:
            self._needed |= wanted
            uids = [uid for (uid,) in self._rows(_NEIGHBOURS, uids=wanted) if uid]
            uids += self._linked_by_events(wanted)

    def _linked_by_events(self, uids: set[str]) -> list[str]:
        """A victim needs the Events that name it. A preemptor that only Events tell of is made of them."""
        mentions = events_mentioning(
            self._connection, [codec.subject_key(self._cluster, uid) for uid in uids]
        )
        preemptors = self._bearers([each for own in mentions.values() for each in own if _victim_named(each)])
        sql = """SELECT uid, kind, namespace, name FROM objects
                 WHERE uid = ANY(%(uids)s::text[]) AND cluster = %(cluster)s AND NOT resolved"""
        unseen = [who for uid, *name in self._rows(sql, uids=uids) for who in (uid, Ref(*name))]
        told = observations_about(self._connection, [codec.subject_key(self._cluster, who) for who in unseen])
        return [*preemptors, *filter(None, (_victim_named(each) for own in told.values() for each in own))]

    def _note_whole(self, rows: Sequence[Any]) -> None:
        uids = {row.uid for row in rows if row.kind not in _CONFIG_KINDS}
        sql = """SELECT preemptor_uid FROM evictions
                 WHERE preemptor_uid = ANY(%(uids)s::text[]) AND cluster = %(cluster)s"""
        preemptors = {uid for (uid,) in self._rows(sql, uids=uids)}
        self._whole |= {codec.subject_key(self._cluster, uid) for uid in uids - preemptors}

    def _still_spoken_of(self, rows: Sequence[Any]) -> Iterator[str]:
        """Those that are gone, but have a later entry, such as an Event that trails the deletion."""
        keys = {codec.subject_key(self._cluster, row.uid): row.uid for row in rows}
        sql = """SELECT subject FROM journal
                 WHERE subject = ANY(%(keys)s::bigint[]) AND observed_at >= %(moment)s
                 UNION SELECT mentions FROM events JOIN journal USING (cluster, seq)
                       WHERE mentions = ANY(%(keys)s::bigint[]) AND observed_at >= %(moment)s"""
        yield from (keys[key] for (key,) in self._rows(sql, keys=keys))
        names = {codec.subject_key(self._cluster, Ref(row.kind, row.namespace, row.name)) for row in rows}
        sql = "SELECT body FROM journal WHERE subject = ANY(%(keys)s::bigint[]) AND observed_at >= %(moment)s"
        yield from self._bearers([codec.read(body) for (body,) in self._rows(sql, keys=names)])

    def _bearers(self, observations: list[Observation]) -> list[str]:
        """Whose each is. One that gives only a name belongs to whoever bore the name then."""
        subjects = [subject_of(each) for each in observations]
        by_name = [ref for ref in subjects if identity(ref) == name_identity(ref)]
        lifetimes = LifeLoader(self._connection, self._cluster).lifetimes(by_name)
        bearers = []
        for observation, who in zip(observations, map(identity, subjects), strict=True):
            [(uid, _)] = (
                distribute([observation], lifetimes[who]) if who in lifetimes else [(None, observation)]
            )
            bearers.append(uid or who)
        return bearers

    def _needed_among(self, uids: set[str]) -> set[str]:
        """An object can have entries that are a little older than itself."""
        sql = """SELECT uid FROM objects
                 WHERE uid = ANY(%(uids)s::text[]) AND cluster = %(cluster)s AND created_at >= %(moment)s"""
        return (uids & self._needed) | {uid for (uid,) in self._rows(sql, uids=uids)}

    def _rows(self, sql: str, **parameters: Any) -> list[Any]:
        return bulk.execute(self._connection, sql, cluster=self._cluster, moment=self._moment, **parameters)


def _victim_named(observation: Observation) -> str | None:
    """A preemptor's Event goes with the victim that it names, or it would bring the victim back."""
    mentioned = mentioned_by(observation.object) if isinstance(observation.object, Event) else None
    return mentioned.uid or None if mentioned else None


def _is_needed(observation: Observation, bearer_is: bool) -> bool:
    seen, kind = observation.object, subject_of(observation).kind
    if isinstance(seen, Span | Pruning):
        return True
    if isinstance(seen, Event):
        # A Node lives for years, and nothing is derived from its Events.
        return bearer_is and kind not in _CONFIG_KINDS
    return bearer_is or kind in _PERMANENT_KINDS
