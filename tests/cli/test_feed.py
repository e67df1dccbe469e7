"""The feed, by command and by HTTP."""

import csv
import io
import json
from itertools import islice

import httpx

from history.contract.question import PREFIX
from history.contract.record.feed import FEED
from store.queries.catalog import ANSWERERS
from tests.support.commands import run, run_json, serving


def rows(text):
    return list(csv.DictReader(io.StringIO(text)))


def streamed(client, count, **options):
    with client.stream("GET", "/feed/stream", **options) as response:
        data = (line.removeprefix("data: ") for line in response.iter_lines() if line.startswith("data: "))
        return [json.loads(each) for each in islice(data, count)]


def test_a_server_has_the_feed_as_a_list_and_a_stream_and_every_list_as_csv(recording, tmp_path):
    recorded = recording("stories-0.19")
    with (
        serving(tmp_path / "log", "serve", "--database-url", recorded.url) as url,
        httpx.Client(base_url=url + PREFIX, timeout=60) as client,
    ):
        wanted = {"type": "evicted", "kind": "Workload"}
        listed = client.get("/feed", params=wanted).json()["items"]
        assert len(listed) > 5
        assert run_json("feed", "--type=evicted", "--kind=Workload", "--server", url)["items"] == listed
        assert streamed(client, 3, params=wanted) == listed[:3]
        assert (
            streamed(client, 2, params=wanted, headers={"Last-Event-ID": listed[2]["cursor"]}) == listed[3:5]
        )
        assert client.get("/feed/stream?limit=1").status_code == 400
        assert client.get(listed[0]["data"]["link"].replace("/", url + "/", 1)).status_code == 200
        for question in ANSWERERS:
            if question.is_list and not question.path_parameters:
                items = client.get(question.path, params={"limit": 2}).json()["items"]
                assert len(rows(client.get(question.path, params={"limit": 2, "format": "csv"}).text)) == len(
                    items
                )
        part, whole = (
            client.get("/journal", params={"format": "csv", **each}) for each in ({"limit": 1}, {})
        )
        assert "Next-Cursor" in part.headers
        positions = [int(each["seq"]) for each in rows(whole.text)]
        assert positions == list(range(1, client.get("/status").json()["clusters"][0]["entries"] + 1))
        assert len(positions) > 2000


def test_the_command_prints_a_line_for_each_step_and_goes_on_from_a_cursor(recording):
    recorded = recording("stories-0.19")
    where = "-n", "research", "--database-url", recorded.url
    first = run("feed", "--limit", 2, *where)
    rest = run("feed", "--after", first.stderr.split()[-1], *where)
    assert first.stdout + rest.stdout == run("feed", *where).stdout
    assert "research/train  was preempted by prod/hotfix" in rest.stdout
    in_csv = rows(run("feed", "-o", "csv", *where).stdout)
    assert [each["id"] for each in in_csv] == [each.id for each in recorded.items(FEED, namespace="research")]
