"""The model on what a real Kueue did, loaded from the store."""

import json
from datetime import datetime, timedelta

import pytest

from bench.score import trials_of
from history.admission.assessment import assess
from history.admission.results import KeptFor, NoRoom, SetAsideWith
from history.admission.state.snapshot import place_of
from history.contract.access import Access
from store.queries.reading.reader import Reader
from store.queries.snapshots import snapshot_at
from tests.support.histories import STORIES, watch_lines

FEATURES = "features-0.19"
FLOORS = {"A reservation": 0.99, "A preemption": 0.95, '"N more needed"': 0.99, "A quiet wait": 0.99}


@pytest.mark.parametrize("name", [*STORIES, FEATURES, "fair-0.19"])
@pytest.mark.thorough("0.10")
def test_the_model_agrees_with_kueue(recording, name):
    # A shorter lag than the score allows is quicker, and no easier.
    scored = dict(trials_of(recording(name).database, "default", timedelta(seconds=0.6)))
    assert scored.keys() == FLOORS.keys()
    for decision, trials in scored.items():
        assert sum(each.agrees for each in trials) / len(trials) >= FLOORS[decision], decision


@pytest.fixture
def story(recording):
    """The snapshot, so many seconds into the recording, of the tree of the queue that a job waits in."""
    recorded = recording(FEATURES)
    start = datetime.fromisoformat(json.loads(watch_lines(FEATURES)[0])["observedAt"])

    def load(name, seconds):
        subject = recorded.find(name)
        with recorded.database.reading(0) as connection:
            reader, at = Reader(connection, Access(), None), start + timedelta(seconds=seconds)
            snapshot = snapshot_at(reader, "default", at, [subject.cluster_queue])
        return snapshot, subject.uid, assess(snapshot, subject.uid)

    load.uid = lambda name: recorded.find(name).uid
    return load


def test_each_rack_is_pinned_by_a_crumb(story):
    _, _, found = story("frag/whole-rack", 30)
    [no_room] = found.obstacles
    pins = {uid for domain in no_room.domains for uid in domain.workloads}
    assert (found.outcome, pins) == ("not-now", {story.uid("frag/crumb-0"), story.uid("frag/crumb-1")})


def test_with_the_nodes_that_are_left_it_can_never_fit(story):
    _, _, found = story("nospare/ring", 65)
    assert (found.outcome, type(found.obstacles[0])) == ("never", NoRoom)


def test_a_slice_is_one_short_and_half_gpus_count_as_whole_ones(story):
    assert [each.short for each in story("elastic/grow", 30)[2].obstacles] == [1]
    assert [(each.resource, each.request) for each in story("halves/two", 20)[2].obstacles] == [
        ("nvidia.com/gpu", 1)
    ]


def test_the_causes_on_which_kueue_wrote_nothing(story):
    assert story("sweep/trial-2", 15)[2].obstacles[0] == SetAsideWith(story.uid("sweep/trial-1"))
    [kept] = story("guest/small", 30)[2].obstacles
    assert (type(kept), kept.head, kept.reason) == (KeptFor, story.uid("owner/head"), "blocked")


def test_usage_orders_the_line_and_only_its_own_tree_is_loaded(story):
    snapshot, uid, _ = story("afs/heavy-2", 25)
    assert place_of(snapshot, uid)[::2] == (2, [story.uid("afs/light-1")])
    assert {each.local_queue[0] for each in snapshot.workloads.values()} == {"afs"}
