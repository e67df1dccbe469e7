"""Loads the Workloads of a window for a replay."""

from collections.abc import Callable, Iterator
from datetime import datetime
from math import inf

from history.admission.record.sweep import updates_of
from history.admission.setup.configuration import Configuration
from history.admission.state.topology import placement_of
from history.kubernetes.objects import Workload
from history.lifecycle.life import Life
from history.replay.arrivals import (
    CAUSES_OF_A_PAUSE,
    STATES_OF_A_PAUSE,
    Pause,
    RecordedAttempt,
    RecordedCharge,
    RecordedWorkload,
)
from history.replay.requests import Requests, whole_state
from store.journal import codec
from store.journal.states import texts_about
from store.postgres import bulk
from store.queries.reading.reader import Reader

# Bounds the memory that their entries take.
_AT_A_TIME = 500
_IS_WORKLOAD = b'"shape":"workload"'


def _seconds(column: str) -> str:
    return f"coalesce(date_part('epoch', {column}), 'infinity')"


# A variant is left to its parent.
_WORKLOADS = f"""
    SELECT uid, cluster_queue, {_seconds("created_at")} AS created, {_seconds("ended_at")} AS ended, outcome,
           EXISTS (SELECT FROM job_revisions r WHERE (r.uid, r.cluster) = (w.uid, w.cluster)) AS edited
    FROM workloads w
    WHERE cluster = %(cluster)s AND created_at < %(until)s AND coalesce(ended_at, 'infinity') >= %(since)s
      AND NOT EXISTS (SELECT FROM phases WHERE (workload_uid, cluster) = (w.uid, w.cluster) AND variant)
    ORDER BY created_at, uid"""
# OFFSET 0 keeps each a lookup by key, whatever the statistics.
_OWN = "unnest(%(uids)s::text[]) AS wanted, LATERAL (SELECT * FROM {} WHERE workload_uid = wanted OFFSET 0)"
_ATTEMPTS = f"""
    SELECT workload_uid, a.cluster_queue, {_seconds("reserved_at")} AS reserved,
           {_seconds("coalesce(running_at, admitted_at)")} AS started, running_at IS NOT NULL AS ran,
           CASE WHEN ending = 'evicted' OR ending IS NULL THEN (
               SELECT {_seconds("min(at)")} FROM evictions
               WHERE (victim_uid, cluster, attempt, "by") = (workload_uid, a.cluster, number, 'kueue')
           ) ELSE 'infinity' END AS evicted,
           CASE WHEN ending IS NULL THEN (
               SELECT coalesce(min(reason), '') FROM evictions
               WHERE (victim_uid, cluster, attempt, "by") = (workload_uid, a.cluster, number, 'kueue')
           ) ELSE reason END AS reason,
           {_seconds("ended_at")} AS ended
    FROM {_OWN.format("attempts")} a WHERE cluster = %(cluster)s ORDER BY number"""
_PAUSES = f"""
    SELECT workload_uid, state, {_seconds("started_at")} AS started, {_seconds("ended_at")} AS ended
    FROM phases WHERE cluster = %(cluster)s AND started_at < %(until)s
      AND tstzrange(started_at, ended_at, '[)') && tstzrange(%(since)s, %(until)s)
      AND (state = ANY(%(states)s::text[]) OR state = 'pending' AND cause = ANY(%(causes)s::text[]))
    ORDER BY started_at"""
_PLAIN = """
    SELECT uid, CASE WHEN pod_group THEN 'group' ELSE 'pod' END
    FROM workloads w JOIN objects o USING (uid, cluster)
    WHERE cluster = %(cluster)s AND w.created_at < %(until)s AND coalesce(w.ended_at, 'infinity') >= %(since)s
      AND (pod_group OR owner_kind = 'Pod')
      AND (SELECT bool_and(own.owner_uid IS NULL) FROM pods p JOIN objects own USING (uid, cluster)
           WHERE (p.workload_uid, p.cluster) = (w.uid, w.cluster))"""
