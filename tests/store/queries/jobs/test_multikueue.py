"""The stories of multikueue-0.19, with the manager as `hub`, east as `oslo` and west as `porto`."""

import re
from collections import Counter
from datetime import datetime

import pytest
from sqlalchemy import text

from history.contract.access import Access
from history.contract.decisions.evictions import EVICTIONS, PREEMPTIONS
from history.contract.objects.lookup import LOOKUP
from history.contract.objects.timelines import WORKLOAD_TIMELINE
from history.contract.objects.workloads import WORKLOAD, WORKLOADS
from history.contract.record.feed import FEED
from history.contract.reports.series import CLUSTER_QUEUE_USAGE
from history.contract.reports.usage import USAGE
from history.contract.reports.waits import WAITS
from history.errors import NotFoundError
from history.feed.traces import ends_a_workload
from history.kubernetes.multikueue import ORIGIN
from history.kubernetes.objects import KUEUE
from store.queries.catalog import History
from tests.support.accounts import GPU, totals
from tests.support.commands import run
from tests.support.explaining import as_text, cause, holders, kinds, why
from tests.support.histories import FLEET, RECORDINGS
from tests.support.pages import read, reader_of
from tests.support.reservations import reserved_seconds

FOLDER = RECORDINGS / "multikueue-0.19"
JOBS = ["plain/train", "bumped/train", "recalled/train", "full/train"]


def reserved(*files):
    """GPU-seconds by namespace."""
    found = Counter()
    for file in files:
        for (namespace, _), seconds in reserved_seconds(FOLDER / f"{file}.jsonl.xz", GPU).items():
            found[namespace] += seconds
    return found


def at(time):
    return datetime.fromisoformat(f"2026-12-29T22:{time}Z")


class Within(Access):
    """Has every right in some clusters. Of the others it may know, and list only another namespace."""

    def __init__(self, *clusters):
        self.clusters = clusters

    def namespaces(self, cluster, kind):
        return None if cluster in self.clusters else frozenset(["other"])


def ask(recorded, access, question, **parameters):
    return History(recorded.database, access).ask(question, question.query(**parameters))


@pytest.mark.parametrize(
    ("job", "steps"),
    [
        ("plain/train", "hub:admitted porto:running hub:finished"),
        (
            "bumped/train",
            "hub:admitted oslo:running oslo:preempted oslo:evicted hub:EvictedOnWorker oslo:running "
            "hub:admitted hub:finished",
        ),
        (
            "recalled/train",
            "hub:admitted porto:running hub:preempted hub:evicted porto:EvictedOnManager hub:admitted "
            "porto:running hub:finished",
        ),
        ("full/train", "hub:admitted oslo:running hub:finished"),
    ],
)
def test_a_timeline_crosses_clusters_and_has_each_step_once(fleet, job, steps):
    entries = fleet.timeline(job)
    told = [(each.object.cluster, each.reason if each.type == "event" else each.type) for each in entries]
    main = ("queued", "admitted", "running", "preempted", "evicted", "finished", "deleted", "deactivated")
    assert [f"{where}:{what}" for where, what in told if what in main or what.startswith("EvictedOn")] == [
        "hub:queued",
        *steps.split(),
    ]
    assert {where for where, what in told if what == "Dispatched"} == {"oslo", "porto"}
    assert [each.at for each in entries] == sorted(each.at for each in entries)


def test_every_name_and_copy_of_a_job_leads_to_the_same_answers(fleet):
    job = fleet.workload("recalled/train")
    assert [(each.role, each.workload.cluster) for each in job.parts].count(("copy", "porto")) == 2
    for cluster in (None, "hub", "porto"):
        for name in ("recalled/train", job.name):
            found = fleet.ask(LOOKUP, name=name, cluster=cluster)
            assert (found.match.uid, found.others) == (job.uid, [])
    copy = job.parts[0].workload
    timeline = fleet.ask(WORKLOAD_TIMELINE, uid=copy.uid, cluster=copy.cluster)
    assert timeline.items == fleet.timeline(job.uid, routine=True)
    assert (timeline.coverage.clusters, timeline.coverage.gaps, timeline.unknowns) == (sorted(FLEET), [], [])
    assert why(fleet, copy).summary == why(fleet, job).summary


