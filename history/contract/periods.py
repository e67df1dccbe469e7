"""Whole days, weeks, months, quarters and years, by name."""

import re
from datetime import UTC, date, datetime, time, timedelta, tzinfo

from history.times import EPOCH, NEVER, Period

PERIODS = (
    "2026, 2026-Q4, 2026-11, 2026-W47, 2026-11-03, today, yesterday, "
    "or this- or last- and then week, month, quarter or year"
)

_MONTHS = {"month": 1, "quarter": 3, "year": 12}


def parse_period(text: str, now: datetime, zone: tzinfo) -> Period:
    """From the midnight that begins it to the one that ends it, by the clocks of `zone`."""
    try:
        days = _days(re.sub("[ _/]", "-", text.strip().lower()), now.astimezone(zone).date())
        since, until = (datetime.combine(day, time(), zone).astimezone(UTC) for day in days)
    except (ValueError, OverflowError):
        raise ValueError(f"{text!r} is not a period: use {PERIODS}") from None
    return min(max(since, EPOCH), NEVER), min(max(until, EPOCH), NEVER)


def _days(text: str, today: date) -> tuple[date, date]:
    """Its first day, and the day after its last."""
    if text in ("today", "yesterday"):
        return _run_of_days(today - timedelta(days=text == "yesterday"), 1)
    if found := re.fullmatch("(this|last)-(week|month|quarter|year)", text):
        back = found[1] == "last"
        if found[2] == "week":
            return _run_of_days(today - timedelta(days=today.weekday(), weeks=back), 7)
        length = _MONTHS[found[2]]
        return _run_of_months(today.year, ((today.month - 1) // length - back) * length, length)
    if found := re.fullmatch("([0-9]{4})-?q([1-4])", text):
        return _run_of_months(int(found[1]), 3 * (int(found[2]) - 1), 3)
    if found := re.fullmatch("([0-9]{4})-?w([0-9]{1,2})", text):
        return _run_of_days(date.fromisocalendar(int(found[1]), int(found[2]), 1), 7)
    if found := re.fullmatch("([0-9]{4})-(0?[1-9]|1[0-2])", text):
        return _run_of_months(int(found[1]), int(found[2]) - 1, 1)
    if re.fullmatch("[0-9]{4}", text):
        return _run_of_months(int(text), 0, 12)
    return _run_of_days(date.fromisoformat(text), 1)


def _run_of_days(first: date, count: int) -> tuple[date, date]:
    return first, first + timedelta(days=count)


def _run_of_months(year: int, months_before: int, count: int) -> tuple[date, date]:
    first, past = (
        date(year + each // 12, each % 12 + 1, 1) for each in (months_before, months_before + count)
    )
    return first, past
