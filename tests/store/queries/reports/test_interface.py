"""What a script may ask of any report."""

import pytest

from history.contract.objects.workloads import WORKLOADS
from history.contract.reports.fairness import FAIRNESS
from history.contract.reports.preemptions import PREEMPTION_REPORT
from history.contract.reports.starvation import STARVATION
from history.contract.reports.usage import USAGE
from history.contract.reports.waits import WAITS
from history.errors import NotFoundError, UsageError
from store.queries.catalog import History


@pytest.fixture
def ask(recording):
    history = History(recording("busy-0.19").database)
    return lambda question, **parameters: history.ask(question, question.parse(parameters))


@pytest.mark.parametrize("question", [USAGE, WAITS, FAIRNESS, STARVATION, PREEMPTION_REPORT])
def test_a_report_is_whole_unless_pages_are_asked_for(ask, question):
    whole = ask(question)
    limit = str(len(whole.items) - 1)
    first = ask(question, limit=limit)
    last = ask(question, limit=limit, cursor=first.next_cursor)
    assert first.items + last.items == whole.items
    assert (whole.next_cursor, last.next_cursor, len(last.items)) == (None, None, 1)


@pytest.mark.parametrize("question", [USAGE, WAITS, FAIRNESS, STARVATION, PREEMPTION_REPORT])
def test_a_report_takes_several_queues_and_refuses_a_misspelt_one(ask, question):
    parts = [row for queue in ("search", "speech") for row in ask(question, clusterQueue=queue).items]
    assert parts
    assert sorted(map(repr, ask(question, clusterQueue="search, speech").items)) == sorted(map(repr, parts))
    with pytest.raises(NotFoundError, match="'speach'"):
        ask(question, clusterQueue="search,speach")


def test_a_group_may_be_spelt_as_a_kind_or_as_an_option():
    query = USAGE.parse({"groupBy": "ClusterQueue,local-queue,priority class, Label:Cost_Centre,"})
    assert query.groups == ["clusterQueue", "localQueue", "priorityClass", "label:Cost_Centre"]


@pytest.mark.parametrize(
    ("question", "parameters", "message"),
    [
        (USAGE, {"step": "week"}, "step: 'week' is not one of hour, day, month"),
        (WORKLOADS, {"state": "done"}, "state: 'done' is not one of pending, "),
        (USAGE, {"limit": "1001"}, "limit: give a whole number <= 1000"),
        (WORKLOADS, {"limit": "all"}, "limit: give a whole number$"),
    ],
)
def test_a_wrong_value_is_answered_with_the_right_ones(question, parameters, message):
    with pytest.raises(UsageError, match=message):
        question.parse(parameters)