@pytest.mark.parametrize(
    ("job", "time", "words"),
    [
        ("plain/train", None, "^plain/train succeeded on worker porto. Nothing on record held it up"),
        ("bumped/train", None, "preempted on worker oslo by bumped/local-urgent.* 11s to be admitted again"),
        ("bumped/train", "18:28", "^bumped/train is running on worker oslo. Nothing"),
        ("bumped/train", "18:29.5", "being stopped on worker oslo because it was preempted by bumped/local-"),
        ("recalled/train", None, "on worker porto, .* preempted on the manager by recalled/urgent"),
        ("full/train", None, "waited 26s.* oslo, it was 2 GPUs short.* full/squatter.* porto, .* never fit"),
        ("full/train", "18:40", "has waited 12s.* oslo, it is 2 GPUs short.* full/squatter holds 2 GPUs"),
    ],
)
def test_why_crosses_clusters(fleet, job, time, words):
    answer = why(fleet, job, time and at(time))
    assert re.search(words, answer.summary), answer.summary
    assert answer.unknowns == []


def test_why_has_each_eviction_once_with_its_side_and_what_it_interrupted(fleet):
    for job, side, on_worker in (("bumped/train", "oslo", "oslo"), ("recalled/train", "hub", None)):
        answer = why(fleet, job)
        assert ([(each.cluster, each.reason) for each in answer.evictions], answer.eviction_count) == (
            [(side, "Preempted")],
            1,
        )
        preempted = cause(answer, "preempted")
        assert (preempted.cluster, preempted.interruption.preemptor.cluster) == (on_worker, side)
        assert preempted.interruption.run_seconds == pytest.approx(2.35, abs=0.1)
    short = cause(why(fleet, "full/train"), "quota")
    assert (short.cluster, holders(short)) == ("oslo", {"full/squatter": 2})


def test_usage_across_clusters_is_the_workers_and_each_cluster_alone_has_its_own_quota(fleet):
    def used(**parameters):
        report = fleet.ask(USAGE, resource=GPU, group_by="namespace", merge_clusters=True, **parameters)
        return totals(report, "resourceSeconds", "namespace")

    assert used() == pytest.approx(reserved("east", "west"), abs=0.1)
    for cluster, file in FLEET.items():
        assert used(cluster=cluster) == pytest.approx(reserved(file), abs=0.1)


def test_the_views_and_the_series_agree_with_the_reports(fleet):
    used = f"""SELECT namespace, sum(amount * date_part('epoch', ended_at - started_at))
               FROM reporting.{{}} resource = '{GPU}' GROUP BY 1"""
    with fleet.database.reading() as connection:
        once, own = (
            dict(connection.execute(text(used.format(each))).all())
            for each in ("usage WHERE", "quota_usage WHERE cluster = 'hub' AND")
        )
        evicted = set(connection.scalars(text("SELECT id FROM reporting.evictions WHERE NOT echo")))
        jobs = set(connection.scalars(text("SELECT uid FROM reporting.workloads WHERE NOT copy")))
        waits = connection.scalar(text("SELECT count(*) FROM reporting.waits WHERE NOT copy"))
    assert waits == sum(each["count"] for each in fleet.ask(WAITS).items)
    assert once == pytest.approx(reserved("east", "west"), abs=0.1)
    assert own == pytest.approx(reserved("manager"), abs=0.1)
    assert evicted == {each.id for each in fleet.items(EVICTIONS)}
    assert jobs == {each.uid for each in fleet.items(WORKLOADS, jobs=True)}
    answer = fleet.ask(CLUSTER_QUEUE_USAGE, name="full", cluster="hub", resource=GPU)
    [series] = answer.series
    lengths = [
        (end - start).total_seconds() for start, end in zip(answer.times, answer.times[1:], strict=False)
    ]
    assert sum(map(float.__mul__, lengths, map(float, series.used))) == pytest.approx(own["full"], abs=0.1)


