"""Rows of a time chart that show an amount: usage against quota, and the number that waited."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from math import ceil, floor, log, log10
from typing import NamedTuple

from api.web.charts.axis import Axis
from history.contract.reports.series import Series, UsageSeries
from history.kubernetes.quantities import format_quantity, is_bytes

_MOST_GRIDLINES = 4
# The top is a little above the largest value, so that a line there stays whole.
_HEADROOM = 1.08


class Gridline(NamedTuple):
    y: float
    label: str


class Reading(NamedTuple):
    """What the pointer shows over one interval."""

    x: float
    width: float
    interval: int


@dataclass
class Plot:
    """`paths` are by look, in drawing order, on a square of 100 by 100."""

    gridlines: list[Gridline]
    paths: dict[str, str]
    readings: list[Reading]


def usage_plot(axis: Axis, usage: UsageSeries, series: Series) -> Plot:
    xs = [axis.x(each) for each in usage.times]
    top, gridlines = _scale(max([*series.nominal, *series.peak_used], default=0), series.resource)
    own = [used - borrowed for used, borrowed in zip(series.used, series.borrowed, strict=True)]
    paths = {"used": _band(xs, [0] * len(own), own, top)}
    if any(series.borrowed):
        paths["borrowed"] = _band(xs, own, series.used, top)
    if series.peak_used != series.used:
        paths["peak"] = _line(xs, series.peak_used, top)
    paths["quota"] = _line(xs, series.nominal, top)
    return Plot(gridlines, paths, _readings(xs))


def waiting_plot(axis: Axis, usage: UsageSeries) -> Plot:
    xs = [axis.x(each) for each in usage.times]
    top, gridlines = _scale(max(usage.waiting, default=0), "", whole=True)
    return Plot(
        gridlines, {"backlog": _band(xs, [0] * len(usage.waiting), usage.waiting, top)}, _readings(xs)
    )


def replay_plot(axis: Axis, times: Sequence[datetime], sides: Sequence[list[float]], resource: str) -> Plot:
    """`sides` are the recorded values, the replayed ones and, if there are any, the proposed ones."""
    xs = [axis.x(each) for each in times]
    top, gridlines = _scale(max(map(max, sides)), resource, whole=not resource)
    paths = {"recorded": _band(xs, [0] * len(sides[0]), sides[0], top)}
    paths |= {
        look: _line(xs, each, top) for look, each in zip(("replayed", "proposed"), sides[1:], strict=False)
    }
    return Plot(gridlines, paths, _readings(xs))


def _scale(largest: float, resource: str, *, whole: bool = False) -> tuple[float, list[Gridline]]:
    """The value at the top, and round values below it."""
    largest = largest if largest > 0 else 1
    unit = 1024 ** max(0, floor(log(largest, 1024) + 1e-9)) if is_bytes(resource) else 1
    wanted = largest / unit / _MOST_GRIDLINES
    power = 10.0 ** floor(log10(wanted))
    step = next(each * power for each in (1, 2, 5, 10) if each * power >= wanted) * unit
    if whole or (largest >= 1 and float(largest).is_integer()):
        step = ceil(step)
    top = largest * _HEADROOM
    values = [index * step for index in range(int(top / step) + 1)]
    return top, [Gridline(_y(each, top), format_quantity(resource, each)) for each in values]


def _y(value: float, top: float) -> float:
    return round(100 - value / top * 100, 2)


def _corners(xs: Sequence[float], values: Sequence[float], top: float) -> list[str]:
    corners: list[str] = []
    for index, value in enumerate(values):
        if index and value == values[index - 1]:
            corners.pop()
        else:
            corners.append(f"{xs[index]:g},{_y(value, top):g}")
        corners.append(f"{xs[index + 1]:g},{_y(value, top):g}")
    return corners


def _line(xs: Sequence[float], values: Sequence[float], top: float) -> str:
    return "M" + " ".join(_corners(xs, values, top))


def _band(xs: Sequence[float], lows: Sequence[float], highs: Sequence[float], top: float) -> str:
    return "M" + " ".join([*_corners(xs, highs, top), *reversed(_corners(xs, lows, top))]) + "Z"


def _readings(xs: Sequence[float]) -> list[Reading]:
    return [Reading(xs[index], round(xs[index + 1] - xs[index], 3), index) for index in range(len(xs) - 1)]
