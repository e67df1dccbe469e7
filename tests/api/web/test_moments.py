"""A time that is typed as a page shows it means what the page showed."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from api.web.moments import exact_clock, parse_moment
from history.times import parse_time
from tests.support.pages import read

BERLIN, NOW = ZoneInfo("Europe/Berlin"), datetime(2026, 3, 5, 12, tzinfo=UTC)


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("2026-03-01 10:54:17", "2026-03-01T09:54:17.999999Z"),
        ("2026-03-01T10:54:17.25Z", "2026-03-01T10:54:17.250000Z"),
        ("2026-03-01T10:54:17.0Z", "2026-03-01T10:54:17Z"),
        ("2026-03-01", "2026-03-01T22:59:59.999999Z"),
        ("yesterday", "2026-03-04T22:59:59.999999Z"),
        ("10.5h", "2026-03-05T01:30:00.999999Z"),
    ],
)
def test_as_of_includes_all_that_it_names_and_no_more(typed, meant):
    assert parse_moment(typed, NOW, BERLIN) == datetime.fromisoformat(meant)


# The clocks of Berlin show 02:30 twice on that day.
@pytest.mark.parametrize("time", ["00:30:00", "01:30:00", "01:30:00.25", "12:00:00.999999"])
def test_a_field_that_is_sent_back_unchanged_is_the_same_instant(time):
    instant = datetime.fromisoformat(f"2026-10-25T{time}Z")
    assert parse_time(exact_clock(instant, BERLIN), NOW, BERLIN, end_of_day=True) == instant
    assert parse_moment(exact_clock(instant, BERLIN, as_of=True), NOW, BERLIN) == instant


@pytest.mark.parametrize(
    ("query", "kept"),
    [
        ("since=36h&at=2026-12-25", {"since": "36h", "at": "2026-12-25 22:59:59Z"}),
        ("period=2026-12", {"since": "2026-11-30 23:00:00Z", "until": "2026-12-31 23:00:00Z"}),
    ],
)
def test_another_time_zone_is_asked_for_the_same_days(client, query, kept):
    hidden = read(client, f"/?{query}&timezone=Europe/Berlin").all("input")
    before_the_zone = hidden[: [each["name"] for each in hidden].index("timezone")]
    assert {each["name"]: each["value"] for each in before_the_zone} == kept


def test_the_records_last_second_is_not_past_its_end(client):
    assert "Nothing is known of" not in read(client, "/?at=2026-12-25 10:55:43").text
    assert "Nothing is known of" in read(client, "/?at=2026-12-25 10:55:45").text
