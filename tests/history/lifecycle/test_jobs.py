from history.lifecycle.jobs import job_revisions
from history.times import EPOCH, NEVER
from tests.support.builders import Scene, moment
from tests.support.lives import life_of


def test_a_workload_that_only_kueue_wrote_to_has_no_revisions():
    scene = Scene()
    assert job_revisions(life_of(scene.workload(scene.job("job")).wait(1).admit(2).finish(3))) == []


def test_each_edit_begins_a_revision_and_together_they_cover_all_time():
    scene = Scene()
    workload = (
        scene.workload(scene.job("job"), priority=1).wait(1).edit(10, priority=9).edit(20, queueName="other")
    )
    assert [
        (each.started_at, each.ended_at, each.priority, each.local_queue)
        for each in job_revisions(life_of(workload))
    ] == [
        (EPOCH, moment(10), 1, "main"),
        (moment(10), moment(20), 9, "main"),
        (moment(20), NEVER, 9, "other"),
    ]


def test_relabelling_an_owner_is_an_edit():
    job = Scene().job("job", labels={"team": "a"})
    job.metadata["labels"] = {"team": "b"}
    assert [each.labels["team"] for each in job_revisions(life_of(job.write(5)))] == ["a", "b"]
