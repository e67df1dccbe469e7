"""What each queue was promised, as limits that an audit can check."""

import re
from collections.abc import Callable, Iterator

from history.contract.reports.audit import LOST, STARVED, VIOLATIONS, WAIT, Objective, Objectives
from history.errors import UsageError
from history.reports.inputs.entries import Field, InputRow, check_size, read_yaml
from history.reports.inputs.values import parse_number
from history.times import parse_age

_MIN_COVERAGE = 0.99
DEFAULTS = Objectives(
    True,
    _MIN_COVERAGE,
    [
        Objective(measure=STARVED, limit=0.01, unit="share"),
        Objective(measure=WAIT, percentile=90, limit=24 * 3600, unit="seconds"),
        Objective(measure=LOST, limit=0.25, unit="share"),
        Objective(measure=VIOLATIONS, limit=0, unit="count"),
    ],
)

_KEYS = "clusterQueue, cohort, maxStarved, maxWaitP90 (any percentile), maxLostToPreemption, maxViolations"
_SCOPES = ("clusterqueue", "cohort")
_MEASURES = {"maxstarved": STARVED, "maxlosttopreemption": LOST, "maxviolations": VIOLATIONS}
_WAIT = re.compile(r"maxwaitp(100|[1-9][0-9]?(?:\.[0-9]{1,3})?)")
_UNITS = r"(w)(?:eeks?)?|(d)(?:ays?)?|(h)(?:ours?|rs?)?|(m)(?:inutes?|ins?)?|(s)(?:econds?|ecs?)?"


def read_objectives(text: str) -> Objectives:
    """Raises `UsageError`, with the line."""
    check_size(text)
    top, entries = read_yaml(text, "objectives")
    settings = _filled(top, {"mincoverage": "mincoverage"}.get, "minCoverage, objectives")
    floor = settings["mincoverage"].read(_share) if settings else _MIN_COVERAGE
    found: dict[tuple[object, ...], Objective] = {}
    for entry in entries:
        for each in _objectives(entry):
            key = each.cluster_queue, each.cohort, each.measure, each.percentile
            if found.setdefault(key, each) is not each:
                raise UsageError(
                    f"line {entry.line}: an earlier entry sets the same limit for the same queues"
                )
    if not found:
        raise UsageError("it has no objective")
    return Objectives(False, floor, list(found.values()))


def _filled(entry: InputRow, name_of: Callable[[str], str | None], known: str) -> dict[str, Field]:
    """An empty name would widen an objective to every queue, and an empty limit would drop it."""
    found = entry.by_name(name_of, known)
    for field in entry.fields:
        if not field.text:
            raise UsageError(f"line {field.line}: {field.name} has no value")
    return found


def _known(name: str) -> str | None:
    return name if name in _SCOPES or name in _MEASURES or _WAIT.fullmatch(name) else None


def _objectives(entry: InputRow) -> Iterator[Objective]:
    fields = _filled(entry, _known, _KEYS)
    queue, cohort = (fields.pop(name).text.lower() if name in fields else None for name in _SCOPES)
    if queue and cohort:
        raise UsageError(f"line {entry.line}: give a clusterQueue or a cohort, not both")
    if not fields:
        raise UsageError(f"line {entry.line}: it sets no limit; the keys are {_KEYS}")
    for name, field in fields.items():
        measure, wait = _MEASURES.get(name, WAIT), _WAIT.fullmatch(name)
        if measure == VIOLATIONS:
            limit, unit = field.read(_count), "count"
        elif measure == LOST or (measure == STARVED and field.text.endswith("%")):
            limit, unit = field.read(_share), "share"
        else:
            limit, unit = field.read(_seconds), "seconds"
        percentile = float(wait[1]) if wait else None
        yield Objective(
            cluster_queue=queue, cohort=cohort, measure=measure, percentile=percentile, limit=limit, unit=unit
        )


def _count(text: str) -> float:
    if not re.fullmatch("[0-9]{1,9}", text):
        raise ValueError(f"{text!r} is not a whole number")
    return int(text)


def _share(text: str) -> float:
    """Without its sign, 1 could be 1% or all."""
    number = parse_number(text.removesuffix("%").strip())
    if number > 100 or (number and not text.endswith("%")):
        raise ValueError(f"{text!r} is not a percentage such as 5% or 99.9%")
    return float(number / 100)


def _seconds(text: str) -> float:
    short = re.sub(_UNITS, lambda unit: "".join(filter(None, unit.groups())), text.lower())
    try:
        return 0 if text == "0" else parse_age(re.sub(r"(?<!\d) | (?!\d)", "", short)).total_seconds()
    except ValueError:
        raise ValueError(f"{text!r} is not a duration such as 90s, 10m, 4h or 2d") from None
