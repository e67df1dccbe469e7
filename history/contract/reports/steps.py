"""A window cut by hour, day or month, as the clocks of a time zone have them."""

from bisect import bisect_right
from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta, tzinfo
from typing import Literal

from history.errors import UsageError

Step = Literal["hour", "day", "month"]

MOST_ROWS = 100_000

_SHORTEST_USUAL = {"hour": timedelta(hours=1), "day": timedelta(days=1), "month": timedelta(days=28)}


@dataclass(frozen=True)
class Steps:
    """Step `n` runs from `edges[n]` up to, but not including, `edges[n + 1]`."""

    edges: list[datetime]

    @property
    def since(self) -> datetime:
        return self.edges[0]

    @property
    def until(self) -> datetime:
        return self.edges[-1]

    def __len__(self) -> int:
        return len(self.edges) - 1

    def index(self, moment: datetime) -> int:
        """A moment outside the window goes to the nearest step."""
        return min(max(bisect_right(self.edges, moment) - 1, 0), len(self) - 1)


def cut(since: datetime, until: datetime, step: Step | None, zone: tzinfo) -> Steps:
    """The first and the last step end at the window's edges. With no `step`, there is one."""
    edges = [since]
    if step:
        check_steps(since, until, step)
        while (edge := _next_edge(edges[-1], step, zone)) < until:
            edges.append(edge)
    return Steps([*edges, until])


def check_steps(since: datetime, until: datetime, step: Step) -> None:
    check_rows((until - since) // _SHORTEST_USUAL[step])


def check_rows(count: int) -> None:
    if count > MOST_ROWS:
        raise UsageError(
            f"the report would have over {MOST_ROWS:,} rows: "
            "take a longer step, a shorter window, fewer groups or a filter"
        )


def _next_edge(moment: datetime, step: Step, zone: tzinfo) -> datetime:
    local = moment.astimezone(zone)
    if step == "hour":
        # Counted in UTC, so an hour that the clocks repeat is two steps.
        past = timedelta(minutes=local.minute, seconds=local.second, microseconds=local.microsecond)
        return moment.astimezone(UTC) - past + timedelta(hours=1)
    day = local.date()
    while True:
        day = (
            day + timedelta(days=1) if step == "day" else (day.replace(day=1) + timedelta(31)).replace(day=1)
        )
        # Clocks that go back across midnight show a day again after the next one has begun.
        if (edge := datetime.combine(day, time(), zone).astimezone(UTC)) > moment:
            return edge
