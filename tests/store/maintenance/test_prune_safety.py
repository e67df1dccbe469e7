"""Prune goes by the journal, and what it took does not come back in part."""

import os
import pty
import subprocess
import sys

import pytest

from history.contract.objects.workloads import WORKLOADS
from history.errors import HistoryError
from history.journal.observations import Absence, Observation
from history.kubernetes.objects import Ref
from store.maintenance import boundary
from store.maintenance import prune as pruning
from store.maintenance.prune import prune
from store.maintenance.rebuild import rebuild
from store.maintenance.upkeep import settle
from store.maintenance.verify import verify
from store.postgres import schema
from store.recording.recorder import record
from tests.support.builders import Scene, moment
from tests.support.commands import run
from tests.support.lives import observed
from tests.support.snapshots import observations_of, projections


def job_with_a_pod(scene, name, at=0):
    job = scene.job(name, at)
    workload = scene.workload(job, at, name=name).admit(at + 1)
    return job, workload, scene.pod(name, at + 2, owner=job).schedule(at + 3).run(at + 4)


def finish(things, at):
    job, workload, pod = things
    return job.set(at, "Complete", True).write(at), workload.finish(at), pod.exit(at)


def names(recorded):
    return sorted(each.name for each in recorded.items(WORKLOADS))


def execute(recorded, *statements):
    with recorded.database.writing() as connection:
        for statement in statements:
            connection.exec_driver_sql(statement)


def test_with_the_projections_emptied_it_takes_the_same_entries(new_history):
    scene = Scene()
    _, victim, pod = job_with_a_pod(scene, "victim")
    preemptor, other = job_with_a_pod(scene, "preemptor", 10), job_with_a_pod(scene, "other", 10)
    victim.preempt(15, by=preemptor[1]).release(16)
    for each in (pod, *preemptor, *other):
        each.delete(20)
    sound, emptied = (new_history().load_lines(scene.lines()) for _ in range(2))
    execute(emptied, *(f"DELETE FROM {table.name}" for table in schema.PROJECTIONS))
    assert prune(emptied.database, "default", moment(900)) == prune(sound.database, "default", moment(900))
    rebuild(emptied.database)
    assert names(emptied) == ["preemptor", "victim"]
    assert projections(emptied) == projections(sound)


@pytest.mark.parametrize("damage", ["DELETE FROM projected", "UPDATE projections_version SET version = 1"])
def test_it_refuses_projections_that_are_not_current(new_history, damage):
    recorded = new_history().load_lines(Scene().pod("pod").delete(1).scene.lines())
    execute(recorded, damage)
    with pytest.raises(HistoryError, match="not current"):
        prune(recorded.database, "default", moment(900))


@pytest.mark.parametrize("before", [500, 5000])
def test_a_finished_job_that_nobody_deletes_goes_and_stays_gone(new_history, before):
    scene = Scene()
    done = finish(job_with_a_pod(scene, "done"), 10)
    job_with_a_pod(scene, "running")
    history = scene.lines()
    recorded = new_history().load_lines(history)
    assert prune(recorded.database, "default", moment(before)).objects == 3
    left = projections(recorded)
    for each in done:
        each.delete(1001)
    absence = Observation("list", moment(1002), Absence(Ref("Workload", "team", "done", done[1].uid)))
    echoes = [*map(observed, [*scene.listed(1000), *scene.lines(since=1000)]), absence]
    assert record(recorded.database, "default", echoes).new == 0
    assert projections(recorded) == left
    verify(recorded.database, "default", [], print)
    # Its whole history is another matter.
    assert names(recorded.load_lines(history)) == ["done", "running"]


