"""Reads the journal's old end, to find what the history after a moment no longer needs.

The journal alone says what is alive and what needs what. Projections only suggest more of it to read.
"""

from collections.abc import Collection, Iterator
from datetime import datetime, timedelta
from functools import cache
from typing import Any

from sqlalchemy import Connection

from history.journal.coverage import ClusterCoverage
from history.journal.observations import Span, identity, name_identity, subject_of
from history.journal.spans import Spans
from history.kubernetes.events import Event
from history.kubernetes.objects import Ref
from history.lifecycle.retention.kinds import CONFIG_KINDS, is_lasting
from history.lifecycle.retention.outlines import Outline, outline_of, victim_named
from history.lifecycle.retention.selection import Bygone, Selection
from history.times import EPOCH
from store.journal import codec
from store.journal.blocks import StoredEntry
from store.journal.entries import entries_about, heads, observations_about, plan_by_key, set_aside_among
from store.journal.lives import LifeLoader
from store.maintenance.turns import Progress
from store.postgres import bulk

# An object can have entries that are a little older than itself, and be told of just after its end.
_MARGIN = timedelta(minutes=1)
_ROUND_BLOCKS = 20_000
_AT_A_TIME = 200

_PERISHABLE = "cluster = %(cluster)s AND NOT lasting AND first_at >= %(since)s"
_ROUND_END = f"SELECT first_at FROM blocks WHERE {_PERISHABLE} ORDER BY first_at OFFSET %(most)s LIMIT 1"
_SUBJECTS = f"""
    SELECT subject FROM blocks WHERE {_PERISHABLE} AND first_at < %(until)s
    UNION SELECT subject FROM journal
          WHERE cluster = %(cluster)s AND observed_at >= %(since)s AND observed_at < %(until)s"""


def last_sign_of_a_watcher(connection: Connection, cluster: str) -> datetime | None:
    sql = """SELECT greatest((SELECT max(updated_at) FROM streams WHERE cluster = %(cluster)s),
                             (SELECT renewed_at FROM leases WHERE cluster = %(cluster)s))"""
    found: datetime | None = bulk.execute(connection, sql, cluster=cluster)[0][0]
    return found


