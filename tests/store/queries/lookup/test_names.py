"""A name that is not on record is an error, never an empty answer."""

import msgspec
import pytest

from history.contract.decisions.evictions import EVICTIONS
from history.contract.objects.changes import CONFIG_CHANGES
from history.contract.objects.lookup import LOOKUP
from history.contract.objects.workloads import WORKLOADS
from history.contract.reports.usage import USAGE
from history.errors import NotFoundError
from store.queries.catalog import ANSWERERS, History
from tests.support.accounts import Tenant
from tests.support.builders import moment

# Parameters that are no names. Any other must be in TYPOS, so that a new filter is not forgotten.
NOT_NAMES = {
    *(
        "since",
        "until",
        "period",
        "at",
        "limit",
        "cursor",
        "after",
        "points",
        "search",
        "state",
        "by",
        "verdict",
    ),
    *("jobs", "rates", "objectives", "apply", "set", "type", "routine"),
    *("reason", "label_selector", "group_by", "merge_clusters", "step", "timezone", "cluster"),
}
# A typing error, and what it should have been.
TYPOS = {
    "namespace": ("reserch", "research"),
    "cluster_queue": ("Sharde", "shared"),
    "preemptor_cluster_queue": ("sharde", "shared"),
    "local_queue": ("mian", "main"),
    "cohort": ("unfiar", "unfair"),
    "flavor": ("defualt", "default"),
    "resource": ("nvidia.com/gpus", "nvidia.com/gpu"),
    "node": ("contestde", "contested"),
    "victim": ("research/trian", "train"),
    "workload": ("research/trian", "train"),
    "preemptor": ("hotfx", "hotfix"),
    "owner_uid": ("1234", ""),
    "workload_uid": ("1234", ""),
    "name": ("no-such-thing", ""),
    "kind": ("Pdo", "Pod"),
}
FILTERS = [
    (question, field.name)
    for question in ANSWERERS
    for field in msgspec.structs.fields(question.query)
    if not question.path_parameters
    and question is not LOOKUP
    and field.name not in NOT_NAMES
    and (question.path, field.name) not in ((CONFIG_CHANGES.path, "kind"), ("/feed", "kind"))
]


@pytest.fixture
def stories(recording):
    return recording("stories-0.19")


@pytest.mark.parametrize(("question", "field"), FILTERS, ids=lambda each: getattr(each, "path", each))
def test_every_filter_refuses_a_name_that_was_never_on_record(stories, question, field):
    typo, meant = TYPOS[field]
    with pytest.raises(
        NotFoundError, match=f"named '{typo}' is on record" + (f"; similar: {meant}" if meant else "")
    ):
        stories.ask(question, **{field: typo})


@pytest.mark.parametrize("field", sorted(TYPOS.keys() - {"name", "owner_uid", "workload_uid"}))
def test_a_known_name_with_nothing_in_the_window_is_an_empty_answer(stories, field):
    question = next(question for question, own in FILTERS if own == field)
    assert stories.ask(question, since=moment(0), until=moment(1), **{field: TYPOS[field][1]}).items == []


def test_one_wrong_name_among_several_is_found(stories):
    with pytest.raises(NotFoundError, match="'twcie'"):
        stories.ask(WORKLOADS, cluster_queue="shared,twcie")


def test_a_lookup_suggests_names_too(stories):
    with pytest.raises(NotFoundError, match="similar: hotfix"):
        stories.find("hotfx")


@pytest.mark.parametrize(
    ("question", "field", "anothers"),
    [
        (WORKLOADS, "cluster_queue", "twice"),
        (WORKLOADS, "name", "squatter"),
        (WORKLOADS, "node", "contested"),
        (EVICTIONS, "victim", "squatter"),
        (EVICTIONS, "preemptor", "hotfix"),
        (USAGE, "cluster_queue", "starved"),
    ],
)
def test_to_a_tenant_another_tenants_name_is_as_unknown_as_any(stories, question, field, anothers):
    class Confined(Tenant):
        def everywhere(self, cluster, kind):
            return False

    def refusal(name):
        with pytest.raises(NotFoundError) as raised:
            History(stories.database, Confined("research")).ask(question, question.query(**{field: name}))
        return str(raised.value).replace(repr(name), "NAME")

    assert refusal(anothers) == refusal(anothers + "x")
    assert anothers not in refusal(anothers + "x")


def test_the_changes_of_a_name_are_found_whatever_its_kind(stories):
    assert {each.kind for each in stories.items(CONFIG_CHANGES, name="node-drained")} == {"Node"}
