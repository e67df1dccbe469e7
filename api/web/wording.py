"""How pages write times, names and sentences."""

import json
import re
from datetime import datetime, tzinfo

from markupsafe import Markup

from history.contract.objects.pods import PodSummary
from history.contract.objects.workloads import WorkloadSummary
from history.contract.wire import Reference
from history.words import between


def clock(moment: datetime, zone: tzinfo) -> str:
    return f"{moment.astimezone(zone):%Y-%m-%d %H:%M:%S}"


def period(start: datetime, end: datetime, zone: tzinfo) -> str:
    first, last = clock(start, zone), clock(end, zone)
    day = first.partition(" ")[0]
    return f"{first} to {last.removeprefix(day + ' ')}"


def lasted(summary: WorkloadSummary | PodSummary) -> str:
    if summary.ended_at is None:
        return ""
    is_a_bound = (
        (summary.unknown_since or summary.end_inferred)
        if isinstance(summary, PodSummary)
        else summary.outcome == "unknown"
    )
    return ("at most " if is_a_bound else "") + between(summary.created_at, summary.ended_at)


def sentence(text: str) -> str:
    """From an error's message. One that starts with a parameter's name keeps its spelling."""
    start = text[:1] if re.match(r"\w+:", text) else text[:1].upper()
    return f"{start}{text[1:].rstrip('.')}."


def as_json(value: object, indent: int | None = None) -> str:
    return json.dumps(value, indent=indent, sort_keys=True, ensure_ascii=False)


def reference_to(summary: WorkloadSummary | PodSummary) -> Reference:
    shared = set(Reference.__struct_fields__) & set(summary.__struct_fields__)
    return Reference(**{name: getattr(summary, name) for name in shared})


def job_kind(reference: Reference) -> str:
    """The kind that goes with its label."""
    return (reference.job or reference).kind


def breakable(reason: str) -> Markup:
    """A long reason then wraps between its words."""
    return Markup("<wbr>").join(re.split(r"(?<=[a-z])(?=[A-Z])", reason))
