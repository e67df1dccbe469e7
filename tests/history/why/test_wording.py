"""How phrases become sentences, and chapters a summary."""

import pytest

from history.contract.wire import Reference
from history.why.parts.diagnoses import Chapter, When
from history.why.parts.phrases import IT, Name, as_text, parties, write
from history.why.subjects.narrative import Narrative
from history.words import ordinal
from tests.support.builders import moment


def workload(name):
    return Reference(cluster="", uid=name, kind="Workload", namespace="a", name=name, resolution="resolved")


ME, RIVAL = workload("me"), workload("rival")
HIDDEN = Reference(cluster="", kind="Workload", resolution="hidden")


def chapter(at, clause, *advice, current=False, **options):
    return Chapter.of(When("running", current, moment(at)).diagnose("kind", clause, *advice), **options)


def summary(narrative):
    return "".join(each.text for each in narrative.summary(ME))


def test_a_sentence_gets_a_capital_unless_it_begins_with_a_name():
    sentences = [IT, " waits"], "", [Name("admin"), " came"], [RIVAL, " went"], [HIDDEN, " stayed"]
    assert (
        as_text(*sentences) == "It waits. admin came. a/rival went. A workload in another namespace stayed."
    )


def test_the_subject_is_named_again_after_a_sentence_about_someone_else():
    parts = write([[IT, " lost to ", RIVAL], [IT, " waited"], [RIVAL, " ran"], [IT, " ran too"]], ME)
    assert "".join(each.text for each in parts) == "It lost to a/rival. It waited. a/rival ran. a/me ran too."
    assert [each.reference for each in parts if each.reference] == [RIVAL, RIVAL, ME]


def test_others_workloads_are_only_counted():
    assert as_text(parties([HIDDEN, RIVAL, HIDDEN])) == "a/rival and 2 more."
    assert as_text(parties([HIDDEN, HIDDEN], 5)) == "5 workloads in other namespaces."


@pytest.mark.parametrize(
    ("number", "word"), [(1, "first"), (4, "4th"), (12, "12th"), (22, "22nd"), (1001, "1,001st")]
)
def test_ordinals_are_words_up_to_the_third(number, word):
    assert ordinal(number) == word


def test_what_still_applies_comes_first_and_then_the_past_in_order():
    now = chapter(9, "it is short", "Wait.", current=True)
    past = [chapter(5, "it lost again", "Checkpoint."), chapter(1, "it lost")]
    narrative = Narrative("admission", "pending", [ME, " waits"], [now], past)
    assert summary(narrative) == "a/me waits because it is short. Earlier, it lost. Later, it lost again."
    assert narrative.advice() == ["Wait."]


def test_what_mattered_most_is_in_the_first_sentence_even_if_something_came_before():
    main = chapter(
        5, "it lost to x", "Checkpoint.", "Checkpoint.", sort="interruption", gist="it was preempted"
    )
    waits = [
        chapter(1, "it waited 1s", sort="wait"),
        chapter(6, "it waited 2s", "Ask for less.", sort="wait"),
    ]
    narrative = Narrative("ended", "finished", [ME, " succeeded"], [], [main, *waits])
    assert summary(narrative) == (
        "a/me succeeded, but on the way it was preempted. First it waited 1s. Later, it lost to x. "
        "Then it waited 2s."
    )
    assert narrative.advice() == ["Checkpoint."]
