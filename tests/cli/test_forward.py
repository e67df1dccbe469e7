"""Forwarders, against receivers on loopback."""

import json
import random
import subprocess
import sys
import time
from datetime import UTC, datetime
from itertools import groupby, pairwise

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.semconv._incubating.attributes import k8s_attributes
from standardwebhooks import Webhook

from cli.forwarding.sending import retry_after
from history.contract.objects.workloads import WORKLOAD, WORKLOADS
from store.queries.feed.forwarders import forwarder_lags, turn_of
from tests.support.commands import run
from tests.support.feed import Consumer, preemption_scene
from tests.support.receiver import SECRET_PATH, receiver

SECRET, OLD_SECRET = (f"whsec_{each * 43}=" for each in "AB")
EVERYTHING = "--since", "2000-01-01"
# Forks a forwarder for each line of input, which spares each the cost of starting Python.
FORKING = """
import os, sys
import cli.commands.feed.forward
from cli.main import main
for _ in sys.stdin:
    if not (pid := os.fork()):
        print(os.getpid(), flush=True)
        main(sys.argv[1:])
    print("ended", os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), flush=True)
"""


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr("cli.forwarding.sending._FIRST_PAUSE_SECONDS", 0.001)


@pytest.fixture
def preempted(new_history):
    return new_history().load_lines(preemption_scene().lines())


def forward(recorded, *arguments, **options):
    result = run(
        "forward", "--once", "--database-url", recorded.url, "--log-level=debug", *arguments, **options
    )
    assert SECRET_PATH not in result.output
    assert "127.0.0.1" not in result.output
    return result


def test_killed_twenty_times_it_delivers_every_event_in_order_to_a_receiver_that_misbehaves(new_history):
    scene = preemption_scene()
    for index in range(8):
        scene.workload(scene.job(f"job-{index}", 60 + index), 60 + index).admit(70).finish(80).delete(90)
    recorded = new_history().load_lines(scene.lines())
    chance, taken, kills, running = random.Random(0), [], [], []
    faults = [500, "hang", (429, {"Retry-After": "1"}), 503, "hang", 408, 401]
    refusals = []

    def answer(request):
        if len(kills) < 20 and chance.random() < 0.45:
            # Half of them after the receiver has acted on the event.
            taken.extend([request] * (len(kills) % 2))
            kills.append(request)
            subprocess.run(["kill", "-9", running[-1]], check=True)
            return 500
        if faults and chance.random() < 0.3:
            refusals.append((fault := faults.pop(), len(requests)))
            time.sleep(1.5 if fault == "hang" else 0)
            return 200 if fault == "hang" else fault
        taken.append(request)
        return 204

    with receiver(answer) as (url, requests):
        arguments = ["forward", "--webhook", url, "--database-url", recorded.url, "--once", "--timeout=1"]
        command = [sys.executable, "-c", FORKING, *arguments, *EVERYTHING, "--log-level=error"]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as forking:
            ending = "ended -9"
            while ending == "ended -9":
                wait_until_free(recorded)
                print(file=forking.stdin, flush=True)
                running.append(forking.stdout.readline().strip())
                ending = forking.stdout.readline().strip()
    assert (ending, len(kills), faults) == ("ended 0", 20, [])
    expected = [each.id for each in Consumer(recorded).read()]
    assert [key for key, _ in groupby(each.json["id"] for each in taken)] == expected
    assert len(taken) > len(expected)
    assert len({(each.headers["webhook-id"], json.dumps(each.json["data"])) for each in requests}) == len(
        expected
    )
    [throttled] = [index for fault, index in refusals if isinstance(fault, tuple)]
    assert requests[throttled].at - requests[throttled - 1].at >= 1


def wait_until_free(recorded):
    """Postgres takes a moment to notice that a session is gone."""
    with recorded.database.engine.connect() as connection:
        held = "SELECT 1 FROM pg_locks l JOIN pg_database d ON d.oid = l.database"
        while connection.exec_driver_sql(
            f"{held} WHERE locktype = 'advisory' AND datname = current_database()"
        ).all():
            time.sleep(0.01)


