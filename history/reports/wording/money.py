"""Costs as people read them."""

from collections import defaultdict
from collections.abc import Sequence
from decimal import Decimal
from typing import NamedTuple

from history.contract.reports.cost import Cost, Unpriced
from history.contract.reports.report import Row
from history.reports.wording.amounts import format_hours, hours_name, scarcest_first
from history.words import listed

_REASONS = {"no-rate": "no rate", "borrowing-unknown": "the borrowed part is unknown or not yours to see"}
_MOST_NAMED = 6


def format_money(amount: str | None) -> str:
    return "" if amount is None else f"{Decimal(amount):,}"


def format_cost(row: Row) -> str:
    if not row["unpricedResourceSeconds"]:
        return format_money(row["cost"])
    return f"{format_money(row['cost'])} + unpriced" if row["cost"] else "unpriced"


def unpriced_text(unpriced: Sequence[Unpriced]) -> str:
    parts = [
        f"{format_hours(each.resource, [each.resource_seconds])[0]} {hours_name(each.resource)} "
        f"of flavor {each.flavor} ({_REASONS[each.reason]})"
        for each in unpriced
    ]
    return f"The total leaves out what is unpriced: {listed(parts, _MOST_NAMED)}."


class Statement(NamedTuple):
    """A cell for each resource, and then one for their sum."""

    resources: list[str]
    # By cluster and ClusterQueue.
    lines: dict[tuple[str | None, str | None], list[str]]
    totals: list[str]


def by_queue(cost: Cost) -> Statement:
    """Of a report that is grouped by ClusterQueue."""
    resources = scarcest_first(row["resource"] for row in cost.items)
    queues = defaultdict(list)
    for row in cost.items:
        queues[row.get("cluster"), row["clusterQueue"]].append(row)

    def cells(rows: list[Row]) -> list[str]:
        columns = [[row for row in rows if row["resource"] == name] for name in resources]
        return [format_cost(_sum(each)) for each in (*columns, rows)]

    return Statement(resources, {key: cells(rows) for key, rows in queues.items()}, cells(cost.items))


def _sum(rows: Sequence[Row]) -> Row:
    costs = [Decimal(row["cost"]) for row in rows if row["cost"]]
    unpriced = sum(row["unpricedResourceSeconds"] for row in rows)
    return {"cost": str(sum(costs)) if costs else None, "unpricedResourceSeconds": unpriced}
