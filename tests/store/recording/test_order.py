"""However the same changes arrive, every projection and timeline comes out the same."""

import json
import random
from collections import defaultdict
from functools import cache

import pytest

from store.maintenance.rebuild import rebuild
from tests.support.histories import RECORDINGS, watch_lines
from tests.support.snapshots import in_batches, observations_of, projections, record_batches, timelines

NEW, OLD = "stories-0.19", "stories-0.10"


def answers(recorded):
    # A file covers only its own span of time, so coverage does depend on how a stream is cut up.
    return projections(recorded, without=["spans", "spans_mark"]), timelines(recorded)


@pytest.fixture(scope="module")
def expected(recording):
    return cache(lambda name: answers(recording(name)))


def test_importing_twice_adds_nothing_and_a_rebuild_changes_nothing(new_history, expected):
    recorded = new_history().load(RECORDINGS / NEW / "watch.jsonl.xz")
    journal, before = observations_of(recorded), projections(recorded)
    recorded.load(RECORDINGS / NEW / "watch.jsonl.xz")
    assert rebuild(recorded.database) == {"default": len(journal)}
    assert projections(recorded) == before
    assert answers(recorded) == expected(NEW)


@pytest.mark.parametrize("name", [NEW, OLD])
@pytest.mark.thorough("0.10")
def test_kind_by_kind_in_reverse_order(new_history, expected, name):
    by_kind = defaultdict(list)
    for line in watch_lines(name):
        by_kind[json.loads(line)["object"]["kind"]].append(line)
    recorded = new_history()
    for lines in reversed(by_kind.values()):
        recorded.load_lines(lines)
    assert answers(recorded) == expected(name)


@pytest.mark.parametrize("name", [NEW, OLD])
@pytest.mark.thorough("0.10")
def test_the_second_half_before_the_first(new_history, expected, name):
    lines = watch_lines(name)
    middle = len(lines) // 2
    assert answers(new_history().load_lines(lines[middle:]).load_lines(lines[:middle])) == expected(name)


@pytest.mark.thorough
def test_a_few_at_a_time_as_a_watcher_gives_them(new_history, recording, expected):
    batches = in_batches(observations_of(recording(NEW)), 12)
    assert answers(record_batches(new_history(), batches)) == expected(NEW)


@pytest.mark.thorough
def test_in_shuffled_chunks(new_history, recording, expected):
    batches = in_batches(observations_of(recording(OLD)), 40)
    random.Random(1).shuffle(batches)
    assert answers(record_batches(new_history(), batches)) == expected(OLD)