def test_events_are_signed_and_linked_and_a_second_run_repeats_none(preempted):
    with receiver() as (url, requests):
        options = (
            "--webhook",
            url,
            "--base-url",
            "https://history.example/",
            "--header",
            "X-Team: a",
            *EVERYTHING,
        )
        for _ in range(2):
            wait_until_free(preempted)
            forward(preempted, *options, env={"KUEUE_HISTORY_WEBHOOK_SECRET": f"{SECRET} {OLD_SECRET}"})
    assert [each.json["id"] for each in requests] == [each.id for each in Consumer(preempted).read()]
    for request in requests:
        for secret in (SECRET, OLD_SECRET):
            assert (
                Webhook(secret).verify(request.body, request.headers)["id"] == request.headers["webhook-id"]
            )
        assert (request.headers["content-type"], request.headers["x-team"]) == (
            "application/cloudevents+json",
            "a",
        )
        assert request.json["data"]["link"].startswith("https://history.example/workloads/")


def test_it_starts_from_now_so_that_an_import_of_old_files_floods_nobody(new_history):
    scene = preemption_scene()
    recorded = new_history().load_lines(scene.lines(until=15))
    with receiver() as (url, requests):
        forward(recorded, "--webhook", url)
        now = (datetime.now(UTC) - datetime.fromisoformat(scene.lines()[0]["observedAt"])).total_seconds()
        scene.workload(scene.job("fresh", now), now)
        wait_until_free(recorded)
        forward(recorded.load_lines(scene.lines(since=15)), "--webhook", url)
    assert [(each.json["data"]["job"], each.json["type"]) for each in requests] == [
        ("fresh", "io.kueue-history.queued")
    ]


def test_a_lasting_refusal_stops_it_at_that_event_until_it_is_told_to_skip_it(preempted):
    ids = [each.id for each in Consumer(preempted).read()]
    with receiver(lambda request: 422 if request.json["id"] == ids[3] else 200) as (url, requests):
        refused = forward(preempted, "--webhook", url, *EVERYTHING, exit_code=1)
        assert f"answered 422 to event {ids[3]}" in refused.stderr
        wait_until_free(preempted)
        assert ids[3] in forward(preempted, "--webhook", url, "--skip", ids[3]).stderr
    assert [each.json["id"] for each in requests] == ids[:3] + [ids[3]] * 4 + ids[4:]


def test_a_name_has_one_forwarder_and_a_lag_until_it_is_forgotten(preempted):
    with turn_of(preempted.database, "alerts") as turn, receiver() as (url, requests):
        assert turn.take()
        cursor = turn.begin(None, datetime.now(UTC), lasting=True).cursor
        turn.move(cursor, datetime(2001, 1, 1, tzinfo=UTC))
        assert "is running" in forward(preempted, "--webhook", url, "--name", "alerts", exit_code=1).stderr
    [(name, lag)] = forwarder_lags(preempted.database)
    assert (name, lag > 86400, requests) == ("alerts", True, [])
    wait_until_free(preempted)
    forward(preempted, "--name", "alerts", "--forget")
    assert forwarder_lags(preempted.database) == []


def test_a_mistyped_filter_leaves_no_cursor_whose_lag_would_raise_an_alert(preempted, monkeypatch):
    monkeypatch.setattr("os.nice", lambda _: 0)
    with receiver() as (url, _):
        options = "--webhook", url, "--type", "evictd", "--database-url", preempted.url
        assert "--type: 'evictd'" in run("forward", *options, exit_code=2).stderr
    assert forwarder_lags(preempted.database) == []


def test_slack_is_told_once_who_preempted_the_job_and_how_to_learn_more(preempted):
    with receiver() as (url, requests):
        forward(preempted, "--webhook", url, "--format=slack", "--type=preempted,evicted", *EVERYTHING)
    [text] = [each.json["text"] for each in requests]
    assert text.startswith(
        "Job research/train in main was preempted by prod/hotfix (main, priority 100, InCluster"
    )
    assert (
        "prod/hotfix"
        in run(*text.partition("kueue-history ")[2].split(), "--database-url", preempted.url).stdout
    )


