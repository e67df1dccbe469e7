"""What the pages say of moments, windows, gaps, clusters and names."""

import re
from datetime import UTC, datetime, timedelta

import pytest

from store.recording.streams import Position, save_positions
from tests.support.builders import Scene, moment, stamp
from tests.support.incidents import (
    with_a_bad_clock,
    with_a_filter,
    with_a_hole,
    with_a_retry,
    with_a_violation,
)
from tests.support.pages import read, reader_of

HOLE = "2026-03-01 12:01:40 to 12:16:40 (not watched"


@pytest.fixture(scope="module")
def busy(recording):
    with reader_of(recording("busy-0.19")) as client:
        yield client


def test_a_page_as_of_a_moment_states_nothing_later(client, stories):
    hotfix = f"/workloads/{stories.find('prod/hotfix').uid}"
    early = read(client, f"{hotfix}?at=2026-12-25T10:54:10Z").text
    assert "did not exist yet" in early
    as_of_then = early.partition("Its whole life")[0]
    assert not re.search("It preempted|succeeded|Deleted from", as_of_then)
    assert "Its victims until then" not in early
    [preempted] = [each.at for each in stories.timeline("research/train") if each.type == "preempted"]
    assert "It preempted research/train" in read(client, f"{hotfix}?at={preempted:%FT%T.%fZ}").text
    assert "prod/hotfix" not in read(client, "/?at=2026-12-25T10:54:14Z").text


def test_a_workloads_facts_are_those_of_the_moment(new_history):
    scene = Scene()
    workload = scene.workload(scene.job("moved"), priority=1).edit(20, priority=9, queueName="fast")
    workload.admit(30, flavor="spot")
    with reader_of(new_history().load_lines(scene.lines())) as client:
        then = read(client, f"/workloads/{workload.uid}?at={stamp(10)}").text
        assert re.search(r"As it was then LocalQueue main ClusterQueue \w+ Priority 1 ", then)
        assert "Flavors spot Priority 9 " in read(client, f"/workloads/{workload.uid}").text


def test_a_page_takes_a_period_and_its_charts_move_on_from_it(client):
    assert "research/train" in read(client, "/evictions?period=2026-12").text
    assert "No eviction matches" in read(client, "/evictions?period=2026-11").text
    assert "not both" in read(client, "/audit?period=2026-12&since=1d", 400).text
    page = read(client, "/cluster-queues/shared?period=2026-12-25")
    assert "2026-12-25 06:00:00 to 18:00:00" in read(client, page.link("Zoom in")).text


def test_a_wait_is_shown_once_and_a_hold_as_such(new_history):
    history = with_a_retry(new_history())
    with reader_of(history) as client:
        page = read(client, f"/workloads/{history.find('checked').uid}")
        assert "12:00:10 wait went on 11s" in page.text
        assert "12:01:00 1m 30s" in page.text
        assert "on-hold, 1m 25s" in read(client, read(client, "/?state=on-hold").link("team/held")).text


def test_what_a_gap_hid_is_unknown_and_every_page_has_the_gap(new_history):
    with reader_of(with_a_hole(new_history())) as client:
        for address in (
            "/",
            "/pods",
            "/queues",
            "/resource-flavors/default",
            "/cluster-queues/main",
            "/audit",
        ):
            text = read(client, address).text
            assert HOLE in text, address
            assert text.count("The record ends at 2026-03-01 12:18:20.") == 1, address
        assert "team/lost-0 unknown not seen since 2026-03-01 12:01:40" in read(client, "/pods").text
        between = "gone-0 unknown ended between 2026-03-01 12:01:40 and 2026-03-01 12:16:40"
        assert re.search(f"{between} .* at most 16m 30s", read(client, "/pods").text)
        page = read(client, read(client, "/").link("team/lost"))
        assert "team/lost unknown not seen since 2026-03-01 12:01:40" in page.text
        assert "at least 1m 30s" in page.text
        assert "running on node-1, at least 1m 28s" in page.text
        # The Workload, its quota and its Pod.
        assert [each["x"] for each in page.all("svg", "unknown") if "x" in each] == ["9.091%"] * 3


def test_a_record_of_some_namespaces_is_not_called_fully_watched(new_history):
    with reader_of(with_a_filter(new_history())) as client:
        audit = read(client, "/audit").text
        assert "Only some namespaces were recorded from 2026-03-01 12:00:00" in audit
        assert "All of it was watched" not in audit


