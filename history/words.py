"""Counts, lists and lengths of time as a sentence has them."""

from collections.abc import Sequence
from datetime import datetime
from typing import TypeVar

from history.times import format_duration

T = TypeVar("T")


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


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
