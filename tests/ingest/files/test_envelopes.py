"""History that a log shipper or a log store has wrapped."""

import json
from functools import cache

import pytest

from history.contract.decisions.evictions import PREEMPTIONS
from history.journal.observations import Action, Presence, change_id, subject_of
from history.kubernetes.events import Event
from history.kubernetes.objects import Config
from history.lifecycle.sightings import sightings
from store.journal import codec
from tests.support import envelopes
from tests.support.builders import Scene, exact_stamp, seconds
from tests.support.files import as_lines, audit_entry, cut, feed, interpret, story_file
from tests.support.histories import CANARY, RECORDINGS

STORES = ["k8sobjects", "logcli", "query_range", "cloud_logging", "cloudwatch"]
EVENT_ENVELOPES = [*STORES, "event_exporter", "eventrouter", "eventrouter_glog", "cloud_logging_yaml"]


@cache
def records(name, recording="stories-0.19"):
    return [json.loads(line) for line in story_file(recording, name).splitlines()]


def event_lines(recording="stories-0.19"):
    return [each for each in records("watch", recording) if each["object"]["kind"] == "Event"]


def events(recording="stories-0.19"):
    return [(each["observedAt"], each["object"]) for each in event_lines(recording)]


def read(envelope, pairs):
    found = interpret(getattr(envelopes, envelope)(pairs))
    assert found.spans == []
    assert CANARY.encode() not in codec.to_json(found.observations)
    return found.observations


def changes(observations):
    return {(subject_of(each).name, change_id(each)): each.object for each in observations}


def sample(name):
    return (RECORDINGS / "envelopes" / name).read_bytes()


@pytest.mark.parametrize(
    ("name", "victim", "preemptor"),
    [
        ("event-exporter.jsonl", "ocr/job-page-scan-4a4a4", "job-invoice-rush-09282"),
        ("eventrouter.jsonl", "news/job-topic-fit-27b5e", "job-breaking-tag-31822"),
        ("otel-k8sobjects.jsonl", "tts/job-voice-clone-3f49b", "job-demo-render-69fbd"),
        ("otel-k8s-events.jsonl", "games/job-self-play-b783d", "job-tournament-4e69b"),
        ("loki-logcli.jsonl", "legal/job-doc-embed-cbba4", "job-case-search-2d7b3"),
        ("loki-query-range.json", "retail/job-basket-mine-708c6", "job-price-push-22c8a"),
        ("gke-events.json", "photos/job-dedupe-84b7c", "job-album-build-5b46a"),
        ("console-log-with-spaces.log", "mail/job-spam-train-e4094", "job-phish-scan-cab4a"),
    ],
)
def test_each_tools_sample_gives_its_one_preemption(new_history, name, victim, preemptor):
    recorded = new_history()
    assert feed(recorded, sample(name)).damage == []
    [found] = recorded.items(PREEMPTIONS)
    assert (f"{found.victim.namespace}/{found.victim.name}", found.preemptor.name) == (victim, preemptor)
    assert f"{found.at:%T}" == "08:05:01"


@pytest.mark.parametrize(
    ("name", "user"), [("gke-audit.json", "quota-admin@example.com"), ("eks-audit.json", "platform-operator")]
)
def test_each_clouds_audit_sample_says_who_cut_the_quota(name, user):
    seen = [each.object for each in sorted(interpret(sample(name)).observations, key=lambda each: each.rank)]
    groups = [each.spec["resourceGroups"][0] for each in seen if isinstance(each, Config)]
    assert [each["flavors"][0]["resources"][0]["nominalQuota"] for each in groups] == ["64", "37"]
    assert (seen[-1].user, seen[-1].verb, seen[-1].target.kind) == (user, "patch", "ClusterQueue")


@pytest.mark.parametrize("envelope", EVENT_ENVELOPES)
def test_events_in_any_envelope_are_the_changes_that_a_watch_saw(envelope):
    watched = changes(interpret(as_lines(event_lines()[:300])).observations)
    assert len(watched) > 250
    assert changes(read(envelope, events()[:300])) == watched


@pytest.mark.parametrize("recording", ["stories-0.10", "stories-0.19"])
def test_events_that_the_collector_took_apart_are_those_that_a_watch_saw(recording):
    watched = interpret(as_lines(event_lines(recording))).observations
    rebuilt = read("k8s_events", events(recording))
    told = [
        {(each.object.uid, each.object.regarding.uid, each.object.message) for each in own}
        for own in (rebuilt, watched)
    ]
    assert told[0] == told[1]
    assert len(sightings(rebuilt)) == len(sightings(watched)) == len(sightings(watched + rebuilt)) > 500


def test_one_history_through_two_envelopes_and_a_watch_counts_once(new_history, recording):
    def preemptions():
        return sorted((each.victim.uid, each.preemptor.uid) for each in recorded.items(PREEMPTIONS))

    recorded = new_history()
    expected = sorted(
        (each.victim.uid, each.preemptor.uid) for each in recording("stories-0.19").items(PREEMPTIONS)
    )
    feed(recorded, envelopes.k8s_events(events()))
    feed(recorded, envelopes.query_range(events()))
    assert len(preemptions()) == len(expected) > 10
    feed(recorded, story_file("stories-0.19", "watch"))
    assert preemptions() == expected
    assert feed(recorded, envelopes.event_exporter(events())).new == 0