def test_jobs_waits_and_evictions_count_once_across_clusters(fleet):
    labels = sorted(f"{each.namespace}/{each.owner.name}" for each in fleet.items(WORKLOADS, jobs=True))
    assert labels == sorted([*JOBS, "bumped/local-urgent", "recalled/urgent", "full/squatter"])
    waits = fleet.ask(WAITS, group_by="namespace", merge_clusters=True)
    assert totals(waits, "count", "namespace") == totals(waits, "admitted", "namespace")
    assert totals(waits, "count", "namespace") == {"plain": 1, "bumped": 3, "recalled": 3, "full": 2}
    for question in (EVICTIONS, PREEMPTIONS):
        found = [(each.cluster, each.victim.label, each.preemptor.label) for each in fleet.items(question)]
        assert found == [
            ("oslo", "bumped/train", "bumped/local-urgent"),
            ("hub", "recalled/train", "recalled/urgent"),
        ]


def test_the_feed_tells_a_step_once_to_a_reader_of_both_sides(fleet):
    def told(access=None, **filters):
        events = ask(fleet, access or Access(), FEED, limit=1000, kind="Workload", **filters).items
        return sorted((each.data.namespace, each.data.cluster) for each in events if each.data.job == "train")

    assert told(type="evicted") == [("bumped", "oslo"), ("recalled", "hub")]
    assert told(type="finished") == [(name, "hub") for name in ("bumped", "full", "plain", "recalled")]
    assert (
        told(type="evicted", cluster="hub")
        == told(Within("hub"), type="evicted")
        == [("bumped", "hub"), ("recalled", "hub")]
    )
    assert told(Within("porto"), type="finished") == [("plain", "porto"), ("recalled", "porto")]
    ends = {each.subject for each in fleet.ask(FEED, limit=1000).items if ends_a_workload(each)}
    assert ends == {each.uid for each in fleet.items(WORKLOADS) if each.ended_at}


def test_a_managers_preemption_loses_what_the_worker_held(fleet):
    def lost(**filters):
        [eviction] = fleet.items(EVICTIONS, namespace="recalled", **filters)
        return eviction.lost

    assert lost() == lost(cluster="porto") != lost(cluster="hub")


def test_a_filter_or_one_cluster_loses_nothing_to_a_row_that_it_leaves_out(fleet):
    assert [each.reason for each in fleet.items(EVICTIONS, cluster="hub")] == ["AdmissionCheck", "Preempted"]
    assert (
        len(fleet.items(EVICTIONS, reason="AdmissionCheck"))
        == len(fleet.items(EVICTIONS, node="west-0"))
        == 1
    )
    assert {each.cluster for each in fleet.items(WORKLOADS, jobs=True, node="west-0")} == {"porto"}
    assert len(fleet.items(WORKLOADS, jobs=True, cluster="oslo", namespace="full")) == 2
    copy = fleet.workload("plain/train").parts[0].workload
    assert [each.uid for each in fleet.items(WORKLOADS, jobs=True, name=copy.uid)] == [copy.uid]
    for question, more in ((EVICTIONS, {}), (WORKLOADS, {"jobs": True})):
        found = fleet.items(question, label_selector=ORIGIN, **more)
        assert {each.cluster for each in found} == {"oslo", "porto"}
    queued = fleet.items(WORKLOADS, jobs=True, namespace="plain", label_selector=f"{KUEUE}queue-name")
    assert [each.cluster for each in queued] == ["hub"]
    assert not fleet.items(WORKLOADS, jobs=True, namespace="plain", label_selector=f"!{KUEUE}queue-name")


def test_rights_on_the_manager_open_nothing_on_a_worker(fleet):
    access, job = Within("hub"), fleet.workload("bumped/train")
    answers = [ask(fleet, access, each, uid=job.uid) for each in (WORKLOAD, WORKLOAD_TIMELINE)]
    answers += [why(fleet, each, access=access) for each in JOBS]
    answers += [ask(fleet, access, each).items for each in (EVICTIONS, WORKLOADS)]
    for secret in ("local-urgent", "squatter", "oslo", "east-0", *(each.workload.uid for each in job.parts)):
        assert secret not in re.sub(r'"otherClusters":\[.*?\]', "", as_text(answers)), secret
    with pytest.raises(NotFoundError):
        ask(fleet, access, WORKLOAD_TIMELINE, uid=job.parts[0].workload.uid)
    report = ask(fleet, access, USAGE, resource=GPU, group_by="namespace", merge_clusters=True)
    assert totals(report, "resourceSeconds", "namespace") == pytest.approx(reserved("manager"), abs=0.1)


