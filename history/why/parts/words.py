"""Amounts, lists and names as a sentence has them."""

from collections.abc import Sequence
from datetime import datetime
from typing import TypeVar

from history.kubernetes.quantities import format_quantity, is_bytes
from history.times import format_duration

T = TypeVar("T")


def is_gpu(resource: str) -> bool:
    return resource.endswith("/gpu")


def resource_name(resource: str) -> str:
    return "CPU" if resource == "cpu" else "GPUs" if is_gpu(resource) else resource


def amount(resource: str, value: float) -> str:
    number = format_quantity(resource, value)
    unit = "CPU" if resource == "cpu" else "GPU" if is_gpu(resource) else "Pod" if resource == "pods" else ""
    if unit:
        return f"{number} {unit}{'' if 0 < value <= 1 else 's'}"
    return f"{number} of {resource}" if is_bytes(resource) else f"{number} {resource}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def times(count: int) -> str:
    return {1: "once", 2: "twice"}.get(count, f"{count:,} times")


def series(items: Sequence[T], total: int = 0, most: int = 3, last: str = " and ") -> list[T | str]:
    """The pieces of "a, b and 4 more". `total` counts items that the caller has already left out."""
    shown: list[T | str] = list(items[:most])
    if (rest := max(total, len(items)) - len(shown)) > 0:
        shown.append(f"{rest:,} more")
    pieces = shown[:1]
    for index, each in enumerate(shown[1:], 2):
        pieces += last if index == len(shown) else ", ", each
    return pieces


def listed(items: Sequence[str], most: int = 3, last: str = " and ") -> str:
    return "".join(series(items, most=most, last=last))


def between(start: datetime, end: datetime) -> str:
    return format_duration(max(0.0, (end - start).total_seconds()))


def ordinal(number: int) -> str:
    if number <= 3:
        return ("first", "second", "third")[number - 1]
    suffix = "th" if number % 100 in (11, 12, 13) else {1: "st", 2: "nd", 3: "rd"}.get(number % 10, "th")
    return f"{number:,}{suffix}"