@pytest.mark.parametrize("envelope", STORES)
def test_watch_events_keep_their_states_and_the_shippers_time_and_no_secret(envelope):
    lines = [each for each in records("watch") if each["object"]["kind"] in ("Workload", "Job", "Pod")][:150]
    assert CANARY in json.dumps(lines)
    pairs = [(each["observedAt"], {"type": each["type"], "object": each["object"]}) for each in lines]
    watched, shipped = interpret(as_lines(lines)).observations, read(envelope, pairs)
    assert changes(watched).items() <= changes(shipped).items()
    times = {(subject_of(each).uid, change_id(each)): each.observed_at for each in shipped}
    delays = [each.observed_at - times[subject_of(each).uid, change_id(each)] for each in watched]
    assert max(abs(each.total_seconds()) for each in delays) < 0.001


def test_a_pulled_object_is_dated_by_the_pull():
    workload = Scene().workload(None, 0, name="a").admit(1)
    state, presence = read("k8sobjects", [(exact_stamp(600), workload.body)])
    assert (state.source, seconds(state.observed_at), type(presence.object)) == ("list", 600, Presence)


@pytest.mark.parametrize("envelope", ["cloudwatch", "cloudwatch_export", "logcli", "gke_audit"])
def test_an_audit_log_in_any_envelope_has_the_same_writes_and_no_request_body(envelope):
    def writes(observations):
        actions = [each.object for each in observations if isinstance(each.object, Action)]
        return sorted(
            (each.audit_id, each.user, each.verb, each.target.kind, each.target.name) for each in actions
        )

    pod = Scene().pod("p", 0)
    entries = [*records("apiserver-audit"), audit_entry(pod, 1, requestObject={"args": [CANARY]})]
    plain = writes(interpret(as_lines(entries)).observations)
    assert len(plain) > 20
    assert writes(read(envelope, [(each["stageTimestamp"], each) for each in entries])) == plain


def test_a_dry_run_or_a_refusal_in_gkes_log_changed_nothing():
    entry = envelopes.gke_audit_entry(audit_entry(Scene().cluster_queue(at=0), 1))
    refused = entry | {"protoPayload": entry["protoPayload"] | {"status": {"code": 7}}}
    dry_run = entry | {"labels": {"command.gke.io/dryRun": "All"}}
    as_text = [entry | {"protoPayload": entry["protoPayload"] | {"status": {"code": code}}} for code in "07"]
    found = [len(interpret(as_lines([each])).observations) for each in (entry, refused, dry_run, *as_text)]
    assert found == [2, 0, 0, 2, 0]


@pytest.mark.parametrize("key", [None, 7])
def test_a_key_of_the_collectors_that_is_no_text_costs_only_its_field(key):
    _, event = events()[0]
    data = envelopes.k8sobjects([(exact_stamp(0), event | {"odd": "x"})])
    [found] = interpret(data.replace(b'"odd"', json.dumps(key).encode())).observations
    assert found.object.uid == event["metadata"]["uid"]


def test_what_the_exporter_adds_of_the_object_is_not_kept():
    _, event = events()[0]
    enriched = envelopes.exported_event(event, {"kubectl.kubernetes.io/last-applied-configuration": CANARY})
    [found] = read("logcli", [(exact_stamp(0), enriched)])
    assert isinstance(found.object, Event)


@pytest.mark.parametrize("envelope", ["k8sobjects", "query_range", "cloudwatch"])
def test_an_envelope_may_be_larger_than_a_record_and_cut_short(envelope):
    at, event = events()[0]
    data = getattr(envelopes, envelope)([(at, event | {"padding": "x" * 200_000})] * 90)
    whole, damage = cut(data)
    assert (len(data) > 2**24, len(whole), damage) == (True, 90, [])
    whole, damage = cut(data[:2_100_000])
    assert (len(whole), len(damage)) == (10, 1)


def test_a_damaged_line_in_a_log_store_costs_only_itself_and_other_programs_lines_nothing():
    at, event = events()[0]
    others = [{"path": "/"}, {"message": "up", "timestamp": at}, {"line": 7, "timestamp": 1}, {"events": 5}]
    lines = [json.dumps(event)[:-9], "GET /healthz 200", *map(json.dumps, others), json.dumps(event)]
    stored = [*({"line": each, "timestamp": at} for each in lines), {"line": "", "timestamp": "noon"}]
    found, damage = cut(as_lines(stored))
    assert found == [event]
    assert [each.line for each in damage] == [1, 8]


def test_a_config_map_is_no_envelope():
    config_map = {"data": {"result": "x", "values": "y"}, "apiVersion": "v1", "kind": "ConfigMap"}
    assert cut(json.dumps(config_map, indent=1).encode()) == ([config_map], [])
