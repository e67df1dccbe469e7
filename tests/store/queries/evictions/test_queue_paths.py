"""A preemption has both queue paths, whether or not Kueue wrote them."""

from history.contract.decisions.evictions import PREEMPTIONS
from tests.support.accounts import Teams
from tests.support.builders import preemption_message
from tests.support.histories import RECORDINGS


def paths(recorded):
    return sorted(
        (each.victim.namespace, each.victim_path, each.preemptor_path)
        for each in recorded.items(PREEMPTIONS, by="kueue")
    )


def test_an_old_release_gets_the_paths_that_a_new_one_writes(recording):
    assert paths(recording("stories-0.10")) == paths(recording("stories-0.19"))


def test_paths_lead_through_the_nested_cohorts_of_that_moment(new_history):
    scene = Teams()
    scene.team("a", cohort="inner")
    scene.team("b", cohort="outer")
    inner = scene.thing("Cohort", "inner", 0, {"parentName": "outer"}, namespace="")
    for at in (10, 30):
        urgent = scene.submit("b", at - 1, name=f"urgent-{at}")
        said = preemption_message(urgent, "InCohortReclamation").partition("; preemptor path")[0]
        scene.hold("a", 1, at - 5, name=f"victim-{at}").preempt(at, message=said).release(at)
    inner.edit(20, parentName="other")
    assert paths(new_history().load_lines(scene.ending(40))) == [
        ("a", "/other/inner/a", "/outer/b"),
        ("a", "/outer/inner/a", "/outer/b"),
    ]


def test_no_path_is_guessed_for_a_time_that_was_not_watched(new_history):
    recorded = new_history().load(RECORDINGS / "stories-0.10" / "final-list.json.xz")
    assert {each[1:] for each in paths(recorded)} == {(None, None)}
