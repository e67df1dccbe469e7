"""A replay's figures as people read them, the same in a terminal and on a page."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from history.contract.decisions.what_if import FigureChange, WhatIf
from history.reports.wording.amounts import format_hours, hours_name, scarcest_first
from history.times import format_duration

HEADERS = ("Recorded", "Replayed", "Proposed", "Error bar")
TOTAL = "All queues"

Format = Callable[[Sequence[float]], list[str]]


class Row(NamedTuple):
    queue: str
    # Under the `HEADERS`.
    cells: list[str]
    change: str
    is_clear: bool


class Table(NamedTuple):
    title: str
    # Empty for a figure that has none.
    resource: str
    rows: list[Row]


def main_resources(answer: WhatIf) -> list[str]:
    """The accelerators or, with none, the scarcest of the others."""
    resources = scarcest_first(answer.total.recorded.resource_seconds)
    return [each for each in resources if "/" in each] or resources[:1]


def untouched_queues(answer: WhatIf) -> set[str | None]:
    """Those whose every figure the proposal leaves exactly as it was replayed."""
    return {
        outcome.cluster_queue
        for outcome in answer.items
        if answer.proposal and all(line.proposed == line.replayed for line in outcome.lines())
    }


def tables(answer: WhatIf) -> Iterator[Table]:
    """One for each figure. A queue in which it is 0 all round is left out."""
    lines: dict[tuple[str, str], list[tuple[str, FigureChange]]] = {}
    for outcome in (*answer.items, answer.total):
        for line in outcome.lines():
            if outcome is answer.total or line.recorded or line.replayed or line.proposed:
                lines.setdefault((line.figure, line.resource), []).append(
                    (outcome.cluster_queue or TOTAL, line)
                )
    yield _table("Time spent pending", lines["pendingSeconds", ""], _durations)
    yield _table("Preemptions suffered", lines["preemptions", ""], _counts)
    yield _table("Jobs finished", lines["finished", ""], _counts)
    resources = scarcest_first(answer.total.recorded.resource_seconds)
    for resource in resources:
        unit, hours = hours_name(resource, resources), partial(format_hours, resource)
        yield _table(f"Quota used, in {unit}", lines["resourceSeconds", resource], hours)
        yield _table(f"Work lost to preemptions, in {unit}", lines["lostResourceSeconds", resource], hours)


def _table(title: str, lines: list[tuple[str, FigureChange]], format_: Format) -> Table:
    # Formatted together, so that all have the same decimals.
    texts = iter(format_([value for _, line in lines for value in _values(line)]))
    rows = []
    for queue, line in lines:
        recorded, replayed, proposed, margin, difference = (next(texts) for _ in _values(line))
        is_clear = line.change != "no-clear-change"
        change = f"{line.change} by {difference}" if is_clear else "no clear change"
        rows.append(Row(queue, [recorded, replayed, proposed, f"±{margin}"], change, is_clear))
    return Table(title, lines[0][1].resource, rows)


def _values(line: FigureChange) -> list[float]:
    return [line.recorded, line.replayed, line.proposed, line.margin, abs(line.proposed - line.replayed)]


def _durations(values: Sequence[float]) -> list[str]:
    return list(map(format_duration, values))


def _counts(values: Sequence[float]) -> list[str]:
    return [f"{each:,.0f}" for each in values]
