"""Each file of the stories recordings, alone and with the others."""

import json
from collections import Counter

import pytest

from history.contract.decisions.evictions import EVICTIONS, PREEMPTIONS
from history.contract.objects.workloads import WORKLOADS
from store.journal import codec
from store.postgres import schema
from tests.support.files import as_pretty, as_yaml, feed, interpret, story_file
from tests.support.histories import CANARY, STORIES, truth
from tests.support.snapshots import observations_of, projections, timelines

pytestmark = pytest.mark.parametrize("name", STORIES)

FILES = ["watch", "events-v1", "final-list", "kueue-log", "apiserver-audit"]


def load(recorded, name, *files):
    for file in files:
        assert feed(recorded, story_file(name, file)).damage == []
    return recorded


def preemptions(recorded):
    return recorded.items(PREEMPTIONS, by="kueue")


def label(reference):
    return f"{reference.namespace}/{reference.name}"


def assert_all_preemptions(recorded, name):
    found = Counter(
        (label(each.victim), label(each.preemptor), each.preemption_reason) for each in preemptions(recorded)
    )
    assert found.total() == 14
    assert found == Counter(
        (each["victim"], each["preemptor"], each["reason"]) for each in truth(name)["preemptions"]
    )


def test_the_final_list_alone_has_every_preemption_and_names_deleted_preemptors(new_history, name):
    recorded = load(new_history(), name, "final-list")
    assert_all_preemptions(recorded, name)
    named = [each.preemptor for each in preemptions(recorded) if each.preemptor.resolution == "named"]
    assert sorted(each.namespace for each in named) == ["manual", "prod"]
    assert [gap.reason for gap in recorded.ask(PREEMPTIONS).coverage.gaps] == ["unwatched"]


def test_without_its_events_the_final_list_has_the_last_preemptor_as_inferred(new_history, name):
    dump = json.loads(story_file(name, "final-list"))
    dump["items"] = [each for each in dump["items"] if each["kind"] != "Event"]
    recorded = new_history()
    feed(recorded, as_pretty(dump))
    *earlier, last = (entry for entry in recorded.timeline("twice/victim") if entry.type == "preempted")
    assert (last.preemptor.owner.name, last.inferred) == ("second", True)
    counted_only = [("unknown", True)] if name == "stories-0.19" else []
    assert [(each.preemptor.resolution, each.inferred) for each in earlier] == counted_only


def test_a_dump_is_the_same_in_yaml(name):
    dump = json.loads(story_file(name, "final-list"))
    dump["items"] = dump["items"][::4]
    found = interpret(as_yaml(dump)).observations
    assert len(found) == len(dump["items"])
    assert found == interpret(as_pretty(dump)).observations


@pytest.mark.parametrize("file", ["kueue-log", "events-v1"])
def test_the_log_or_the_events_alone_name_every_preemption(new_history, name, file):
    recorded = load(new_history(), name, file)
    assert_all_preemptions(recorded, name)
    assert {(each.victim.resolution, each.preemptor.resolution) for each in preemptions(recorded)} == {
        ("named",) * 2
    }
    assert len(recorded.items(WORKLOADS)) == truth(name)["workloads"]
    steps = [each.type for each in recorded.timeline("job-b-868f2" if "19" in name else "job-b-24a0f")]
    assert [each for each in steps if each in ("quota-reserved", "admitted")] == [
        "quota-reserved",
        "admitted",
    ] * 2


@pytest.mark.thorough
def test_all_five_files_in_any_order_agree_with_the_watch_and_add_who_did_it(new_history, recording, name):
    watched = recording(name)
    recorded, other = load(new_history(), name, *FILES), load(new_history(), name, *FILES[::-1])
    # The extent includes a sighting that an earlier one replaced, but the coverage reaches past both.
    assert projections(other, without=["extents"]) == projections(recorded, without=["extents"])
    assert_all_preemptions(recorded, name)
    assert preemptions(recorded) == preemptions(watched)
    assert steps(recorded) == steps(watched)

    assert editors(recorded) == {
        ("ClusterQueue", "late"): ["platform-admin"],
        ("ClusterQueue", "drain"): ["platform-admin"] * 2,
        ("LocalQueue", "drain"): ["platform-admin"] * 2,
    }
    actors = {each.type: each.actor for each in recorded.timeline("paused/by-admin") if each.actor}
    assert actors == {"deactivated": "platform-admin", "reactivated": "platform-admin"}
    assert [each.actor for each in recorded.items(EVICTIONS, by="eviction-api")] == ["platform-admin"]

    entries = len(observations_of(recorded))
    for file in FILES:
        again = feed(recorded, story_file(name, file))
        assert (again.new, again.known > 0) == (0, True)
    assert len(observations_of(recorded)) == entries


def test_the_canary_is_in_no_entry(name):
    assert all(CANARY.encode() in story_file(name, file) for file in ("final-list", "apiserver-audit"))
    files = "apiserver-audit", "final-list", "kueue-log"
    entries = codec.to_json([interpret(story_file(name, file)).observations for file in files]).decode()
    assert "registry.example/" in entries
    for secret in (CANARY, "managedFields", "last-applied", "sourceIPs", "system:masters", "reconcileID"):
        assert secret not in entries


def steps(recorded):
    """The two watches of the Events differ by milliseconds, which can change how repeats are folded."""
    found = {}
    for uid, entries in timelines(recorded).items():
        story, events = found[uid] = [], Counter()
        for each in entries:
            if each.type == "event":
                events[each.reason] += each.count or 1
            else:
                story.append((each.at.replace(microsecond=0), each.type, each.message, each.inferred))
    return found


def editors(recorded):
    """Of each change to the spec of a queue."""
    table, found, specs = schema.revisions, {}, {}
    queues = table.select().where(table.c.kind.in_(["ClusterQueue", "LocalQueue"])).order_by(table.c.number)
    with recorded.database.reading() as connection:
        for row in connection.execute(queues):
            if specs.setdefault(row.uid, row.spec) != row.spec:
                found.setdefault((row.kind, row.namespace or row.name), []).append(row.actor)
            specs[row.uid] = row.spec
    return found
