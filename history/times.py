"""Reading times from users, and reconciling the cluster's timestamps with ours."""

import re
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from zoneinfo import ZoneInfo

Period = tuple[datetime, datetime]

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
NEVER = datetime(9000, 1, 1, tzinfo=UTC)
SECOND = timedelta(seconds=1)
TICK = timedelta(microseconds=1)
# The latest time that is recorded as it is. It leaves room to add to it without reaching NEVER.
LATEST = datetime(8000, 1, 1, tzinfo=UTC)

_EARLIEST = datetime(1971, 1, 1, tzinfo=UTC)
_NO_TIME = timedelta()
_MOST_AHEAD = timedelta(minutes=5)
_UNITS = {"w": 604800, "d": 86400, "h": 3600, "m": 60, "s": 1}
_AGE = re.compile(r"(?:[0-9]{1,9}(?:\.[0-9]{1,6})?[wdhms]){1,5}")
# `fromisoformat` alone lets any character end the date, so it reads some Unix times as dates in the 1700s.
_DATE = re.compile(r"[0-9]{4}-?[0-9]{2}-?[0-9]{2}(?:[T _]|$)")


def refine(stamp: datetime | None, observed_at: datetime) -> datetime:
    """A timestamp in whole seconds, made exact by an observation within that same second.

    The observation also stands in for a timestamp that is missing, or that no working clock can have given.
    """
    if stamp is None:
        return observed_at
    delay = observed_at - stamp
    if _NO_TIME <= delay < SECOND and not stamp.microsecond:
        return observed_at
    return credible(stamp, observed_at)


def credible(stamp: datetime, observed_at: datetime) -> datetime:
    """The timestamp, unless no working clock can have given it by the time that it was observed."""
    return observed_at if stamp < _EARLIEST or is_misdated(stamp, observed_at) else stamp


def plausible(stamp: datetime | None) -> datetime | None:
    """Drops the zero times of Go and Unix, and those too late to calculate with."""
    return stamp if stamp and _EARLIEST <= stamp <= LATEST else None


def is_misdated(observed_at: datetime, now: datetime) -> bool:
    """Whether a time lies further past the moment of recording it than two working clocks can differ."""
    return observed_at - now > _MOST_AHEAD


def from_seconds(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


def end_of_second(moment: datetime) -> datetime:
    return moment.replace(microsecond=999_999)


def parse_zone(name: str) -> tzinfo:
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError(f"{name!r} is not a time zone such as Europe/Berlin or UTC") from None


def parse_age(text: str) -> timedelta:
    parts = re.findall(r"([0-9.]+)([wdhms])", text) if _AGE.fullmatch(text) else []
    seconds = sum(float(number) * _UNITS[unit] for number, unit in parts)
    if not parts or seconds > 1e10:
        raise ValueError(f"{text!r} is not an age such as 90m, 36h or 7d")
    return timedelta(seconds=seconds)


def parse_time(text: str, now: datetime, zone: tzinfo, *, end_of_day: bool) -> datetime:
    """RFC 3339, a date, an age, `now`, `today` or `yesterday`. A day stands for its start or its end."""
    try:
        moment = _parse_time(text.strip(), now, zone, end_of_day).astimezone(UTC)
    except (ValueError, OverflowError):
        raise ValueError(
            f"{text!r} is not a time: use RFC 3339 (2026-03-01T14:00:00Z), a date (2026-03-01), "
            "an age (36h, 7d), today or yesterday"
        ) from None
    return min(max(moment, EPOCH), NEVER)


def _parse_time(text: str, now: datetime, zone: tzinfo, end_of_day: bool) -> datetime:
    if _AGE.fullmatch(text):
        return now - parse_age(text)
    text = text.upper()
    if text == "NOW":
        return now
    if text in ("TODAY", "YESTERDAY"):
        day = now.astimezone(zone).date() - timedelta(days=text == "YESTERDAY")
    elif not _DATE.match(text):
        raise ValueError
    elif len(text) <= len("2026-03-01"):
        day = date.fromisoformat(text)
    else:
        # In a URL, the plus sign of an offset arrives as a space unless it was escaped.
        moment = datetime.fromisoformat(re.sub(r"(:\d\d(?:\.\d+)?) (\d\d:\d\d)$", r"\1+\2", text))
        return moment if moment.tzinfo else moment.replace(tzinfo=zone)
    return datetime.combine(day + timedelta(days=end_of_day), time(), zone)


def format_duration(seconds: float) -> str:
    """The two largest units, as in 3h 12m."""
    if seconds < 9.95:
        return f"{seconds:.1f}s".replace(".0s", "s")
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    parts = [(days, "d"), (hours, "h"), (minutes, "m"), (rest, "s")]
    first = next(index for index, (amount, _) in enumerate(parts) if amount)
    return " ".join(f"{amount}{unit}" for amount, unit in parts[first : first + 2] if amount)


def unless_never(end: datetime) -> datetime | None:
    return None if end == NEVER else end
