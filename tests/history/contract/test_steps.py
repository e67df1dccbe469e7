from datetime import UTC, datetime, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from history.contract.reports.steps import cut
from history.errors import UsageError

ODD_ZONES = ["Europe/Berlin", "America/Havana", "Australia/Lord_Howe", "Asia/Kathmandu", "Pacific/Apia"]


def hours(zone, since, until, step):
    zone = ZoneInfo(zone)
    window = (datetime(*each, tzinfo=zone).astimezone(UTC) for each in (since, until))
    return [(end - start) / timedelta(hours=1) for start, end in pairwise(cut(*window, step, zone).edges)]


@pytest.mark.parametrize(
    ("zone", "since", "until", "step", "lengths"),
    [
        ("Europe/Berlin", (2026, 3, 28, 12), (2026, 3, 30, 6), "day", [12, 23, 6]),
        ("Europe/Berlin", (2026, 10, 25), (2026, 10, 26), "day", [25]),
        ("Europe/Berlin", (2026, 10, 25, 1), (2026, 10, 25, 4), "hour", [1, 1, 1, 1]),
        ("Europe/Berlin", (2026, 1, 31), (2026, 4, 1), "month", [24, 28 * 24, 31 * 24 - 1]),
        ("Asia/Kathmandu", (2026, 1, 1, 0, 30), (2026, 1, 1, 2), "hour", [0.5, 1]),
        # Its clocks skip midnight.
        ("America/Havana", (2026, 3, 7), (2026, 3, 9), "day", [24, 23]),
        # It had no 30 December.
        ("Pacific/Apia", (2011, 12, 29), (2012, 1, 1), "day", [24, 24]),
        ("UTC", (2026, 1, 1), (2026, 1, 3), None, [48]),
    ],
)
def test_steps_follow_the_zones_clocks(zone, since, until, step, lengths):
    assert hours(zone, since, until, step) == lengths


@given(
    st.sampled_from(ODD_ZONES), st.integers(1_300_000_000, 1_800_000_000), st.sampled_from(["day", "month"])
)
def test_no_step_spans_two_days_or_months(zone, start, step):
    zone, since = ZoneInfo(zone), datetime.fromtimestamp(start, UTC)
    steps = cut(since, since + timedelta(days=200), step, zone)
    form = "%F" if step == "day" else "%Y-%m"
    names = [edge.astimezone(zone).strftime(form) for edge in steps.edges[:-1]]
    assert names == sorted(set(names))
    assert names == [
        (edge - timedelta(seconds=1)).astimezone(zone).strftime(form) for edge in steps.edges[1:]
    ]


def test_too_many_steps_are_refused_before_they_are_made():
    with pytest.raises(UsageError, match="over 100,000 rows"):
        cut(datetime(1970, 1, 1, tzinfo=UTC), datetime(9000, 1, 1, tzinfo=UTC), "hour", UTC)