def test_messages_are_spaced_out_for_a_host_that_drops_bursts(preempted, monkeypatch):
    monkeypatch.setattr("cli.forwarding.webhook._PAUSES", {"127.0.0.1": 0.1})
    with receiver() as (url, requests):
        forward(preempted, "--webhook", url, "--format=slack", "--type=admitted", *EVERYTHING)
    assert min(later.at - earlier.at for earlier, later in pairwise(requests)) >= 0.1


def test_each_workload_that_ended_is_one_trace_with_the_same_ids_each_time(recording):
    recorded = recording("stories-0.19")
    with receiver() as (url, requests):
        forward(recorded, "--otlp", url, "--name", "all", *EVERYTHING)
        sent = len(requests)
        forward(recorded, "--otlp", f"{url}/v1/traces", "--name", "again", "-n", "research", *EVERYTHING)
    assert {each.path for each in requests} == {f"{SECRET_PATH}/v1/traces"}
    assert set() < {each.body for each in requests[sent:]} < {each.body for each in requests[:sent]}
    traces, keys = {}, set()
    for request in requests[:sent]:
        [resource] = ExportTraceServiceRequest.FromString(request.body).resource_spans
        root, *rest = spans = resource.scope_spans[0].spans
        traces[values(root)["kueue.workload.uid"]] = spans
        keys |= {each.key for part in (resource.resource, *spans) for each in part.attributes}
        ids = {each.span_id for each in spans}
        assert len(ids) == len(spans)
        assert all(each.parent_span_id in ids and each.trace_id == root.trace_id for each in rest)
        assert all(0 < each.start_time_unix_nano <= each.end_time_unix_nano for each in spans)
    assert len(traces) == sent
    assert traces.keys() == {each.uid for each in recorded.items(WORKLOADS) if each.ended_at}
    assert (
        {"k8s.pod.uid", "k8s.job.name"}
        < {key for key in keys if key.startswith("k8s.")}
        <= {value for name, value in vars(k8s_attributes).items() if name.startswith("K8S_")}
    )
    victim, preemptor = (traces[recorded.find(name).uid] for name in ("research/train", "prod/hotfix"))
    [link] = [link for span in victim for link in span.links]
    assert (link.trace_id, link.span_id) == (preemptor[0].trace_id, preemptor[0].span_id)
    attempts = recorded.ask(WORKLOAD, uid=recorded.find("research/train").uid).attempts
    waited = [
        (each.end_time_unix_nano - each.start_time_unix_nano) / 1e9 for each in victim if each.name == "wait"
    ]
    assert waited == pytest.approx([each.wait_seconds for each in attempts], abs=0.001)
    assert [each.name for each in victim].count("attempt") == len(attempts) == 2
    assert {each.parent_span_id for each in victim if each.name == "scheduling"} == {
        each.span_id for each in victim if each.name == "attempt"
    }


def values(span):
    return {each.key: each.value.string_value for each in span.attributes}


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ((), "either --webhook"),
        (("--webhook", f"ftp://127.0.0.1{SECRET_PATH}"), "not a URL"),
        (("--webhook", "URL", "--webhook-secret", "hunter2"), "at least 24 bytes"),
        (("--webhook", "URL", "--header", "hunter2"), "Name: value"),
        (("--otlp", "URL", "--type", "evicted"), "whole life"),
    ],
)
def test_a_mistake_is_named_and_its_value_is_not(recording, arguments, complaint):
    with receiver() as (url, _):
        given = [url if each == "URL" else each for each in arguments]
        said = forward(recording("stories-0.19"), *given, exit_code=2).stderr
    assert complaint in said
    assert "hunter2" not in said


@pytest.mark.parametrize(
    ("header", "seconds"),
    [("7", 7), ("Thu, 01 Jan 2026 00:00:30 GMT", 30), ("soon", 0), ("nan", 0), ("-1", 0), ("1e99", 3600)],
)
def test_retry_after_is_seconds_or_a_date(header, seconds):
    assert retry_after(header, datetime(2026, 1, 1, tzinfo=UTC)) == seconds
