"""Joins a Workload's phases into waits: from entering the queue to admission, or to giving up."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import timedelta

from history.lifecycle.workload.rows import Attempt, Phase, Wait
from history.times import NEVER


def waits_in(phases: list[Phase], attempts: list[Attempt], outcome: str | None) -> Iterator[Wait]:
    """`outcome` is the Workload's, if it has ended."""
    admissions = {each.admitted_at: each for each in attempts}
    waiting: list[Phase] = []
    admitted = False
    for phase in phases:
        admitted = phase.state == "admitted" or (admitted and phase.state == "evicted")
        # Losing a reservation before admission, to a check that says Retry, does not end the wait.
        if phase.state in ("pending", "quota-reserved", "evicted") and not admitted:
            waiting.append(phase)
        elif waiting:
            yield _wait(waiting, phase.state, admissions.get(phase.started_at) if admitted else None)
            waiting = []
    if waiting:
        yield _wait(waiting, {None: "waiting", "unknown": "unknown"}.get(outcome, "withdrawn"), None)


def _wait(phases: list[Phase], outcome: str, admission: Attempt | None) -> Wait:
    first, last = phases[0], phases[-1]
    queue = admission.cluster_queue if admission else last.cluster_queue
    running_at = admission.running_at if admission else None
    return Wait(queue, first.started_at, last.ended_at, running_at, outcome, _main_cause(phases))


def _main_cause(phases: list[Phase]) -> str:
    """The cause that took longest. For a wait that goes on, that is taken to be the present one."""
    spent: dict[str, timedelta] = defaultdict(timedelta)
    for phase in phases:
        if phase.cause:
            spent[phase.cause] += (phase.ended_at or NEVER) - phase.started_at
    return max(spent, key=lambda cause: spent[cause], default="other")
