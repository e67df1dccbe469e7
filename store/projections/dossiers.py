"""Decides whose projections a batch has outdated, and gathers their dossiers."""

from collections.abc import Collection, Sequence
from typing import Any

from sqlalchemy import Connection

from history.dossier import Dossier, Lifetime, distribute, mentioned_by
from history.kinds import KUEUE_GROUP, group_of
from history.objects import Ref
from history.observations import Event, Pruning, Span, identity, name_identity
from history.quiet import Standing, is_quiet
from store import bulk
from store.dossiers import Archive
from store.journal import Entry


def known_by_events(ref: Ref) -> bool:
    """Whether an object that only Events tell of gets a row. Kubernetes has a kind named Workload too."""
    return ref.kind == "Pod" or (ref.kind == "Workload" and group_of(ref.api_version) in ("", KUEUE_GROUP))


class Dossiers:
    def __init__(self, connection: Connection, cluster: str, entries: Sequence[Entry]) -> None:
        self.archive = archive = Archive(connection, cluster, before=entries[0].seq)
        # The rows of `objects` as they were before the batch, by identity.
        self.known: dict[str, Any] = {}
        refs: dict[str, Ref] = {}
        created: list[Ref] = []
        for entry in entries:
            seen = entry.observation.object
            if isinstance(seen, Span | Pruning):
                continue
            who = identity(entry.about)
            archive.fresh[who].append(entry.observation)
            if not isinstance(seen, Event):
                refs[who] = entry.about
                continue
            if known_by_events(entry.about):
                refs.setdefault(who, entry.about)
            if mentioned := mentioned_by(seen):
                archive.fresh_mentions[identity(mentioned)].append(entry.observation)
                if mentioned.uid:
                    refs.setdefault(identity(mentioned), mentioned)
                else:
                    created.append(mentioned)
        self._look_up(refs)
        stale = {who: ref for who, ref in refs.items() if not self._is_quiet(who)}
        stale |= self._unseen_workloads(created)
        self.stale = self._gather(stale)

    def _look_up(self, identities: Collection[str]) -> None:
        sql = """SELECT o.uid, kind, o.namespace, name, resolved, gist, gist_version, o.created_at,
                        deleted_at, o.ended_at, o.outcome, owner_uid, state, cause, state_since,
                        usable_flavors
                 FROM objects o LEFT JOIN workloads w
                      ON kind = 'Workload' AND (w.uid, w.cluster) = (o.uid, o.cluster)
                 WHERE o.uid = ANY(%(uids)s::text[]) AND o.cluster = %(cluster)s"""
        if uids := [who for who in identities if who not in self.known]:
            rows = bulk.execute(self.archive.connection, sql, uids=uids, cluster=self.archive.cluster)
            self.known |= {row.uid: row for row in rows}

    def _is_quiet(self, who: str) -> bool:
        row = self.known.get(who)
        if row is None or not row.resolved or who in self.archive.fresh_mentions:
            return False
        if row.state == "pending":
            standing = Standing(row.gist, row.gist_version, row.cause, row.state_since, row.usable_flavors)
        else:
            standing = Standing(row.gist, row.gist_version)
        return all(is_quiet(observation, row.kind, standing) for observation in self.archive.fresh[who])

    def _unseen_workloads(self, refs: list[Ref]) -> dict[str, Ref]:
        """Those of these names that are known only from Events, and have now learnt of their job."""
        if not refs:
            return {}
        sql = """SELECT uid, namespace, name FROM objects WHERE name = ANY(%(names)s::text[])
                 AND cluster = %(cluster)s AND kind || '' = 'Workload' AND NOT resolved"""
        names = {ref.name for ref in refs}
        rows = bulk.execute(self.archive.connection, sql, names=names, cluster=self.archive.cluster)
        return {row.uid: Ref("Workload", row.namespace, row.name) for row in rows}

    def _gather(self, stale: dict[str, Ref]) -> dict[str, Dossier[Any]]:
        """Adds everyone who gains or loses an observation that gave only a name."""
        archive = self.archive
        by_name = {name_identity(ref): ref for ref in stale.values()}
        archive.fetch([*stale, *by_name])
        shared = {name: ref for name, ref in by_name.items() if archive.about(name)}
        before = archive.lifetimes(shared.values())
        after = {name: {life.uid: life for life in before[name]} for name in shared}
        bearers = {
            who: ref for who, ref in stale.items() if name_identity(ref) in shared and who not in shared
        }
        archive.fetch_mentions(bearers)
        for who, ref in bearers.items():
            own: Dossier[Any] = Dossier(archive.about(who), archive.mentions(who))
            if own.versions or (own.exists and known_by_events(ref)):
                after[name_identity(ref)][who] = own.lifetime(who)
        lifetimes: dict[str, list[Lifetime]] = {name: list(lives.values()) for name, lives in after.items()}
        for name, ref in shared.items():
            for lives in (before[name], lifetimes[name]):
                for uid, _ in distribute(archive.about(name), lives):
                    stale.setdefault(uid or name, ref)
        self._look_up(stale)
        return archive.dossiers(stale, lifetimes)