class Boundary:
    """Goes forward in rounds, so it holds one round's objects and those that straddle it. Use a snapshot."""

    def __init__(self, connection: Connection, cluster: str, moment: datetime, progress: Progress) -> None:
        self._connection, self._cluster, self._moment, self._progress = connection, cluster, moment, progress
        self._no_subject = self.key(identity(Ref()))
        self._spans_of = cache(self._spans)
        self._coverage: ClusterCoverage | None = None
        self._set_aside: set[StoredEntry] = set()
        # A bit for each position.
        self._bygone = bytearray(heads(connection, cluster)[cluster].seq // 8 + 1)

    def key(self, who: str) -> int:
        return codec.subject_key(self._cluster, who)

    def is_bygone(self, seq: int) -> bool:
        """By the pieces so far."""
        return 0 <= seq < 8 * len(self._bygone) and bool(self._bygone[seq // 8] & 1 << seq % 8)

    def pieces(self) -> Iterator[Bygone]:
        plan_by_key(self._connection)
        since, straddling = EPOCH, set[int]()
        while since < self._moment + _MARGIN:
            ends = self._rows(_ROUND_END, since=since, most=_ROUND_BLOCKS)
            moment = min([self._moment, *(max(end, since) for (end,) in ends)])
            until = moment + _MARGIN
            subjects = {subject for (subject,) in self._rows(_SUBJECTS, since=since, until=until)}
            outlines = self._outlines(subjects | straddling, moment)
            for piece in (*self._misdated(moment), *Selection(outlines.values(), moment).pieces()):
                for positions in piece.positions.values():
                    for seq in positions:
                        self._bygone[seq // 8] |= 1 << seq % 8
                yield piece
            since, straddling = until, {key for key, each in outlines.items() if self._remains(each)}

    def _remains(self, outline: Outline) -> bool:
        return not all(map(self.is_bygone, (*outline.positions, *(each.seq for each in outline.loose))))

    def _misdated(self, moment: datetime) -> Iterator[Bygone]:
        """No answer uses an entry that is set aside, so it goes by itself."""
        for entry in self._set_aside:
            observation = codec.parse(entry.text)
            if entry.observed_at < moment and not (self.is_bygone(entry.seq) or is_lasting(observation)):
                yield Bygone([], {identity(subject_of(observation)): [entry.seq]}, set())

    def _outlines(self, subjects: set[int], moment: datetime) -> dict[int, Outline]:
        outlines: dict[int, Outline] = {}
        tried = {self._no_subject}
        while wanted := sorted(subjects - tried):
            tried |= subjects
            for start in range(0, len(wanted), _AT_A_TIME):
                found = self._read(wanted[start : start + _AT_A_TIME], moment)
                outlines |= found
                subjects |= self._leads(found.values())
        # The audit log gives only a name, and what it says of a Node goes with the Node.
        gone = (
            each.ref for each in outlines.values() if each.fate == "deleted" and each.ref.kind in CONFIG_KINDS
        )
        outlines |= self._read([*{self.key(name_identity(ref)) for ref in gone}], moment, whole=True)
        # Oldest first, so that each step of a prune takes entries that lie close together.
        return dict(sorted(outlines.items(), key=lambda each: each[1].positions[-1:]))

    def _read(self, subjects: list[int], moment: datetime, *, whole: bool = False) -> dict[int, Outline]:
        """Of a queue or a living Node, only the blocks with old Events are read."""
        some = {} if whole else entries_about(self._connection, subjects, moment + _MARGIN)
        partial = {subject for subject, own in some.items() if self._only_loses_events(own)}
        found = some | entries_about(self._connection, set(subjects) - partial)
        aside = set_aside_among(
            self._connection, self._cluster, (each for own in found.values() for each in own)
        )
        self._set_aside.update(each for own in found.values() for each in own if each.seq in aside)
        outlines = {}
        for subject, own in found.items():
            counted = [each for each in own if each.seq not in aside and not self.is_bygone(each.seq)]
            if entries := [(each.seq, codec.parse(each.text)) for each in counted]:
                outline = outlines[subject] = outline_of(entries, moment, self._spans_of)
                if subject in partial:
                    outline.fate = "alive"
        self._progress(sum(map(len, found.values())))
        return outlines

    def _only_loses_events(self, entries: list[StoredEntry]) -> bool:
        if subject_of(codec.parse(entries[0].text)).kind not in CONFIG_KINDS:
            return False
        observations = (codec.parse(each.text) for each in entries)
        return all(isinstance(each.object, Event) or is_lasting(each) for each in observations)

    def _leads(self, outlines: Collection[Outline]) -> set[int]:
        """Other subjects, which may have no old entry and still speak of these or own their entries."""
        over = [each for each in outlines if each.fate != "alive"]
        names = [each.ref for each in over if each.loose and each.who == name_identity(each.ref)]
        bearers = LifeLoader(self._connection, self._cluster).lifetimes(names).values()
        victims = [
            ref for each in outlines for loose in each.loose if (ref := victim_named(loose.observation))
        ]
        sql = "SELECT subject FROM events WHERE mentions = ANY(%(subjects)s::bigint[])"
        return {
            *(self.key(name_identity(each.ref)) for each in over),
            *(self.key(each.uid) for own in bearers for each in own),
            *(self.key(who) for ref in victims for who in (identity(ref), name_identity(ref))),
            *(subject for (subject,) in self._rows(sql, subjects=[self.key(each.who) for each in over])),
        }

    def _spans(self, kind: str) -> Spans:
        if self._coverage is None:
            self._coverage = coverage = ClusterCoverage(self._cluster)
            for each in observations_about(self._connection, {self._no_subject: EPOCH})[self._no_subject]:
                if isinstance(span := each.object, Span):
                    for covered in span.kinds:
                        coverage.add(
                            covered,
                            [(span.start, span.end)],
                            from_file=each.source != "self",
                            namespace=span.namespace,
                            filtered=span.filtered,
                            missed=span.missed,
                            namespace_filter=span.namespace_filter,
                        )
        spans = self._coverage.of_kind(kind)
        # Its list is not in the journal yet, and leaves no entry for what is as it was.
        if watched_at := last_sign_of_a_watcher(self._connection, self._cluster):
            return spans.also_listed_at(watched_at)
        return spans

    def _rows(self, sql: str, **parameters: Any) -> list[Any]:
        return bulk.execute(self._connection, sql, cluster=self._cluster, **parameters)