# Those that held quota as the window began, and those with a charge that began during an attempt.
_WITH_CHARGES = """
    SELECT DISTINCT c.workload_uid FROM charges c
    WHERE cluster = %(cluster)s AND tstzrange(started_at, ended_at, '[)') && tstzrange(%(since)s, NULL)
      AND (started_at < %(since)s OR NOT EXISTS (
          SELECT FROM attempts a
          WHERE (a.workload_uid, a.cluster, a.reserved_at) = (c.workload_uid, c.cluster, c.started_at)))"""
_CHARGES = f"""
    SELECT workload_uid, flavor, resource, amount, {_seconds("started_at")} AS started,
           {_seconds("ended_at")} AS ended
    FROM {_OWN.format("charges")} c WHERE cluster = %(cluster)s"""


class WorkloadLoader:
    def __init__(self, reader: Reader, cluster: str, since: datetime, until: datetime) -> None:
        self._reader, self._cluster, self._since = reader, cluster, since
        self._window = {"cluster": cluster, "since": since, "until": until}
        self._rows = bulk.execute(reader.connection, _WORKLOADS, **self._window)

    def __len__(self) -> int:
        return len(self._rows)

    def load(
        self, configuration: Configuration, advance: Callable[[int], None]
    ) -> Iterator[RecordedWorkload]:
        """In order of creation. One that is known only from Events is left out."""
        connection, requests = self._reader.connection, Requests(configuration)
        pauses: dict[str, list[Pause]] = {}
        kinds = {"states": STATES_OF_A_PAUSE, "causes": CAUSES_OF_A_PAUSE}
        for uid, *pause in bulk.execute(connection, _PAUSES, **self._window, **kinds):
            pauses.setdefault(uid, []).append(Pause(*pause))
        with_charges = {uid for (uid,) in bulk.execute(connection, _WITH_CHARGES, **self._window)}
        plain = dict(bulk.execute(connection, _PLAIN, **self._window))
        has_topology = any(each.topology for each in configuration.flavors.values())
        for first in range(0, len(self._rows), _AT_A_TIME):
            rows = self._rows[first : first + _AT_A_TIME]
            found = {row.uid: RecordedWorkload(*row[:-1]) for row in rows}
            for uid in plain.keys() & found.keys():
                found[uid].plain = plain[uid]
            for uid in pauses.keys() & found.keys():
                found[uid].pauses = pauses[uid]
            for uid, *attempt in bulk.execute(connection, _ATTEMPTS, cluster=self._cluster, uids=found):
                found[uid].attempts.append(RecordedAttempt(*attempt))
            charged = with_charges.intersection(found)
            for uid, *charge in bulk.execute(connection, _CHARGES, cluster=self._cluster, uids=charged):
                found[uid].charges.append(RecordedCharge(*charge))
            in_full = {row.uid for row in rows if row.edited} | (charged if has_topology else set())
            self._read_lives([found[uid] for uid in sorted(in_full)], requests)
            self._read_last_states([each for uid, each in found.items() if uid not in in_full], requests)
            yield from (each for each in found.values() if each.requests)
            advance(len(rows))

    def _read_last_states(self, workloads: list[RecordedWorkload], requests: Requests) -> None:
        """Of one that was never edited, any state tells what it asked for. So only about one is decoded."""
        by_key = {codec.subject_key(self._cluster, each.uid): each for each in workloads}
        texts = texts_about(self._reader.connection, by_key)
        for key, each in by_key.items():
            seen = (codec.parse(text).object for text in reversed(texts[key]) if _IS_WORKLOAD in text)
            if state := whole_state(state for state in seen if isinstance(state, Workload)):
                each.requests = [(-inf, requests.of(state))]

    def _read_lives(self, workloads: list[RecordedWorkload], requests: Requests) -> None:
        loader = self._reader.loader(self._cluster)
        loader.fetch(each.uid for each in workloads)
        for each in workloads:
            life: Life[Workload] = Life(loader.about(each.uid))
            each.requests = requests.over_time(updates_of(life))
            if (then := life.as_of(self._since)) and then.state.status.admission:
                each.placement = placement_of(then.state.status.admission)
