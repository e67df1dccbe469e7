"""The first page and the lists: what they answer, and what they say when they have nothing."""

import re

import pytest

from store.recording.streams import Position, save_positions
from tests.support.builders import Scene, moment
from tests.support.pages import read, reader_of


def above_the_list(client, query):
    return read(client, f"/?{query}").text.partition("Workloads with that in their name")[0]


@pytest.mark.parametrize(
    ("query", "told"),
    [
        ("name=TRAI", "preempted by prod/hotfix"),
        ("name=job/train&clusterQueue=shared&state=succeeded", "preempted by prod/hotfix"),
        ("name=serving/inference&since=2026-12-25", "short of memory"),
        ("name=wait/second&at=2026-12-25 10:54:22", "Place 2 of 2.* Short of 1 cpu in flavor default"),
        ("name=victim", "2 have had that name. .*manual/victim succeeded.* twice/victim succeeded"),
        ("name=trian", "No Workload, job or Pod named 'trian' .* similar: train"),
    ],
)
def test_the_first_page_answers_before_it_lists(client, query, told):
    assert re.search(told, above_the_list(client, query))


@pytest.mark.parametrize("name", ["research/train", "serving/inference"])
@pytest.mark.parametrize(
    "other", ["clusterQueue=wait", "state=failed", "labelSelector=a=b", "period=2026-11"]
)
def test_an_exact_name_yields_to_the_other_filters(client, name, other):
    told = above_the_list(client, f"name={name}&{other}")
    assert "the other filters leave it out" in told
    assert "Its timeline" not in told


def test_a_multikueue_job_is_one_row_one_answer_and_one_page(fleet):
    with reader_of(fleet) as client:
        found = read(client, "/?name=bumped/train")
        assert len(found.all("section", "why")) == len(found.all("td", "name")) == 1
        on_the_worker = read(client, "/evictions?namespace=bumped").link("bumped/train")
        assert on_the_worker != found.link("bumped/train")
        page = read(client, found.link("bumped/train"))
        assert read(client, on_the_worker).text == page.text
        assert re.search("1 manager hub .* 1 worker oslo ", page.text)
        assert all("cluster=oslo" in address for address, text in page.links if text == "east-0")


@pytest.mark.parametrize(
    ("address", "cause"),
    [
        ("/?state=failed&namespace=prod", "No Workload matches. Try fewer filters. Clear the filters"),
        ("/pods?period=2026-11", "No Pod matches. That time is outside the record, which covers 2026-12-25"),
        ("/evictions?since=2026-12-25T10:55:30Z", "No eviction matches. Try a wider window."),
    ],
)
def test_an_empty_list_blames_only_the_filters_that_are_set(client, address, cause):
    assert cause in read(client, address).text


def test_an_empty_list_says_what_the_record_lacks(new_history):
    scene, history = Scene(), new_history()
    scene.node("node-1")
    with reader_of(history) as client:
        assert "Nothing is recorded yet" in read(client, "/").text
        history.load_lines(scene.lines())
        assert "The Pods of cluster default were never watched" in read(client, "/pods").text
        states = {"Workload": "absent", "Pod": "forbidden"}
        with history.database.writing() as connection:
            save_positions(connection, "default", [Position(*each) for each in states.items()])
        for address in ("/", "/?state=pending", "/evictions"):
            text = read(client, address).text
            assert "is on record. Kueue is not installed in cluster default." in text
            assert "filters" not in text
        assert "The watcher may not list Pods" in read(client, "/pods").text


def test_a_duration_that_is_only_a_bound_is_marked(new_history):
    scene = Scene()
    scene.pod("steady").schedule(0).run(0).write(10)
    scene.pod("timed", 20).schedule(20).run(20).exit(21)
    brief = scene.pod("brief", 20).schedule(20)
    brief.status["phase"] = "Failed"
    brief.write(21)
    history = new_history().load_lines(scene.lines(until=11)).load_lines(scene.listed(90))
    with reader_of(history) as client:
        page = read(client, "/pods")
        created = f"{moment(20):%F %T}"
        assert re.search(rf"team/brief failed [^/]* {created} at most 1m 10s", page.text)
        assert re.search(rf"team/timed succeeded [^/]* {created} 1s", page.text)
        assert "scheduled on node-1, at most 1m 10s" in read(client, page.link("team/brief")).text
        assert "running on node-1, 1m 30s so far" in read(client, page.link("team/steady")).text
