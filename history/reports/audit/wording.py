"""Objectives and their figures, in words."""

import re

from history.contract.reports.audit import LOST, STARVED, WAIT, Objective, Result
from history.times import format_duration


def percent(share: float) -> str:
    """With as many decimals as it takes to tell it from nothing and from all."""
    for decimals in (1, 2, 4):
        text = f"{100 * share:.{decimals}f}".rstrip("0").rstrip(".")
        if share in (0, 1) or text not in ("0", "100"):
            return f"{text}%"
    return "under 0.0001%" if share < 0.5 else "over 99.9999%"


def exact_percent(share: float) -> str:
    return f"{100 * share:.10g}%"


def measure_name(objective: Objective) -> str:
    if objective.measure == WAIT:
        names: dict[float | None, str] = {50: "Median wait", 100: "Longest wait"}
        return names.get(objective.percentile, f"Wait at percentile {objective.percentile:g}")
    return {STARVED: "Time starved", LOST: "Work lost to preemption"}.get(objective.measure, "Violations")


def scope_name(objective: Objective) -> str:
    if objective.cohort:
        return f"Each queue in cohort {objective.cohort}"
    return objective.cluster_queue or "Every queue"


def amount(objective: Objective, value: float) -> str:
    if objective.unit == "share":
        return percent(value)
    return format_duration(value) if objective.unit == "seconds" else f"{value:,.0f}"


def limit_of(objective: Objective) -> str:
    if objective.unit != "share":
        return amount(objective, objective.limit)
    return exact_percent(objective.limit) + (" of the period" if objective.measure == STARVED else "")


def figure_of(result: Result) -> str:
    """A breach must not look like its limit for being rounded."""
    objective, measured = result.objective, result.measured
    if measured is None:
        return "nothing to measure"
    text = amount(objective, measured)
    if measured > objective.limit and text == amount(objective, objective.limit):
        return f"just over {text}"
    return text


def setting_name(path: str) -> str:
    """A changed field's path, with those of quotas put plainly."""
    found = re.fullmatch(r"resourceGroups\[\d+]\.flavors\[(.+)]\.resources\[(.+)]\.(\w+)", path)
    return f"{found[3]} of {found[2]} in flavor {found[1]}" if found else path
