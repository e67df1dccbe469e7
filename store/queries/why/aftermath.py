"""What became of a preemptor, and whom else it displaced."""

from datetime import datetime
from typing import Any

from sqlalchemy import Row, select

from history.contract.evictions import Eviction
from history.times import EPOCH, NEVER, SECOND
from history.why.records import Aftermath
from store.postgres.schema import attempts, evictions, pods, workloads
from store.queries.evictions.listing import describe, select_evictions
from store.queries.reading.reader import Reader
from store.queries.reading.references import references

_MOST_VICTIMS = 10


def aftermath_of(reader: Reader, preemption: Eviction, at: datetime) -> Aftermath | None:
    preemptor, cluster = preemption.preemptor, preemption.cluster
    if preemptor is None or preemptor.resolution == "hidden" or not preemptor.uid:
        return None
    uid = preemptor.uid
    own = reader.rows(
        select(attempts).filter_by(workload_uid=uid, cluster=cluster).order_by(attempts.c.number)
    )
    # The reservation that the preemption made room for. A victim's timestamp has whole seconds.
    attempt = next((each for each in own if each.reserved_at >= preemption.at.replace(microsecond=0)), None)
    earlier = [each.reserved_at for each in own if not attempt or each.number < attempt.number]
    victims = reader.connection.scalars(
        select(evictions.c.victim_uid)
        .where(
            evictions.c.preemptor_uid == uid,
            evictions.c.cluster == cluster,
            evictions.c.victim_uid != preemption.victim.uid,
            evictions.c.at > max(earlier, default=EPOCH),
            evictions.c.at <= min(at, attempt.reserved_at + SECOND if attempt else NEVER),
        )
        .order_by(evictions.c.at, evictions.c.victim_uid)
    )
    others = [(cluster, each) for each in dict.fromkeys(victims)]
    known = references(reader, others[:_MOST_VICTIMS])
    found = Aftermath(None, False, None, [known[key] for key in others if key in known], len(others))
    if preemptor.resolution != "resolved" or preemptor.kind not in ("Workload", "Pod"):
        return found
    if preemptor.kind == "Pod":
        return _fate_of_pod(reader.rows(select(pods).filter_by(uid=uid, cluster=cluster))[0], found, at)
    workload = reader.rows(select(workloads).filter_by(uid=uid, cluster=cluster))[0]
    ended = workload.outcome if (workload.ended_at or NEVER) <= at else None
    if attempt is None or attempt.reserved_at > at:
        return found._replace(outcome=ended or "waiting")
    found = found._replace(ran=(attempt.running_at or NEVER) <= at)
    evicted = reader.rows(
        select_evictions(reader, namespace=workload.namespace).where(
            evictions.c.victim_uid == uid,
            evictions.c.cluster == cluster,
            evictions.c.attempt == attempt.number,
            evictions.c.at <= at,
        )
    )
    if evicted:
        by = describe(reader, evicted[:1])[0].preemptor
        return found._replace(outcome="preempted" if by else "evicted", preempted_by=by)
    admitted = (attempt.admitted_at or NEVER) <= at
    return found._replace(
        outcome=ended or ("running" if found.ran else "admitted" if admitted else "waiting")
    )


def _fate_of_pod(pod: Row[Any], found: Aftermath, at: datetime) -> Aftermath:
    ran = (pod.running_at or NEVER) <= at
    outcome = "running" if ran else "waiting"
    if (pod.ended_at or NEVER) <= at:
        outcome = "evicted" if pod.state == "disrupted" else pod.state
    return found._replace(outcome=outcome, ran=ran)
