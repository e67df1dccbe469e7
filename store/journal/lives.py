"""Gathers objects' lives from the journal."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from datetime import datetime
from typing import Any

from sqlalchemy import Connection

from history.journal.observations import Observation, name_identity
from history.kubernetes.objects import Ref
from history.lifecycle.cuts import Cut
from history.lifecycle.life import Life
from history.lifecycle.names import Lifetime, distribute
from history.lifecycle.sightings import first_sightings
from history.times import EPOCH, NEVER, TICK
from store.journal import codec
from store.journal.entries import END, events_mentioning, observations_about
from store.postgres import bulk

Lifetimes = dict[str, list[Lifetime]]


class LifeLoader:
    """Finds observations by the identity of their subject: a UID, or a name where they gave none."""

    def __init__(self, connection: Connection, cluster: str, before: int = END) -> None:
        self.connection, self.cluster, self._before = connection, cluster, before
        self._about: dict[str, list[Observation]] = {}
        self._mentions: dict[str, list[Observation]] = {}
        # What a batch is about to add to the journal.
        self.fresh: dict[str, list[Observation]] = defaultdict(list)
        self.fresh_mentions: dict[str, list[Observation]] = defaultdict(list)

    def fork(self) -> "LifeLoader":
        """The same view, with none of what this one has fetched kept in memory."""
        fork = LifeLoader(self.connection, self.cluster, self._before)
        fork.fresh, fork.fresh_mentions = self.fresh, self.fresh_mentions
        return fork

    def fetch(self, identities: Iterable[str]) -> None:
        keys = {codec.subject_key(self.cluster, who): who for who in identities if who not in self._about}
        found = observations_about(self.connection, dict.fromkeys(keys, EPOCH), self._before)
        for key, who in keys.items():
            self._about[who] = found.get(key, []) + self.fresh.get(who, [])

    def fetch_mentions(self, identities: Iterable[str]) -> None:
        keys = {codec.subject_key(self.cluster, who): who for who in identities if who not in self._mentions}
        found = events_mentioning(self.connection, dict.fromkeys(keys, EPOCH), self._before)
        for key, who in keys.items():
            self._mentions[who] = found.get(key, []) + self.fresh_mentions.get(who, [])

    def recent(self, who: str, since: datetime) -> tuple[list[Observation], list[Observation]]:
        """The end of a long life and its mentions, at a cost that does not grow with the rest."""
        key = codec.subject_key(self.cluster, who)
        about = observations_about(self.connection, {key: since}, self._before).get(key, [])
        mentions = events_mentioning(self.connection, {key: since}, self._before).get(key, [])
        return about + self.fresh.get(who, []), mentions + self.fresh_mentions.get(who, [])

    def lives_after(self, refs: Mapping[str, Ref], cuts: Mapping[str, Cut]) -> dict[str, Life[Any]]:
        """From their cuts on, for those with no late evidence."""
        keys = {
            who: codec.subject_key(self.cluster, who) for who in [*refs, *map(name_identity, refs.values())]
        }
        since: dict[int, datetime] = {}
        for who, ref in refs.items():
            for key in keys[who], keys[name_identity(ref)]:
                since[key] = min(cuts[who].at + TICK, since.get(key, NEVER))
        workloads = {keys[who]: since[keys[who]] for who, ref in refs.items() if ref.kind == "Workload"}
        found = observations_about(self.connection, since, self._before)
        mentions = events_mentioning(self.connection, workloads, self._before)
        lives = {}
        for who, ref in refs.items():
            own, by_name = (
                found.get(keys[each], []) + self.fresh.get(each, []) for each in (who, name_identity(ref))
            )
            mentioned = mentions.get(keys[who], []) + self.fresh_mentions.get(who, [])
            if life := cuts[who].life_after(own, mentioned, by_name):
                lives[who] = life
        return lives

    def about(self, who: str) -> list[Observation]:
        return self._about[who]

    def mentions(self, who: str) -> list[Observation]:
        return self._mentions.get(who, [])

    def lifetimes(self, refs: Collection[Ref]) -> Lifetimes:
        """Every UID that has borne these names, by name."""
        found: Lifetimes = defaultdict(list)
        if refs:
            sql = """SELECT kind, namespace, name, uid, created_at, deleted_at, resolved FROM objects
                     WHERE name = ANY(%(names)s::text[]) AND cluster = %(cluster)s"""
            names = {ref.name for ref in refs}
            for kind, namespace, name, *lifetime in bulk.execute(
                self.connection, sql, names=names, cluster=self.cluster
            ):
                who = name_identity(Ref(kind, namespace, name))
                if lifetime[0] != who:
                    found[who].append(Lifetime(*lifetime))
        return found

    def lives(self, refs: Mapping[str, Ref], lifetimes: Lifetimes | None = None) -> dict[str, Life[Any]]:
        """By identity. Each has its own observations, and its share of those that gave only its name."""
        names = {who: name_identity(ref) for who, ref in refs.items()}
        self.fetch([*refs, *names.values()])
        self.fetch_mentions(who for who, ref in refs.items() if ref.kind == "Workload" and who != names[who])
        if lifetimes is None:
            lifetimes = self.lifetimes([ref for who, ref in refs.items() if self._about[names[who]]])
        shares: dict[str, list[Observation]] = defaultdict(list)
        for name in set(names.values()):
            if self._about[name]:
                for uid, observation in distribute(self._about[name], lifetimes.get(name, [])):
                    shares[uid or name].append(observation)
        own = {who: (self._about[who] if who != names[who] else []) + shares.get(who, []) for who in refs}
        lives: dict[str, Life[Any]] = {who: Life(own[who], self.mentions(who)) for who in refs}
        # For a Workload that was never seen, the Event of its creation is what names its job.
        unseen = [
            who
            for who, each in lives.items()
            if refs[who].kind == "Workload" and each.exists and not each.versions
        ]
        self.fetch_mentions(names[who] for who in unseen)
        for who in unseen:
            lives[who].creations = first_sightings(self.mentions(names[who]))
        return lives