def test_the_pods_page_tells_when_its_watcher_has_fallen_silent(new_history):
    scene = Scene()
    scene.pod("stuck").refuse(1)
    history = new_history().load_lines(scene.lines())
    with reader_of(history) as client:
        for silence, is_told in ((0, False), (60, True)):
            last = datetime.now(UTC) - timedelta(seconds=silence)
            position = Position("Pod", "watching", covered_from=moment(0), covered_to=last)
            with history.database.writing() as connection:
                save_positions(connection, "default", [position])
            for address in ("/pods", "/pods?since=30s"):
                text = read(client, address).text
                assert (f"The record ends at {last:%F %T}." in text) == is_told
                assert "incomplete" not in text


def test_a_moment_past_the_records_end_is_not_passed_off_as_known(busy):
    for path in ("/cluster-queues/speech", "/queues"):
        text = read(busy, f"{path}?at=2027-01-01").text
        assert "Nothing is known of 2027-01-01 23:59:59" in text
        assert re.search("As (it was|they were) at 2026-12-25 10:52:53", text)
    recent = read(busy, "/pods?since=30s").text
    assert "The record ends at 2026-12-25 10:52:53." in recent
    assert "incomplete" not in recent
    assert not read(busy, "/cluster-queues/speech").all("rect", "unwatched")


def test_a_cohort_is_drawn_against_all_its_quota(busy):
    address = "/queues?at=2026-12-25T10:50:20.0Z"
    assert re.search(r"product \w+ nvidia.com/gpu 34 36 ", read(busy, address).text)
    row = next(each for each in busy.get(address).text.split("<tr>") if ">product</a>" in each)
    assert 'class="borrowed"' not in row


@pytest.mark.parametrize("path", ["/", "/evictions", "/audit"])
def test_a_typing_error_is_told_beside_the_form(busy, path):
    page = read(busy, f"{path}?clusterQueue=serch", 404)
    assert "No ClusterQueue named 'serch' is on record; similar: search" in page.text
    assert "serch" in [each["value"] for each in page.all("input") if "type" not in each]


def test_a_pages_own_questions_are_no_typing_errors(client):
    assert "not shown" not in read(client, "/?name=job/hotfix").text
    # It has no object, so it has no changes of its own.
    assert re.search(
        "Config changes in this window .* ClusterQueue hog", read(client, "/cohorts/unfair").text
    )


def test_a_queues_audit_has_both_sides(busy, new_history):
    ads = read(busy, "/audit?clusterQueue=ads").text
    assert "Preemptions made by ads Preemptions by Kueue 36 " in ads
    with reader_of(with_a_violation(new_history())) as client:
        page = read(client, "/audit?clusterQueue=bully")
        assert "Preemptions suffered by bully Preemptions by Kueue 0 " in page.text
        assert (
            "made by bully Preemptions by Kueue 1 Within its rules 0 Undetermined 0 Violations 1" in page.text
        )
        assert "Violations made by bully" in page.text
        assert "team/small" in read(client, page.link("1")).text
        assert "bully,meek" in client.get(page.link("Made, as CSV")).text
        assert "No eviction matches" in read(client, "/evictions?preemptorClusterQueue=meek").text


def test_with_several_clusters_pages_say_which_they_cover(new_history):
    history = with_a_violation(with_a_violation(with_a_hole(new_history()), "east"), "west")
    with reader_of(history) as client:
        audit = read(client, "/audit").text
        assert "Violations 2 " in audit
        assert audit.count("Preemptor ↓ meek All bully 1 1 ") == 2
        assert f"{HOLE} in cluster default" in audit
        assert "This covers cluster east, not default, west." in read(client, "/pods?cluster=east").text
        queues = read(client, "/queues?at=2026-03-01T12:00:05Z").text
        assert "This covers clusters default, east, west." in queues
        assert all(f"12:00:00 {name} ClusterQueue meek created" in queues for name in ("east", "west"))


def test_the_status_says_what_was_set_aside(new_history):
    with reader_of(with_a_bad_clock(new_history())) as client:
        assert (
            "Set aside: 1 entry dated in the future when recorded, up to 2062-"
            in read(client, "/status").text
        )


def test_a_nodes_page_shows_the_last_day_of_its_own_cluster(new_history):
    early, late, history = Scene(), Scene(), new_history()
    early.node("node-1")
    early.pod("ran").schedule(1).run(2).exit(9)
    late.node("node-2", 3 * 86400)
    history.load_lines(early.lines(), cluster="east").load_lines(late.lines(), cluster="west")
    with reader_of(history) as client:
        assert "node-1 2026-03-01 12:00:00 to 12:00:09" in read(client, "/nodes/node-1").text
