"""The geometry of charts, and the links within sentences."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from hypothesis import given
from hypothesis import strategies as st

from api.web.charts.axis import Axis
from api.web.charts.lanes import Spell, bars, marks
from api.web.charts.plots import usage_plot
from history.contract.reports.series import Series, UsageSeries
from history.contract.wire import Coverage
from tests.support.builders import moment

AXIS = Axis(moment(0), moment(100), UTC)


@given(st.integers(0, 10**8), st.floats(0, 10), st.sampled_from(["UTC", "Europe/Berlin", "Asia/Kathmandu"]))
def test_any_window_has_a_few_distinct_ticks(start, magnitude, zone):
    ticks = Axis(moment(start), moment(start + 3 * 10**magnitude), ZoneInfo(zone)).ticks
    assert 2 <= len(ticks) <= 9
    assert all(0 < each.x < 100 for each in ticks)


def test_ticks_follow_the_readers_clock_into_summer_time():
    start = datetime(2026, 3, 28, 20, tzinfo=UTC)
    ticks = Axis(start, start + timedelta(hours=20), ZoneInfo("Europe/Berlin")).ticks
    assert ticks[:3] == [(15, "Mar 29"), (25, "03:00"), (40, "06:00")]


def test_bars_are_cut_to_the_window_but_tell_their_whole_length():
    spells = [("pending", -50, -1), ("running", -1, 25), ("evicted", 25, 25), ("pending", 90, 200)]
    drawn = bars(AXIS, [Spell(state, moment(start), moment(end), state) for state, start, end in spells])
    assert [each[:3] for each in drawn] == [(0, 25, "running"), (25, 0.12, "stopping"), (90, 10, "waiting")]
    assert "1m 50s" in drawn[-1].title


def test_a_row_is_bounded_however_much_happened():
    times = [moment(index / 200) for index in range(20_000)]
    assert 0 < len(bars(AXIS, [Spell("running", at, at, "") for at in times])) <= 501
    drawn = marks(AXIS, "eviction", [(at, "Evicted", None) for at in times])
    assert len(drawn) <= 501
    assert drawn[0].title.endswith("and 39 more")


def test_what_is_borrowed_lies_above_the_quota_on_a_scale_of_round_bytes():
    gib = 2.0**30
    used = [gib, 4 * gib]
    series = Series(
        flavor="", resource="memory", nominal=[2 * gib] * 2, used=used, peak_used=used, borrowed=[0, 2 * gib]
    )
    times, coverage = [moment(0), moment(30), moment(100)], Coverage(True, [])
    usage = UsageSeries(
        cluster="", kind="", name="", exact=True, times=times, series=[series], waiting=[], coverage=coverage
    )
    plot = usage_plot(AXIS, usage, series)
    y = {each.label: f"{each.y:g}" for each in plot.gridlines}
    assert list(y) == ["0", "1Gi", "2Gi", "3Gi", "4Gi"]
    assert plot.paths["quota"] == f"M0,{y['2Gi']} 100,{y['2Gi']}"
    assert f"30,{y['4Gi']} 100,{y['4Gi']} 100,{y['2Gi']} 30,{y['2Gi']}" in plot.paths["borrowed"]
