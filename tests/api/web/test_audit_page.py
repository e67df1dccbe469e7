"""What the audit and the pages of queues link to, and what they say of a window with no record."""

import csv
import re
from urllib.parse import parse_qs, urlsplit

import pytest

from history.contract.reports.audit import AUDIT
from history.contract.reports.fairness import FAIRNESS
from history.reports.audit.totals import queue_totals
from tests.support.incidents import with_a_hole
from tests.support.pages import read, reader_of

WINDOW = {"since": ["2026-12-25T10:54:00Z"], "until": ["2026-12-25T10:55:30Z"]}


def window_of(address):
    return {name: values for name, values in parse_qs(urlsplit(address).query).items() if name in WINDOW}


def test_every_download_and_every_link_to_a_queue_has_the_pages_window(client):
    page = read(client, "/audit?since=2026-12-25T10:54:00Z&until=2026-12-25T10:55:30Z")
    queue = read(client, page.link("starved"))
    onward = [address for address, _ in page.links if address.startswith(("/api/", "/cluster-queues/"))]
    onward += [queue.link(name) for name in ("unfair", "starved/main", "timeline", "audit")]
    assert len(onward) > 50
    assert [each for each in onward if window_of(each) != WINDOW] == []


@pytest.mark.parametrize("filters", ["", "?clusterQueue=borrower"])
def test_each_number_of_the_matrix_opens_that_many_preemptions(client, filters):
    links = read(client, f"/audit{filters}").links
    cells = [(address, int(text)) for address, text in links if "reason=Preempted" in address]
    assert len(cells) >= 3
    for address, number in cells[:4] + cells[-3:]:
        assert len(client.get(f"/api/v1{address}").json()["items"]) == number, address


def test_a_teams_total_is_the_fairness_reports_for_the_whole_queue(recording):
    history = recording("busy-0.19")
    rows = history.ask(FAIRNESS, group_by="clusterQueue", resource="nvidia.com/gpu").items
    totals = {each.cluster_queue: each for each in queue_totals(history.ask(FAIRNESS).items, None)}
    assert len(rows) == len(totals) == 6
    for row in rows:
        total = totals[row["clusterQueue"]]
        assert total.figures == pytest.approx({name: row[name] for name in total.figures})
        assert (total.answer, total.starved_seconds <= row["starvedSeconds"]) == ("Not judged", True)


def test_a_gap_leaves_a_teams_answer_open_on_the_page_and_in_the_document(new_history):
    with reader_of(with_a_hole(new_history())) as client:
        page = read(client, "/audit")
        for text in (page.text, read(client, page.link("The audit document")).text):
            assert re.search(r"Did each team get its quota\?.* Cannot tell 0s", text)
            assert " Yes " not in text


@pytest.mark.parametrize(
    "path", ["/audit", "/cluster-queues/wait", "/cohorts/unfair", "/nodes/gpu-4", "/what-if"]
)
def test_a_window_with_no_record_says_why_and_shows_no_figures(client, path):
    for window, cause in [
        ("since=2026-12-26", "The record ends at 2026-12-25 10:55:43, before this window begins"),
        ("until=2026-12-01", "The record begins at 2026-12-25 10:53:38"),
        ("since=2026-12-25T10:54:00Z&until=2026-12-25T10:54:00Z", "This window is empty."),
    ]:
        page = read(client, f"{path}?{window}")
        assert cause in page.text
        assert not re.search(r"(\d\d:\d\d:\d\d) to \1|Violations|No Workload that you may see was", page.text)
        assert page.link("Show the latest on record") == path


def test_an_audit_that_begins_after_the_record_reaches_up_to_now(stories):
    audit = stories.ask(AUDIT, since=stories.ask(FAIRNESS).until)
    assert (audit.conclusion, audit.records[0].unwatched_seconds > 0) == ("inconclusive", True)


@pytest.mark.parametrize(
    ("report", "in_seconds", "in_hours", "unit"),
    [
        ("usage", "resourceSeconds", "resourceHours", "memory GiB-hours"),
        ("goodput", "lostByCause.Preempted", "lostResourceHours.Preempted", "memory GiB-hours"),
        ("preemptions", "lostResourceSeconds.memory", "lost (memory GiB-hours)", None),
    ],
)
def test_a_csv_in_hours_names_its_unit(client, report, in_seconds, in_hours, unit):
    address = f"/api/v1/reports/{report}?format=csv&clusterQueue=shared"
    seconds, hours = (
        next(
            row
            for row in csv.DictReader(client.get(each).text.splitlines())
            if row.get("resource", "memory") == "memory"
        )
        for each in (address, f"{address}&units=hours")
    )
    assert float(hours[in_hours]) == pytest.approx(float(seconds[in_seconds]) / 3600 / 2**30)
    assert (float(hours[in_hours]) > 0, hours.get("unit")) == (True, unit)
    assert not [name for name in hours if "Seconds" in name or name.startswith("interrupted (")]
    assert client.get(f"/api/v1/reports/{report}?units=hours").status_code == 400
