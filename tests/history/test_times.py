from datetime import UTC, datetime, timedelta

import pytest

from history.times import format_duration, parse_time, parse_zone, refine
from tests.support.builders import moment

NOW = datetime(2026, 3, 29, 23, 30, tzinfo=UTC)
BERLIN = parse_zone("Europe/Berlin")


@pytest.mark.parametrize(
    ("text", "end_of_day", "expected"),
    [
        ("36h", False, "2026-03-28T11:30Z"),
        ("1d12h", True, "2026-03-28T11:30Z"),
        ("Today", False, "2026-03-29T22:00Z"),
        # The day on which the clocks went forward has 23 hours.
        ("yesterday", False, "2026-03-28T23:00Z"),
        ("2026-03-29", True, "2026-03-29T22:00Z"),
        ("2026-03-01T14:00:00 02:00", False, "2026-03-01T12:00Z"),
        ("2026-03-01T14:00", True, "2026-03-01T13:00Z"),
    ],
)
def test_times_are_read_in_the_users_zone(text, end_of_day, expected):
    assert parse_time(text, NOW, BERLIN, end_of_day=end_of_day) == datetime.fromisoformat(expected)


@pytest.mark.parametrize(
    "text",
    [
        "soon",
        "2026-13-01",
        "999999999w",
        "9999-12-31",
        "-1h",
        "1767010100",
        "1767010100000",
        "2026-03-01+02:00",
    ],
)
def test_what_is_no_time_is_refused_with_examples(text):
    with pytest.raises(ValueError, match="use RFC 3339"):
        parse_time(text, NOW, BERLIN, end_of_day=True)


def test_an_observation_refines_a_timestamp_only_within_its_second_or_if_it_is_absurd():
    seen = moment(10.4)
    assert [refine(moment(at), seen) for at in (10, 9, 11, 10.1)] == [seen, *map(moment, (9, 11, 10.1))]
    for absurd in (
        None,
        datetime(1, 1, 1, tzinfo=UTC),
        seen + timedelta(minutes=6),
        seen + timedelta(days=400),
    ):
        assert refine(absurd, seen) == seen


def test_a_duration_has_its_two_largest_units():
    assert list(map(format_duration, (0.04, 2.5, 59.7, 3725, 90000))) == [
        "0s",
        "2.5s",
        "1m",
        "1h 2m",
        "1d 1h",
    ]
