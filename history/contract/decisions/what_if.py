"""A window's arrivals, replayed as things were and as proposed."""

from collections.abc import Iterator
from datetime import datetime
from typing import Annotated, Literal

from history.contract.question import Question, WindowQuery, about
from history.contract.tabular import to_csv
from history.contract.wire import Coverage, Wire

Direction = Literal["up", "down", "no-clear-change"]
Effect = Literal["gains", "loses", "mixed", "no-clear-change"]


class WhatIfQuery(WindowQuery, kw_only=True, frozen=True):
    apply: Annotated[
        str | None, about("ClusterQueue, Cohort and ResourceFlavor manifests, as YAML or JSON.")
    ] = None
    set: Annotated[
        str | None, about("Edits such as vision:h100:nvidia.com/gpu=+8, separated by commas or lines.")
    ] = None


class Figures(Wire):
    """The last two are by resource: all the quota held, and all that preempted attempts held."""

    pending_seconds: float
    preemptions: int
    finished: int
    resource_seconds: dict[str, float]
    lost_resource_seconds: dict[str, float]


class Directions(Wire):
    pending_seconds: Direction
    preemptions: Direction
    finished: Direction
    resource_seconds: dict[str, Direction]
    lost_resource_seconds: dict[str, Direction]


class Course(Wire):
    """Means over each step between the answer's `times`: Workloads pending, and quota used by resource."""

    pending: list[float]
    used: dict[str, list[float]]


class Courses(Wire):
    recorded: Course
    replayed: Course
    proposed: Course


class FigureChange(Wire):
    """One figure of an `Outcome`."""

    figure: str
    resource: str
    recorded: float
    replayed: float
    proposed: float
    margin: float
    change: Direction


class Outcome(Wire):
    """`margin` is the error bar. `change` is from replayed to proposed, and is clear only beyond it."""

    # Null for the total.
    cluster_queue: str | None
    recorded: Figures
    replayed: Figures
    proposed: Figures
    margin: Figures
    change: Directions
    effect: Effect
    series: Courses

    def lines(self) -> Iterator[FigureChange]:
        columns = self.recorded, self.replayed, self.proposed, self.margin, self.change
        for name, figure in zip(Figures.__struct_fields__, Figures.__struct_encode_fields__, strict=True):
            cells = [getattr(each, name) for each in columns]
            if isinstance(cells[0], dict):
                yield from (FigureChange(figure, key, *(each[key] for each in cells)) for key in cells[0])
            else:
                yield FigureChange(figure, "", *cells)


class Counts(Wire):
    """Of the Workloads that were replayed, those whose running time had to be assumed."""

    workloads: int
    never_ran: int
    never_finished: int


class WhatIf(Wire, kw_only=True):
    """Read `warnings` first. Replayed and proposed figures are each the middle of so many `runs`."""

    cluster: str
    since: datetime
    until: datetime
    proposal: list[str]
    warnings: list[str]
    fits_record: bool
    items: list[Outcome]
    total: Outcome
    times: list[datetime]
    runs: int
    counts: Counts
    assumptions: list[str]
    summary: str
    coverage: Coverage


def what_if_to_csv(answer: WhatIf) -> str:
    rows = (
        [each.cluster_queue, *(getattr(line, name) for name in FigureChange.__struct_fields__)]
        for each in answer.items
        for line in each.lines()
    )
    return to_csv(["clusterQueue", *FigureChange.__struct_fields__], rows)


WHAT_IF = Question(
    "whatIf",
    "/what-if",
    "A window's arrivals, replayed as things were and under other quotas or policies",
    WhatIfQuery,
    WhatIf,
    what_if_to_csv,
)
