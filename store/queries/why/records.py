"""The look-ups that an explanation makes beyond its subject. Each goes by an index, and is made once."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any

from msgspec.structs import replace
from sqlalchemy import Double, cast, func, or_, select, true

from history.admission.tree import Balance
from history.contract.evictions import Eviction
from history.contract.wire import Reference
from history.kubernetes.objects import Pod, Ref, Workload
from history.kubernetes.quantities import Amounts
from history.kubernetes.specs import Spec
from history.lifecycle.revisions import Revision
from history.why.records import Aftermath, Held, Story
from store.postgres import schema
from store.postgres.schema import attempts, evictions, phases, pods, revisions, workloads
from store.queries.reading.lives import views_of
from store.queries.reading.quota import QuotaState, quota_at
from store.queries.reading.reader import Reader, among
from store.queries.reading.references import references, same_object
from store.queries.reading.revisions import revisions_at, revisions_where
from store.queries.why.aftermath import aftermath_of

# Kueue sets these aside, so they block no one.
_OUT_OF_LINE = ("backoff", "missing-queue", "stopped-queue", "gated")
# After these, a Workload's place in line goes by its eviction and not by its creation.
_SENT_TO_THE_BACK = ("PodsReadyTimeout", "AdmissionCheck")
_MOST_CONTENDERS = 10
_MOST_REVISIONS = 100


class StoredRecords:
    """One cluster as of `at`."""

    def __init__(self, reader: Reader, cluster: str, at: datetime) -> None:
        self.reader, self.cluster, self.at = reader, cluster, at
        self._quotas: dict[datetime, QuotaState] = {}
        self._reserved: dict[datetime, dict[str, Amounts]] = {}

    def as_then(self, reference: Reference) -> Reference:
        later = reference.deleted_at and reference.deleted_at > self.at
        return replace(reference, deleted_at=None) if later else reference

    def stories(self, uids: Iterable[str]) -> list[Story[Any]]:
        wanted = list(dict.fromkeys(uids))
        return [
            Story(
                self.as_then(view.reference),
                view.life,
                view.facts,
                self.at,
                events=self.reader.access.allows(self.cluster, "Event", view.reference.namespace or ""),
            )
            for view in (views_of(self.reader, self.cluster, wanted) if wanted else [])
        ]

    def pods(self, uids: Iterable[str]) -> list[Story[Pod]]:
        return self.stories(uids)

    def watched(self, kind: str, moment: datetime) -> bool:
        return not self.reader.records[self.cluster].gaps([kind], moment, moment, self.reader.now)

    def setting(self, kind: str, name: str, moment: datetime, namespace: str = "") -> Revision | None:
        if not name:
            return None
        rows = revisions_at(self.reader, self.cluster, [kind], moment, namespace=namespace, name=name)
        return rows[0] if rows else None

    def last_edit(
        self, kind: str, name: str, moment: datetime, value: Callable[[Spec], object], namespace: str = ""
    ) -> Revision | None:
        rows = revisions_at(self.reader, self.cluster, [kind], moment, namespace=namespace, name=name)
        if not rows:
            return None
        edit = rows[0]
        own = revisions.c.cluster == self.cluster, revisions.c.uid == edit.uid
        earlier = revisions_where(
            self.reader, *own, revisions.c.number.between(edit.number - _MOST_REVISIONS, edit.number - 1)
        )
        for count, row in enumerate(reversed(earlier), 1):
            if value(row.spec) != value(edit.spec):
                break
            if count == _MOST_REVISIONS:
                return None
            edit = row
        return edit

    def nodes(self, moment: datetime) -> Sequence[Revision]:
        return revisions_at(self.reader, self.cluster, ["Node"], moment)

    def reserved(self, moment: datetime) -> Mapping[str, Amounts]:
        if moment not in self._reserved:
            requests = func.jsonb_each_text(pods.c.requests).table_valued("key", "value").lateral()
            statement = (
                select(pods.c.node, requests.c.key, func.sum(cast(requests.c.value, Double)).label("amount"))
                .join(requests, true())
                .where(
                    schema.holds_at(pods, moment, "scheduled_at"),
                    pods.c.scheduled_at.is_not(None),
                    pods.c.cluster == self.cluster,
                )
                .group_by(pods.c.node, requests.c.key)
            )
            by_node = self._reserved[moment] = defaultdict(dict)
            for row in self.reader.rows(statement):
                by_node[row.node][row.key] = row.amount
        return self._reserved[moment]

    def quota(self, moment: datetime) -> tuple[Balance, Sequence[Held]]:
        if moment not in self._quotas:
            self._quotas[moment] = quota_at(self.reader, self.cluster, moment)
        return self._quotas[moment].balance, self._quotas[moment].holdings

    def held_throughout(self, uids: Sequence[str], since: datetime, until: datetime) -> bool:
        statement = select(attempts.c.workload_uid).where(
            among(attempts.c.workload_uid, uids),
            attempts.c.cluster == self.cluster,
            attempts.c.reserved_at <= since,
            or_(attempts.c.ended_at.is_(None), attempts.c.ended_at >= until),
        )
        return set(self.reader.connection.scalars(statement)) == set(uids)

    def references(self, uids: Iterable[str]) -> Mapping[str, Reference]:
        known = references(self.reader, ((self.cluster, uid) for uid in uids))
        return {uid: self.as_then(each) for (_, uid), each in known.items()}

    def priorities(self, uids: Iterable[str], moment: datetime) -> dict[str, int]:
        """Of Workloads, whose priority can be edited. The projection has only the last."""
        lives = self.reader.loader(self.cluster).lives({uid: Ref("Workload") for uid in uids})
        states = {uid: then.state for uid, each in lives.items() if (then := each.as_of(moment))}
        return {uid: each.spec.priority for uid, each in states.items() if isinstance(each, Workload)}

    def head_of(self, cluster_queue: str, moment: datetime) -> str | None:
        evicted_at = (
            select(func.max(evictions.c.at))
            .where(
                same_object(evictions, workloads, "victim_uid"),
                evictions.c.reason.in_(_SENT_TO_THE_BACK),
                evictions.c.at <= moment,
            )
            .scalar_subquery()
        )
        queued_at = func.coalesce(evicted_at, workloads.c.created_at).label("queued_at")
        in_line = (
            select(workloads.c.uid, queued_at)
            .join(phases, same_object(phases, workloads, "workload_uid"))
            .where(
                schema.holds_at(phases, moment),
                phases.c.cluster == self.cluster,
                phases.c.cluster_queue == cluster_queue,
                phases.c.state == "pending",
                phases.c.cause.not_in(_OUT_OF_LINE),
            )
            .limit(_MOST_CONTENDERS)
        )
        # Whoever was first then has been looked at by Kueue, even if its priority was lowered later.
        orders = [workloads.c.priority.desc(), queued_at], [phases.c.cause == "unevaluated", queued_at]
        contenders = {
            row.uid: row.queued_at for order in orders for row in self.reader.rows(in_line.order_by(*order))
        }
        priorities = self.priorities(contenders, moment)
        return min(contenders, key=lambda uid: (-priorities.get(uid, 0), contenders[uid], uid), default=None)

    def aftermath(self, preemption: Eviction) -> Aftermath | None:
        found = aftermath_of(self.reader, preemption, self.at)
        return found and found._replace(
            preempted_by=found.preempted_by and self.as_then(found.preempted_by),
            other_victims=[self.as_then(each) for each in found.other_victims],
        )
