"""Resource-seconds and shares as people read them."""

from collections.abc import Iterable, Sequence
from math import floor, log10

from history.contract.decisions.evictions import LostTime
from history.kubernetes.quantities import is_bytes

_GIB = 2**30
_MOST_DECIMALS = 6


def scarcest_first(resources: Iterable[str]) -> list[str]:
    """Accelerators, then CPU, then memory and storage."""
    return sorted(set(resources), key=lambda name: (is_bytes(name), "/" not in name, name))


def hours_name(resource: str, others: Iterable[str] = ()) -> str:
    """Such as GPU-hours, unless one of the `others` would be called that too."""
    if is_bytes(resource):
        return f"{resource} GiB-hours"
    short = resource.rpartition("/")[2]
    is_clear = not any(each != resource and each.rpartition("/")[2] == short for each in others)
    return f"{short.upper() if is_clear and short in ('cpu', 'gpu', 'tpu') else resource}-hours"


def unit_hour(resource: str) -> int:
    """The resource-seconds in an hour of one unit, core or GiB."""
    return 3600 * (_GIB if is_bytes(resource) else 1)


def in_hours(resource: str, resource_seconds: float) -> float:
    return resource_seconds / unit_hour(resource)


def format_hours(resource: str, resource_seconds: Sequence[float | None]) -> list[str]:
    """A column, with as many decimals as its largest figure needs. Only nothing is shown as 0."""
    hours = [None if each is None else in_hours(resource, each) for each in resource_seconds]
    largest = max(filter(None, hours), default=1)
    decimals = min(max(1, 3 - floor(log10(largest))), _MOST_DECIMALS)
    return ["" if each is None else _with_decimals(each, decimals) for each in hours]


def _with_decimals(amount: float, decimals: int) -> str:
    if not amount:
        return "0"
    if amount < 10**-decimals:
        decimals = -floor(log10(amount))
    return f"{amount:,.{decimals}f}"


def format_lost(lost: LostTime | None, most: int = 1) -> str:
    """In hours of the `most` scarcest resources. It is a range where a gap leaves doubt."""
    if lost is None:
        return ""
    sure, unsure = lost.resource_seconds, lost.unknown_resource_seconds
    resources = scarcest_first([*sure, *unsure])
    texts = []
    for resource in resources[:most]:
        least = sure.get(resource, 0.0)
        ends = dict.fromkeys(format_hours(resource, [least, least + unsure.get(resource, 0.0)]))
        texts.append(f"{' to '.join(ends)} {hours_name(resource, resources)}")
    return ", ".join(texts) or "nothing"


def format_share(share: float | None) -> str:
    if share is None:
        return ""
    if 0 < share < 0.005:
        return "<1%"
    return ">99%" if 0.995 <= share < 1 else f"{share:.0%}"
