"""A preemption has both queue paths, whether or not Kueue wrote them."""

import re

from history.contract.decisions.evictions import PREEMPTIONS
from tests.support.histories import RECORDINGS, watch_lines


def paths(recorded):
    return sorted(
        (each.victim.namespace, each.victim_path, each.preemptor_path)
        for each in recorded.items(PREEMPTIONS, by="kueue")
    )


def test_an_old_release_gets_the_paths_that_a_new_one_writes(recording):
    assert paths(recording("stories-0.10")) == paths(recording("stories-0.19"))


def test_paths_lead_through_nested_cohorts(recording, new_history):
    lines = watch_lines("busy-0.19")
    unsaid = [
        re.sub(rb"; preemptor path: [\w/]+; preemptee path: [\w/]+", b"", each) for each in lines[:3000]
    ]
    recorded = new_history().load_lines(unsaid)
    preemptions = recorded.items(PREEMPTIONS, by="kueue")
    assert preemptions
    assert not any("path" in each.message for each in preemptions)
    assert set(paths(recorded)) <= set(paths(recording("busy-0.19")))


def test_no_path_is_guessed_for_a_time_that_was_not_watched(new_history):
    recorded = new_history().load(RECORDINGS / "stories-0.10" / "final-list.json.xz")
    assert {each[1:] for each in paths(recorded)} == {(None, None)}
