"""Decides whose projections a batch has outdated, and gathers their lives."""

from collections.abc import Collection, Sequence
from typing import Any

from sqlalchemy import Connection

from history.journal.observations import Pruning, Span, identity, name_identity
from history.kubernetes.events import Event
from history.kubernetes.kinds import KUEUE_GROUP, group_of
from history.kubernetes.objects import Ref
from history.lifecycle.cuts import moves_the_cut
from history.lifecycle.life import Life
from history.lifecycle.names import Lifetime, distribute
from history.lifecycle.sightings import mentioned_by
from history.lifecycle.unchanged import Standing, changes_nothing
from store.journal.entries import JournalEntry
from store.journal.lives import LifeLoader
from store.postgres import bulk
from store.projections.cuts import decode_cut


def known_by_events(ref: Ref) -> bool:
    """Whether an object that only Events tell of gets a row. Kubernetes has a kind named Workload too."""
    return ref.kind == "Pod" or (ref.kind == "Workload" and group_of(ref.api_version) in ("", KUEUE_GROUP))


class Outdated:
    def __init__(
        self, connection: Connection, cluster: str, entries: Sequence[JournalEntry], others: dict[str, Ref]
    ) -> None:
        """`others` are outdated whatever the entries say of them."""
        self.loader = loader = LifeLoader(connection, cluster, before=entries[0].seq)
        # The rows of `objects` as they were before the batch, by identity.
        self.known: dict[str, Any] = {}
        refs: dict[str, Ref] = {}
        created: list[Ref] = []
        for entry in entries:
            seen = entry.observation.object
            if isinstance(seen, Span | Pruning):
                continue
            who = identity(entry.about)
            loader.fresh[who].append(entry.observation)
            if not isinstance(seen, Event):
                refs[who] = entry.about
                continue
            if known_by_events(entry.about):
                refs.setdefault(who, entry.about)
            if mentioned := mentioned_by(seen):
                loader.fresh_mentions[identity(mentioned)].append(entry.observation)
                if mentioned.uid:
                    refs.setdefault(identity(mentioned), mentioned)
                else:
                    created.append(mentioned)
        self._look_up(refs)
        stale = {who: ref for who, ref in refs.items() if not self._is_unchanged(who)}
        stale |= self._unseen_workloads(created) | {
            who: ref for who, ref in others.items() if who not in stale
        }
        cuts = {
            who: decode_cut(self.known[who].cut)
            for who in stale
            if who not in others and who in self.known and self.known[who].cut
        }
        resumed = loader.lives_after({who: stale[who] for who in cuts}, cuts)
        whole = self._gather({who: ref for who, ref in stale.items() if who not in resumed})
        self.stale = resumed | whole
        # Of those whose life in `stale` begins at its cut.
        self.cuts = {who: cuts[who] for who in resumed if who not in whole}

    def _look_up(self, identities: Collection[str]) -> None:
        sql = """SELECT o.uid, kind, o.namespace, name, resolved, essence, essence_version, o.created_at,
                        deleted_at, o.ended_at, o.outcome, owner_uid, state, cause, state_since,
                        usable_flavors, cut, carry,
                        (SELECT reasons FROM pods p
                         WHERE kind = 'Pod' AND (p.uid, p.cluster) = (o.uid, o.cluster)) AS reasons
                 FROM objects o LEFT JOIN workloads w
                      ON kind = 'Workload' AND (w.uid, w.cluster) = (o.uid, o.cluster)
                      LEFT JOIN cuts c ON (c.uid, c.cluster) = (o.uid, o.cluster)
                 WHERE o.uid = ANY(%(uids)s::text[]) AND o.cluster = %(cluster)s"""
        if uids := [who for who in identities if who not in self.known]:
            rows = bulk.execute(self.loader.connection, sql, uids=uids, cluster=self.loader.cluster)
            self.known |= {row.uid: row for row in rows}

    def _is_unchanged(self, who: str) -> bool:
        row = self.known.get(who)
        if row is None or not row.resolved or row.state == "unknown" or who in self.loader.fresh_mentions:
            return False
        if row.state == "pending":
            standing = Standing(
                row.essence, row.essence_version, row.cause, row.state_since, row.usable_flavors
            )
        else:
            standing = Standing(row.essence, row.essence_version, reasons=row.reasons or ())
        return all(
            changes_nothing(observation, row.kind, standing) and not moves_the_cut(observation, row.kind)
            for observation in self.loader.fresh[who]
        )

    def _unseen_workloads(self, refs: list[Ref]) -> dict[str, Ref]:
        """Those of these names that are known only from Events, and have now learnt of their job."""
        if not refs:
            return {}
        sql = """SELECT uid, namespace, name FROM objects WHERE name = ANY(%(names)s::text[])
                 AND cluster = %(cluster)s AND kind || '' = 'Workload' AND NOT resolved"""
        names = {ref.name for ref in refs}
        rows = bulk.execute(self.loader.connection, sql, names=names, cluster=self.loader.cluster)
        return {row.uid: Ref("Workload", row.namespace, row.name) for row in rows}

    def _gather(self, stale: dict[str, Ref]) -> dict[str, Life[Any]]:
        """Adds everyone who gains or loses an observation that gave only a name."""
        loader = self.loader
        by_name = {name_identity(ref): ref for ref in stale.values()}
        loader.fetch([*stale, *by_name])
        shared = {name: ref for name, ref in by_name.items() if loader.about(name)}
        before = loader.lifetimes(shared.values())
        after = {name: {each.uid: each for each in before[name]} for name in shared}
        bearers = {
            who: ref for who, ref in stale.items() if name_identity(ref) in shared and who not in shared
        }
        loader.fetch_mentions(bearers)
        for who, ref in bearers.items():
            own: Life[Any] = Life(loader.about(who), loader.mentions(who))
            if own.versions or (own.exists and known_by_events(ref)):
                after[name_identity(ref)][who] = own.lifetime(who)
        lifetimes: dict[str, list[Lifetime]] = {name: list(own.values()) for name, own in after.items()}
        for name, ref in shared.items():
            for candidates in (before[name], lifetimes[name]):
                for uid, _ in distribute(loader.about(name), candidates):
                    stale.setdefault(uid or name, ref)
        self._look_up(stale)
        return loader.lives(stale, lifetimes)