def test_rights_on_a_worker_open_nothing_on_the_manager_or_another_worker(fleet):
    access, job = Within("porto"), fleet.workload("recalled/train")
    copy = ask(fleet, access, LOOKUP, name="recalled/train").others[0]
    answers = [ask(fleet, access, each, uid=copy.uid) for each in (WORKLOAD, WORKLOAD_TIMELINE)]
    answer = why(fleet, copy, access=access)
    assert (answer.subject.uid, kinds(answer)) == (copy.uid, ["evicted-on-manager"])
    assert "The manager's side is not on record here, or not yours to see" in answer.unknowns[0]
    for secret in ("urgent", "hub", "oslo", job.uid):
        assert secret not in re.sub(r'"otherClusters":\[.*?\]', "", as_text([*answers, answer])), secret


def test_one_side_says_where_the_rest_is_and_the_order_of_arrival_does_not_matter(fleet, new_history):
    late = new_history().load(FOLDER / "manager.jsonl.xz", cluster="hub")
    alone = why(late, "bumped/train")
    assert "evicted on the MultiKueue worker cluster east" in alone.summary
    assert "no MultiKueue worker cluster had admitted it" in why(late, "full/train").summary
    assert "sent it to run on worker east. That side is not on record" in alone.unknowns[0]
    assert late.ask(WORKLOAD_TIMELINE, uid=alone.subject.uid).unknowns == alone.unknowns[:1]
    hidden = why(fleet, "bumped/train", access=Within("hub"))
    assert (hidden.summary, hidden.unknowns) == (alone.summary, alone.unknowns)

    late.load(FOLDER / "west.jsonl.xz", cluster="porto")
    assert "run on worker east." in why(late, "full/train").unknowns[0]
    assert "offered it to east, west. The side of 1 of them" in why(late, "plain/train").unknowns[0]
    found = late.ask(USAGE, resource=GPU, group_by="namespace", merge_clusters=True)
    expected = {**reserved("manager"), **reserved("west")}
    assert totals(found, "resourceSeconds", "namespace") == pytest.approx(expected, abs=0.1)

    late.load(FOLDER / "east.jsonl.xz", cluster="oslo")
    assert late.ask(USAGE).items == fleet.ask(USAGE).items
    assert late.timeline("bumped/train", routine=True) == fleet.timeline("bumped/train", routine=True)
    assert why(late, "bumped/train").summary == why(fleet, "bumped/train").summary


def test_the_commands_show_both_sides(fleet):
    def printed(*arguments):
        return " ".join(run(*arguments, "--database-url", fleet.url).stdout.split())

    timeline = printed("timeline", "bumped/train", "--cluster", "oslo")
    assert "oslo preempted by Job bumped/local-urgent" in timeline
    assert re.search("1 manager hub .* 1 worker oslo .* east-0 evicted .Preempted.", timeline)
    assert printed("ls", "-n", "plain", "--all-clusters").count("train") == 1
    assert printed("ls", "-n", "plain", "--all-clusters", "--workloads").count("train") == 3


def test_a_job_has_one_page(fleet):
    job = fleet.workload("bumped/train")
    copy = job.parts[0].workload
    with reader_of(fleet) as client:
        page = read(client, f"/workloads/{job.uid}?cluster=hub")
        assert read(client, f"/workloads/{copy.uid}?cluster={copy.cluster}").text == page.text
        assert "cluster=oslo" in page.link("bumped/local-urgent")
        assert [words for _, words in read(client, "/?namespace=plain").links].count("plain/train") == 1
    for words in ("preempted on worker oslo by", "Its other Workloads", "worker porto", "train-b9dph"):
        assert words in page.text