def test_what_was_lost_in_a_gap_goes_unless_it_turns_up(new_history):
    scene = Scene()
    _, lost, _ = job_with_a_pod(scene, "lost")
    job_with_a_pod(scene, "later", 5000)
    recorded = new_history().load_lines(scene.lines(until=100))
    assert prune(recorded.database, "default", moment(9000)) == (0, 0)
    recorded.load_lines(scene.lines(since=100))
    assert {each.name: each.state for each in recorded.items(WORKLOADS)} == {
        "lost": "unknown",
        "later": "running",
    }
    assert prune(recorded.database, "default", moment(4000)) == (0, 0)
    # A watcher has just begun. Its list may have had the object, which would leave no entry.
    execute(recorded, "INSERT INTO leases VALUES ('default', 'a watcher', now())")
    assert prune(recorded.database, "default", moment(9000), dry_run=True) == (0, 0)
    execute(recorded, "DELETE FROM leases")
    assert prune(recorded.database, "default", moment(9000)).objects == 3
    assert names(recorded) == ["later"]
    record(recorded.database, "default", [observed(lost.finish(9500).scene.lines()[-1])])
    assert names(recorded) == ["later", "lost"]


def test_what_is_heard_of_while_it_works_is_spared_with_all_that_it_needs(new_history):
    scene = Scene()
    _, revived, _ = finish(job_with_a_pod(scene, "revived"), 10)
    finish(job_with_a_pod(scene, "done"), 10)
    recorded = new_history().load_lines(scene.lines())
    news = [observed(revived.set(600, "Finished", False).write(600).scene.lines()[-1])]
    pruned = prune(
        recorded.database, "default", moment(500), lambda _: record(recorded.database, "default", news)
    )
    assert (pruned.objects, names(recorded)) == (3, ["revived"])
    verify(recorded.database, "default", [], print)


def test_rounds_and_steps_take_what_one_would(new_history, monkeypatch):
    scene, former = Scene(), None
    for number in range(12):
        at = 100 * number
        things = job_with_a_pod(scene, f"job-{number}", at)
        if former:
            if number % 3:
                former[1].preempt(at + 1, by=things[1])
            for each in former:
                each.delete(at + 20)
        former = things
    at_once, stepwise = (new_history().load_lines(scene.lines()) for _ in range(2))
    expected = prune(at_once.database, "default", moment(900))
    settle(stepwise.database, "default")
    monkeypatch.setattr(boundary, "_ROUND_BLOCKS", 4)
    monkeypatch.setattr(pruning, "_STEP_ENTRIES", 1)
    assert prune(stepwise.database, "default", moment(900), dry_run=True) == expected != (0, 0)
    assert prune(stepwise.database, "default", moment(900)) == expected
    assert projections(stepwise) == projections(at_once)
    verify(stepwise.database, "default", [], print)


def test_it_reads_only_what_is_old_enough(new_history):
    scene = Scene()
    queue = scene.cluster_queue()
    for at in range(1, 30):
        queue.edit(at, cohortName=str(at))
    scene.pod("old").delete(1)
    finish(job_with_a_pod(scene, "young", 1000), 1010)
    recorded, read = new_history().load_lines(scene.lines()), []
    settle(recorded.database, "default")
    assert prune(recorded.database, "default", moment(500), read.append) == (2, 1)
    assert sum(read) == 2


@pytest.mark.parametrize("arguments", [("prune", "--before", "6m"), ("watch", "--retention", "6m")])
def test_minutes_that_could_be_months_are_refused(arguments):
    assert "360s for the minutes, or 186d for the months" in run(*arguments, exit_code=2).stderr


def test_a_terminal_is_asked_first(new_history):
    recorded = new_history().load_lines(Scene().pod("pod").delete(1).scene.lines())
    whole = observations_of(recorded)
    ours, theirs = pty.openpty()
    os.write(ours, b"n\n")
    command = [sys.executable, "-m", "cli", "prune", "--before", "1h", "--database-url", recorded.url]
    status = subprocess.run(command, stdin=theirs, stderr=theirs, stdout=theirs, check=False).returncode
    shown = os.read(ours, 65536)
    os.close(ours), os.close(theirs)
    assert b"This removes 2 entries and 1 objects" in shown
    assert (status, observations_of(recorded)) == (1, whole)
