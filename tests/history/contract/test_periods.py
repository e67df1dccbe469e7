from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from history.contract.periods import parse_period
from history.contract.reports.usage import USAGE
from history.errors import UsageError

NOW = datetime(2027, 1, 6, 12, tzinfo=UTC)


@pytest.mark.parametrize(
    ("text", "first", "past"),
    [
        ("2026", "2026-01-01", "2027-01-01"),
        ("2026-11", "2026-11-01", "2026-12-01"),
        ("2026/2", "2026-02-01", "2026-03-01"),
        ("2026-Q4", "2026-10-01", "2027-01-01"),
        (" 2026q1", "2026-01-01", "2026-04-01"),
        ("2026-W53", "2026-12-28", "2027-01-04"),
        ("2028-02-29", "2028-02-29", "2028-03-01"),
        ("yesterday", "2027-01-05", "2027-01-06"),
        ("last-week", "2026-12-28", "2027-01-04"),
        ("Last Month", "2026-12-01", "2027-01-01"),
        ("last-quarter", "2026-10-01", "2027-01-01"),
        ("this-quarter", "2027-01-01", "2027-04-01"),
        ("last-year", "2026-01-01", "2027-01-01"),
    ],
)
def test_a_period_is_whole(text, first, past):
    assert [each.isoformat() for each in parse_period(text, NOW, UTC)] == [
        f"{day}T00:00:00+00:00" for day in (first, past)
    ]


def test_a_period_follows_the_clocks_of_its_zone():
    since, until = parse_period("2026-10", NOW, ZoneInfo("Europe/Berlin"))
    assert (f"{since:%m-%d %H}", f"{until:%m-%d %H}") == ("09-30 22", "10-31 23")


@pytest.mark.parametrize("text", ["2026-13", "2026-Q5", "2025-W53", "Q4", "11-2026", "7d", "0000", "9999"])
def test_anything_else_is_refused_with_the_forms(text):
    with pytest.raises(UsageError, match=r"period: .* 2026-Q4"):
        USAGE.parse({"period": text})


def test_a_period_stands_for_since_and_until_and_excludes_them():
    assert USAGE.parse({"period": "2026-11"}) == USAGE.parse({"since": "2026-11-01", "until": "2026-11-30"})
    with pytest.raises(UsageError, match="not both"):
        USAGE.parse({"period": "2026-11", "since": "7d"})
