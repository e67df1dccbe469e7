"""In each scene `hog` borrows from 10 s to 200 s, and a job of `owner` waits from 20 s on."""

import pytest

from history.contract.access import Access
from history.contract.reports.fairness import FAIRNESS
from history.contract.reports.starvation import STARVATION
from store.queries.reading.reader import Reader
from store.queries.reports.starvation import starved_now
from tests.support.accounts import GPU, Teams, groups, short_of, totals
from tests.support.builders import moment, seconds
from tests.support.histories import STORIES, _recorded

SHORT = short_of("default")
WHOLE = [(20, 200)]
RECLAIMS = {"preemption": {"reclaimWithinCohort": "Any"}}
STRICT = {"queueingStrategy": "StrictFIFO"}
TWO_FLAVORS = {"resourceGroups": groups(default={GPU: 1}, other={GPU: 4})}


def squeeze(scene, borrowed=4, gpus=2, message=SHORT, requests=None, **spec):
    """Returns the queue and its waiting Workload."""
    queue = scene.team("owner", 4, **spec)
    scene.team("hog", 0)
    scene.hold("hog", borrowed, 10, 200)
    waiter = scene.submit("owner", 20, name="entitled", requests=requests or {GPU: gpus})
    return queue, waiter.wait(20, message) if message else waiter


def with_own_use(scene):
    squeeze(scene, borrowed=3)
    scene.hold("owner", 1, 5, 50)
    scene.hold("owner", 2, 30, 60)


def short_of_its_own_cpu(scene):
    squeeze(scene, requests={GPU: 2, "cpu": 3}, resourceGroups=groups(default={GPU: 4, "cpu": 2}))


def short_of_its_own_cpu_in_another_group(scene):
    both = groups(default={GPU: 4}) + groups(small={"cpu": 2}, large={"cpu": 9})
    squeeze(scene, requests={GPU: 2, "cpu": 3}, resourceGroups=both)


def in_a_flavor(scene, message):
    squeeze(scene, borrowed=1, message=message, **TWO_FLAVORS)
    scene.hold("hog", 4, 10, 200, flavor="other")


def behind_a_head(scene, **spec):
    squeeze(scene, **spec)
    scene.submit("owner", 50, 9, priority=5).wait(50, SHORT).delete(80)


def with_an_older_job(scene, eviction):
    squeeze(scene, **STRICT)
    scene.submit("owner", 1, 9).admit(2, "owner").evict(25, eviction).release(25).requeue(25).wait(25, SHORT)


def beside_another_branch(scene):
    squeeze(scene)
    scene.thing("Cohort", "branch", 0, {"parentName": "all"}, namespace="")
    scene.team("neighbour", 0, cohort="branch")
    scene.team("patron", 3, cohort="branch")
    scene.hold("neighbour", 3, 10, 200)


SCENES = {
    "plain": (squeeze, WHOLE),
    "enough is left": (lambda scene: squeeze(scene, borrowed=2), []),
    "it needs to borrow too": (lambda scene: squeeze(scene, gpus=5), []),
    "its own queue fills up": (with_own_use, [(20, 30), (50, 200)]),
    "its cpu does not fit": (short_of_its_own_cpu, []),
    "its cpu may not fit": (short_of_its_own_cpu_in_another_group, []),
    "its pods do not fit": (
        lambda scene: squeeze(scene, resourceGroups=groups(default={GPU: 4, "pods": 0})),
        [],
    ),
    "in a flavor that it can use": (lambda scene: in_a_flavor(scene, short_of("default", "other")), WHOLE),
    "in a flavor that it cannot use": (
        lambda scene: in_a_flavor(scene, SHORT + ", flavor other doesn't match node affinity"),
        [],
    ),
    "deactivated": (lambda scene: squeeze(scene)[1].edit(50, active=False), [(20, 50)]),
    "its queue is stopped": (lambda scene: squeeze(scene)[0].edit(50, stopPolicy="Hold"), [(20, 50)]),
    "its local queue is stopped": (
        lambda scene: squeeze(scene)[1].wait(50, "LocalQueue main is inactive", "Inadmissible"),
        [(20, 50)],
    ),
    "in backoff": (
        lambda scene: squeeze(scene, message=None)[1].admit(21, "owner").evict(22).release(23).requeue(90),
        [(90, 200)],
    ),
    "behind a blocked head": (lambda scene: behind_a_head(scene, **STRICT), [(20, 50), (80, 200)]),
    "behind an older job that was preempted": (lambda scene: with_an_older_job(scene, "Preempted"), []),
    "ahead of an older job that timed out": (
        lambda scene: with_an_older_job(scene, "PodsReadyTimeout"),
        [(25, 200)],
    ),
    "beside a blocked job": (behind_a_head, WHOLE),
    "never looked at": (lambda scene: squeeze(scene, message=None), []),
    "while it preempts": (
        lambda scene: squeeze(scene, message=SHORT + ". Pending the preemption of 1 workload(s)", **RECLAIMS),
        [(80, 200)],
    ),
    "for a moment": (lambda scene: squeeze(scene)[1].delete(21), []),
    "while a busy Kueue gets to it": (lambda scene: squeeze(scene, **RECLAIMS)[1].delete(26), []),
    "its quota is cut": (
        lambda scene: squeeze(scene)[0].edit(50, resourceGroups=groups(default={GPU: 1})),
        [(20, 50)],
    ),
    "beside another branch": (beside_another_branch, WHOLE),
}


