"""Loads the charges of the reports on usage, goodput and cost, which therefore count the same ones."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from sqlalchemy import Select, Table, and_, func, select

from history.contract.reports.report import Report
from history.contract.reports.steps import MOST_ROWS, check_rows
from history.contract.reports.usage import UsageQuery
from history.reports.charges.sums import MOST_GROUPS_IN_A_ROW, Group, GroupedCharges, QuotaKey
from history.reports.charges.usage import Charged, borrowed_shares, by_quota
from history.reports.groups import columns_of
from history.reports.ledger.accounts import open_accounts
from history.reports.ledger.places import QUEUE
from history.reports.lost_time import INTERRUPTED
from history.reports.step_functions import StepFunction, times_of
from history.times import NEVER
from store.postgres import schema
from store.postgres.schema import attempts, evictions
from store.queries.reading.reader import Reader, among
from store.queries.reporting.accounts import RIGHTS, charges_during, places_during
from store.queries.reporting.frame import Cell, Frame
from store.queries.reporting.groups import Grouping, first_creation
from store.queries.reporting.packing import grouped, packed, row_counts, unpack

_OF_THE_CHARGE = and_(
    attempts.c.workload_uid == schema.charges.c.workload_uid,
    attempts.c.cluster == schema.charges.c.cluster,
    attempts.c.reserved_at <= schema.charges.c.started_at,
    schema.charges.c.started_at < func.coalesce(attempts.c.ended_at, NEVER),
)


class ChargesReport:
    def __init__(self, reader: Reader, query: UsageQuery) -> None:
        self._reader, self._query = reader, query
        self._frame = Frame(reader, query, first_creation(reader))
        self.edges = times_of(self._frame.steps.edges)

    def read(self, *, endings: bool = False, borrowing: bool = False) -> Charged:
        held, whole = self._grouped(schema.charges, endings=endings)
        shares = self._borrowed_shares(held, whole=whole) if borrowing else {}
        unknown, _ = self._grouped(schema.unknown_charges)
        with_pods = [cluster for cluster, record in self._reader.records.items() if record.spans("Pod")]
        return Charged(held, unknown, with_pods, shares)

    def report(self, figures: Sequence[str], cells: Iterable[Cell]) -> Report:
        frame = self._frame
        return frame.report([*columns_of(frame.groups), "resource"], figures, cells, frame.workload_kinds)

    def _grouped(self, charges: Table, *, endings: bool = False) -> tuple[GroupedCharges, bool]:
        """The flag says that no charge of the queues that were read is left out or cut in pieces."""
        frame, query, reader = self._frame, self._query, self._reader
        since, until = frame.steps.since, frame.steps.until
        ended_at = reader.end_of(charges)
        grouping = Grouping(frame, query, charges, charges.c.started_at, ended_at)
        keys = grouping.keys(flavor=charges.c.flavor)
        start = func.greatest(charges.c.started_at, since, reader.kept_from(charges), *grouping.starts)
        end = func.least(ended_at, until, *grouping.ends)
        running = func.coalesce(charges.c.running_from, until), func.coalesce(charges.c.running_to, until)
        quota = charges.c[QuotaKey._fields]
        most = MOST_ROWS * (MOST_GROUPS_IN_A_ROW if endings else 4)
        statement = (
            select(packed(start, end, *running, amount=charges.c.amount), *quota, *keys)
            .select_from(grouping.source.outerjoin(attempts, _OF_THE_CHARGE) if endings else grouping.source)
            .where(schema.overlaps(charges, since, until), start < end, *grouping.conditions)
            .group_by(*quota, *(each.name for each in keys))
            .limit(most + 1)
        )
        if query.flavor:
            statement = statement.where(charges.c.flavor == query.flavor)
        if query.resource:
            statement = statement.where(charges.c.resource == query.resource)

        def read(statement: Select[Any]) -> Sequence[Any]:
            found = [] if frame.is_empty else grouped(reader.connection, statement)
            if len(found) > most:
                # The limit has cut them short.
                check_rows(len(found))
            return found

        rows: list[Any] = (
            self._by_ending(statement, read) if endings else [(*row, "", "") for row in read(statement)]
        )
        rows.sort(key=lambda row: row[1:5])
        groups = [Group(QuotaKey(*row[1:5]), (*row[5:-2], row[4]), *row[-2:]) for row in rows]
        strings = [row[0] for row in rows]
        found = GroupedCharges(groups, row_counts(strings, 4), *unpack(strings, 4))
        return found, grouping.keeps_queues_whole

    def _by_ending(
        self, statement: Select[Any], read: Callable[[Select[Any]], Sequence[Any]]
    ) -> list[tuple[Any, ...]]:
        """Adds to its groups the ending as of the window's end, and the reason of an interruption.

        Most attempts had ended, and Postgres groups them by hash only if the keys are plain columns.
        """
        until, own, uid = self._frame.steps.until, attempts.c, schema.charges.c.workload_uid
        settled = ((own.ended_at < until) & (own.ending != "unknown")).is_(True)
        fate = own.ending, own.reason, settled.label("settled")
        by_fate = statement.add_columns(*fate, func.array_agg(uid).filter(~settled)).group_by(*fate)
        rows, unsettled = [], set()
        for *row, ending, reason, is_settled, uids in read(by_fate):
            if is_settled:
                rows.append((*row, ending, reason if ending == INTERRUPTED else ""))
            else:
                unsettled.update(uids)
        if not unsettled:
            return rows
        # An attempt is interrupted from its first eviction on.
        evicted_for = (
            select(evictions.c.reason)
            .where(
                evictions.c.victim_uid == own.workload_uid,
                evictions.c.cluster == own.cluster,
                evictions.c.attempt == own.number,
                evictions.c.at < until,
            )
            .order_by(evictions.c.at, evictions.c.id)
            .limit(1)
            .scalar_subquery()
            .label("evicted_for")
        )
        rest = (
            statement.add_columns(evicted_for)
            .where(among(uid, unsettled), ~settled)
            .group_by(evicted_for.name)
        )
        return rows + [
            (*row, "" if reason is None else INTERRUPTED, reason or "") for *row, reason in read(rest)
        ]

    def _borrowed_shares(self, held: GroupedCharges, *, whole: bool) -> dict[QuotaKey, StepFunction]:
        """A share tells how much others held, so it needs the same rights as the fairness report."""
        reader, steps = self._reader, self._frame.steps
        shares: dict[QuotaKey, StepFunction] = {}
        edges, quotas = self.edges[[0, -1]], {each.quota for each in held.groups}
        for cluster in {each.cluster for each in quotas}:
            if all(reader.access.everywhere(cluster, kind) for kind in RIGHTS):
                queues = {each.cluster_queue for each in quotas if each.cluster == cluster}
                places = places_during(reader, cluster, steps.since, steps.until)
                own = {at: each for at, each in places.items() if at.kind == QUEUE and at.name in queues}
                if whole:
                    charges = by_quota(held, cluster)
                else:
                    charges = charges_during(reader, cluster, steps.since, steps.until, queues)
                shares |= borrowed_shares(cluster, open_accounts(own, charges, edges), edges)
        return shares