def periods(report):
    return [(seconds(each.start), seconds(each.end)) for each in report.items]


@pytest.fixture(scope="module")
def scenes(postgres_url, tmp_path_factory):
    """Each scene is a cluster of one history."""
    with _recorded(postgres_url, tmp_path_factory.mktemp("scenes")) as history:
        for name, (stage, _) in SCENES.items():
            stage(scene := Teams())
            history.load_lines(scene.ending(300), cluster=name)
        yield history


@pytest.mark.parametrize("name", SCENES)
def test_only_a_job_that_would_have_had_its_own_quota_is_starved(scenes, name):
    report = scenes.ask(STARVATION, cluster=name)
    assert periods(report) == SCENES[name][1]
    assert all([each.cluster_queue for each in episode.borrowers] == ["hog"] for episode in report.items)
    starved = totals(scenes.ask(FAIRNESS, cluster=name), "starvedSeconds")
    assert starved == {(): sum(end - start for start, end in SCENES[name][1])}


def test_an_episode_is_cut_at_the_windows_edges_however_little_is_left(scenes):
    [episode] = scenes.ask(STARVATION, cluster="plain", since=moment(0), until=moment(21)).items
    assert (episode.seconds, episode.ongoing, episode.workloads[0].seconds) == (1, True, 1)
    assert (episode.borrowers[0].peak, episode.borrowers[0].resource_seconds) == (4, 4)
    [episode] = scenes.ask(STARVATION, cluster="plain", since=moment(199)).items
    assert (episode.seconds, episode.ongoing) == (1, False)


def test_slow_victims_are_named_as_the_cause(scenes):
    [episode] = scenes.ask(STARVATION, cluster="while it preempts").items
    assert "victims" in episode.explanation


def test_unwatched_time_is_not_starvation(new_history):
    _, waiter = squeeze(scene := Teams())
    for at in (50, 120):
        waiter.wait(at, SHORT.replace("1 more", f"{at} more"))
    history = new_history().load_lines(scene.lines(until=100)).load_lines(scene.lines(since=100))
    assert periods(history.ask(STARVATION)) == [(20, 50), (120, 200)]


def test_a_queue_is_starved_now_only_if_it_is_as_the_record_ends(new_history):
    history = new_history()
    for cluster, end in (("still", 100), ("over", 300)):
        squeeze(scene := Teams())
        scene.ending(end)
        history.load_lines(scene.lines(until=end + 1), cluster=cluster)
    with history.database.reading() as connection:
        assert starved_now(Reader(connection, Access(), None)) == [("still", "owner", "default", GPU)]


@pytest.mark.parametrize("name", STORIES)
def test_in_the_stories_only_starved_is_starved_and_by_hog(recording, name):
    report = recording(name).ask(FAIRNESS)
    starved = [
        (row["clusterQueue"], row["resource"], row["starvedSeconds"])
        for row in report.items
        if row["starvedSeconds"]
    ]
    assert starved == [("starved", GPU, pytest.approx(24, abs=1))]
    [episode] = report.episodes
    assert [(each.workload.label, each.request) for each in episode.workloads] == [("starved/entitled", 2)]
    assert [each.cluster_queue for each in episode.borrowers] == ["hog"]
    assert (episode.nominal, episode.reclaim_within_cohort) == (4, "Never")


@pytest.mark.parametrize("name", ["busy-0.19", "fair-0.19"])
def test_under_load_only_the_queue_that_never_reclaims_is_starved(recording, name):
    assert {each.cluster_queue for each in recording(name).ask(STARVATION).items} == {"search"}
